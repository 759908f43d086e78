//! Saying no in the form that each kind of message's sender can read.
//!
//! An HTTP error ends some clients' sessions and loses the reason on others, so a request is answered with
//! HTTP 200: a tool call with an error result, which reaches the model, and any other with a JSON-RPC error.

use http::StatusCode;
use serde::{Serialize, Serializer};
use serde_json::to_string;

use super::message::{Envelope, TOOLS_CALL};
use crate::{
    engine::decide::reply::Reply,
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
pub struct Details<'a>(pub &'a Reply<'a>);

impl Serialize for Details<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = [
            ("decision", self.0.decision.as_str_name()),
            ("code", self.0.code.as_str_name()),
            ("reason", self.0.reason),
            ("rule_id", self.0.rule_id),
            ("decision_id", self.0.decision_id),
            ("approval_id", self.0.approval_id),
        ];
        serializer.collect_map(fields.into_iter().filter(|(_, value)| !value.is_empty()))
    }
}

pub fn http_status(reply: &Reply<'_>) -> StatusCode {
    match reply.code {
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::FORBIDDEN,
    }
}

pub fn deny(envelope: &Envelope<'_>, reply: &Reply<'_>) -> Denial {
    // The id is copied as text: parsed, a long number would come back rounded.
    let answer = |status, id: &str, key: &str, value: String| Denial {
        status,
        body: format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":{value}}}"#),
    };
    let [text, details] = [to_string(&text(reply)), to_string(&Details(reply))].map(Result::unwrap_or_default);
    let error = || format!(r#"{{"code":{DENIED},"message":{text},"data":{details}}}"#);
    let id = envelope.id.map(|id| id.get()).filter(|id| !id.starts_with(['{', '[']));
    match (id, envelope.method.as_deref()) {
        (Some(id), Some(TOOLS_CALL)) => {
            let content = format_args!(r#""content":[{{"type":"text","text":{text}}}]"#);
            let result =
                format!(r#"{{"resultType":"complete","isError":true,{content},"_meta":{{"remit":{details}}}}}"#);
            answer(StatusCode::OK, id, "result", result)
        }
        (Some(id), Some(_)) => answer(StatusCode::OK, id, "error", error()),
        // The client was answering its server. Swallowing that keeps its session alive.
        (Some(_), None) if reply.code != Code::InvalidRequest => answer(StatusCode::ACCEPTED, "null", "error", error()),
        _ => answer(http_status(reply), "null", "error", error()),
    }
}
