//! Saying no in the form that each kind of message's sender can read.
//!
//! An HTTP error ends some clients' sessions and loses the reason on others, so a request is answered with
//! HTTP 200: a tool call with an error result, which reaches the model, and any other with a JSON-RPC error.

use http::StatusCode;
use serde_json::{Value, json};

use super::message::{Envelope, TOOLS_CALL};
use crate::{
    control::reply::Reply,
    model::pb::{Code, Decision},
};

const DENIED: i32 = -31403;

pub struct Denial {
    pub status: StatusCode,
    /// JSON. Over stdio it is sent only if the status is 200, since nothing else expects an answer.
    pub body: String,
}

/// For a model or a person.
pub fn text(reply: &Reply<'_>) -> String {
    let Reply { reason, decision_id, approval_id, .. } = reply;
    let id = if decision_id.is_empty() { String::new() } else { format!(" (decision {decision_id})") };
    match reply.decision {
        Decision::RequireApproval => format!(
            "This call is waiting for approval {approval_id}, and has not run. {reason} \
             Once a person approves it, make the same call again, with the same arguments.{id}"
        ),
        _ => format!("Blocked by Remit, {}: {reason}{id}", reply.code.as_str_name()),
    }
}

/// For a program.
pub fn details(reply: &Reply<'_>) -> Value {
    let fields = [
        ("decision", reply.decision.as_str_name()),
        ("code", reply.code.as_str_name()),
        ("reason", reply.reason),
        ("rule_id", reply.rule_id),
        ("decision_id", reply.decision_id),
        ("approval_id", reply.approval_id),
    ];
    Value::Object(
        fields.into_iter().filter(|(_, it)| !it.is_empty()).map(|(key, it)| (key.into(), it.into())).collect(),
    )
}

pub fn http_status(reply: &Reply<'_>) -> StatusCode {
    match reply.code {
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::FORBIDDEN,
    }
}

pub fn deny(envelope: &Envelope<'_>, reply: &Reply<'_>) -> Denial {
    // The id is copied as text: parsed, a long number would come back rounded.
    let answer = |status, id: &str, key: &str, value: Value| Denial {
        status,
        body: format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":{value}}}"#),
    };
    let error = || json!({"code": DENIED, "message": text(reply), "data": details(reply)});
    let id = envelope.id.map(|id| id.get()).filter(|id| !id.starts_with(['{', '[']));
    match (id, envelope.method.as_deref()) {
        (Some(id), Some(TOOLS_CALL)) => {
            let content = json!([{"type": "text", "text": text(reply)}]);
            let result = json!({"resultType": "complete", "isError": true, "content": content, "_meta": {"remit": details(reply)}});
            answer(StatusCode::OK, id, "result", result)
        }
        (Some(id), Some(_)) => answer(StatusCode::OK, id, "error", error()),
        // The client was answering its server. Swallowing that keeps its session alive.
        (Some(_), None) if reply.code != Code::InvalidRequest => answer(StatusCode::ACCEPTED, "null", "error", error()),
        _ => answer(http_status(reply), "null", "error", error()),
    }
}
