//! The HTTP listener. A REST request becomes a call of the gRPC services in this process, so it has no logic
//! of its own. Only `POST /v1/decide` goes straight to the decider, for speed and to keep its arguments exact.

pub mod openapi;
pub mod routes;

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::BoxFuture};
use http::{HeaderValue, Method, StatusCode, header};
use http_body::Frame;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited, StreamBody};
use prost::Message;
use serde_json::{Value, json};
use tonic::{Status, body::Body, metadata::MetadataMap};
use tower::service_fn;

use self::routes::{ROUTES, Route};
use super::{grpc::Router, health, metrics};
use crate::{
    clock::now,
    control::{Caller, require_any},
    formats::json::request,
    model::{Error, ErrorKind, Result, names::scope::Scope, pb, text::quoted},
    policy::bundle,
    transport::{
        Boxed, Request, Response, Shared, apart, auth, connection::Handler, guarded, json_call, traces::TRACEPARENT,
    },
};

const JSON_TYPE: &str = "application/json";
const LINES_TYPE: &str = "application/x-ndjson";
const BACKUP_TYPE: &str = "application/octet-stream";

pub struct Rest {
    decide: Boxed,
    others: Boxed,
}

impl Rest {
    pub fn new(shared: &Arc<Shared>, router: Arc<Router>) -> Self {
        let (for_decide, for_others, limits) = (shared.clone(), shared.clone(), shared.limits);
        let decide = service_fn(move |request| {
            let shared = for_decide.clone();
            async move { Ok(decide(&shared, request).await.unwrap_or_else(failure)) }
        });
        let others = service_fn(move |request| {
            let (shared, router) = (for_others.clone(), router.clone());
            async move { Ok(route(&shared, router, request).await.unwrap_or_else(failure)) }
        });
        let refuse = |status: Status| failure(status.into());
        Self {
            decide: guarded(decide, limits.max_in_flight, limits.decide_timeout, refuse),
            others: apart::service(shared, Boxed::new(others), refuse),
        }
    }
}

impl Handler for Rest {
    fn handle(&self, request: Request) -> BoxFuture<'static, Result<Response, Infallible>> {
        let is_decide = request.uri().path() == "/v1/decide" && request.method() == Method::POST;
        tower::Service::call(&mut if is_decide { &self.decide } else { &self.others }.clone(), request)
    }
}

async fn decide(shared: &Shared, request: Request) -> Result<Response> {
    let caller = auth::authenticate(&shared.control, request.headers())?;
    require_any(&caller.key, &[Scope::Decide])?;
    let (head, body) = request.into_parts();
    let body = read_body(body, shared.limits.max_request_bytes).await;
    let request = body
        .as_ref()
        .map_or_else(|error| request::Request::refused(&error.to_string()), |it| request::Request::parse(it));
    let mut reply = Vec::with_capacity(256);
    let call = request.call().traced(head.headers.get(TRACEPARENT).and_then(|value| value.to_str().ok()));
    shared.control.decide_one(&caller, call, |it| request::write_reply(it, &mut reply)).await?;
    Ok(respond(StatusCode::OK, JSON_TYPE, Body::new(Full::new(Bytes::from(reply)))))
}

async fn route(shared: &Arc<Shared>, router: Arc<Router>, request: Request) -> Result<Response> {
    // Health and descriptions need no key: they hold nothing secret, and their readers can send none.
    match (request.method(), request.uri().path()) {
        (&Method::GET, "/healthz") => return Ok(json_response(StatusCode::OK, &json!({"status": "ok"}))),
        (&Method::GET, "/readyz") => {
            let ready = health::why_unready(shared).map_or(Ok(()), |why| Err(Error::unavailable(why)));
            return ready.map(|()| json_response(StatusCode::OK, &json!({"status": "ready"})));
        }
        (&Method::GET, "/openapi.json") => return Ok(json_response(StatusCode::OK, &openapi::describe())),
        (&Method::GET, "/.well-known/jwks.json") => {
            return Ok(json_response(StatusCode::OK, &shared.control.registry.current().signers.jwks(now())));
        }
        _ => {}
    }
    let caller = auth::authenticate(&shared.control, request.headers())?;
    if (request.method(), request.uri().path()) == (&Method::GET, "/metrics") {
        require_any(&caller.key, &[Scope::MetricsRead, Scope::AdminRead, Scope::AuditRead])?;
        return Ok(respond(StatusCode::OK, metrics::CONTENT_TYPE, Body::new(metrics::render(shared)?)));
    }
    let at_path: Vec<_> = ROUTES.iter().filter(|route| route.matches(request.uri().path())).collect();
    match at_path.iter().find(|route| route.verb == request.method().as_str()) {
        Some(route) => forward(shared, router, route, &caller, request).await.map_err(|error| route.relocate(error)),
        None if at_path.is_empty() => {
            let message = format!("there is no route {}; see /openapi.json", quoted(request.uri().path()));
            Err(Error::new(ErrorKind::NotFound, "", message))
        }
        None => {
            let allowed = at_path.iter().map(|route| route.verb.as_str()).collect::<Vec<_>>().join(", ");
            let mut response = error_response(StatusCode::METHOD_NOT_ALLOWED, &format!("this route takes {allowed}"));
            response.headers_mut().extend(allowed.try_into().map(|allowed| (header::ALLOW, allowed)));
            Ok(response)
        }
    }
}

async fn forward(
    shared: &Shared,
    router: Arc<Router>,
    route: &Route,
    caller: &Caller,
    request: Request,
) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let takes_bundle = route.method.input().get_field_by_name("bundle").is_some();
    let may_be_large =
        takes_bundle && require_any(&caller.key, &[bundle::WRITERS, &[Scope::AdminRead]].concat()).is_ok();
    let limit = if may_be_large { shared.limits.max_bundle_bytes } else { shared.limits.max_request_bytes };
    let body = read_body(body, limit).await?;
    let message = tokio::task::block_in_place(|| route.request(&head.uri, &body))?;

    let passed_on = ["authorization", auth::IDEMPOTENCY_KEY, TRACEPARENT].map(header::HeaderName::from_static);
    let headers = passed_on.into_iter().filter_map(|name| Some((name.clone(), head.headers.remove(name)?)));
    let call =
        tonic::Request::from_parts(MetadataMap::from_headers(headers.collect()), Default::default(), message.into());
    let mut replies = json_call::call(service_fn(move |request| router.handle(request)), &route.method, call).await?;

    let output = route.method.output();
    if !route.method.is_server_streaming() {
        let reply = replies.next().await.unwrap_or_else(|| Err(Status::internal("there was no reply")))?;
        let status = if route.creates() { StatusCode::CREATED } else { StatusCode::OK };
        return tokio::task::block_in_place(|| Ok(json_response(status, &json_call::to_json(output, reply)?)));
    }
    let is_backup = route.method.name() == "Backup";
    let frames = replies.and_then(move |reply| {
        std::future::ready(match is_backup {
            true => Ok(pb::BackupChunk::decode(reply).unwrap_or_default().data),
            false => json_call::to_json(output.clone(), reply).map(|line| format!("{line}\n").into_bytes()),
        })
    });
    let body = Body::new(StreamBody::new(frames.map_ok(|data| Frame::data(Bytes::from(data)))));
    Ok(respond(StatusCode::OK, if is_backup { BACKUP_TYPE } else { LINES_TYPE }, body))
}

async fn read_body(body: Body, limit: usize) -> Result<Bytes> {
    let too_large = || Error::invalid("body", format!("its size is over the limit of {limit} bytes"));
    if http_body::Body::size_hint(&body).lower() > limit as u64 {
        return Err(too_large());
    }
    match Limited::new(body, limit).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(_) => Err(Error::invalid("body", "it ended early")),
    }
}

fn respond(status: StatusCode, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn json_response(status: StatusCode, value: &Value) -> Response {
    respond(status, JSON_TYPE, Body::new(Full::new(Bytes::from(value.to_string()))))
}

fn error_response(status: StatusCode, message: &str) -> Response {
    json_response(status, &json!({"error": message, "status": status.as_u16()}))
}

fn failure(error: Error) -> Response {
    let status = match error.kind {
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        ErrorKind::Denied => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Exists | ErrorKind::Precondition | ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::Exhausted => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    };
    let mut response = error_response(status, &error.to_string());
    if error.kind == ErrorKind::Unauthenticated {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
