//! `CheckResponse`s.

use std::borrow::Cow;

use http::StatusCode;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use prost::Message;
use serde_json::json;
use tonic::{Code, Status};

use super::pb::{
    CheckResponse, DeniedHttpResponse, HeaderValue, HeaderValueOption, HttpStatus, OkHttpResponse, RpcStatus,
    check_response::HttpResponse,
};
use crate::{
    engine::decide::reply::Reply,
    formats::mcp::denial::{self, Denial},
    transport::{Response, frames},
};

pub(crate) const PASSPORT_HEADER: &str = "x-remit-passport";
const USUAL_BYTES: usize = 1024;
const DECISION_HEADER: &str = "x-remit-decision-id";
/// An agent's name may hold any character, and a header may not.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// A `CheckResponse` in its gRPC frame.
pub(crate) type Framed = Vec<u8>;

fn framed(status: RpcStatus, response: HttpResponse) -> Framed {
    let message = CheckResponse { status: Some(status), http_response: Some(response) };
    let mut framed = Vec::with_capacity(USUAL_BYTES);
    frames::push(&mut framed, |out| message.encode_raw(out));
    framed
}

fn header(key: &str, value: &str) -> HeaderValueOption {
    let value = Cow::from(utf8_percent_encode(value, ESCAPED)).into_owned();
    HeaderValueOption { header: Some(HeaderValue { key: key.into(), value, raw_value: Vec::new() }) }
}

/// These headers overwrite any that the caller sent, so the server can trust them.
pub(crate) fn allow(reply: &Reply<'_>) -> Framed {
    let (name, id) = reply.agent;
    let headers =
        vec![header("x-remit-agent", name), header("x-remit-agent-id", id), header(DECISION_HEADER, reply.decision_id)];
    let changes = OkHttpResponse { headers, headers_to_remove: vec![PASSPORT_HEADER.into()] };
    framed(RpcStatus::default(), HttpResponse::OkResponse(changes))
}

pub(crate) fn deny(reply: &Reply<'_>, denial: Denial) -> Framed {
    let code =
        if reply.code == crate::model::pb::Code::Unavailable { Code::Unavailable } else { Code::PermissionDenied };
    denied(&Status::new(code, reply.code.as_str_name()), denial, Some(header(DECISION_HEADER, reply.decision_id)))
}

/// The denial of a request that is not MCP.
pub(crate) fn plain_denial(reply: &Reply<'_>) -> Denial {
    let (status, mut body) = (denial::http_status(reply), json!(denial::Details(reply)));
    let summary = [("error".into(), denial::text(reply).into()), ("status".into(), status.as_u16().into())];
    if let Some(body) = body.as_object_mut() {
        body.extend(summary);
    }
    Denial { status, body: body.to_string() }
}

fn denied(status: &Status, denial: Denial, extra: Option<HeaderValueOption>) -> Framed {
    let response = DeniedHttpResponse {
        status: Some(HttpStatus { code: denial.status.as_u16().into() }),
        headers: [header("content-type", "application/json")].into_iter().chain(extra).collect(),
        body: denial.body,
    };
    framed(
        RpcStatus { code: status.code().into(), message: status.message().into() },
        HttpResponse::DeniedResponse(response),
    )
}

/// What would have been a gRPC error, as a successful call that denies.
pub(crate) fn fault_response(status: Status) -> Response {
    let http_status =
        if status.code() == Code::OutOfRange { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::SERVICE_UNAVAILABLE };
    let error = format!("The proxy could not get a decision from Remit: {}", status.message());
    let body = json!({"error": error, "status": http_status.as_u16()}).to_string();
    frames::single(denied(&status, Denial { status: http_status, body }, None).into())
}
