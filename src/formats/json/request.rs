//! `DecideRequest` and `DecideResponse` as JSON, without reflection: these two are on the hot path, and
//! arguments must reach the engine as they were written, repeated keys and long integers included.

use std::{borrow::Cow, num::NonZeroU64};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    engine::{Call, Json, decide::reply::Reply},
    model::text::{clip, printable, without_bom},
};

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Protobuf's JSON writes 64-bit integers as text.
#[derive(Deserialize)]
#[serde(untagged, expecting = "min_revision must be a whole number")]
enum Revision {
    Number(u64),
    Text(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    #[serde(alias = "requestId")]
    request_id: Option<Text<'a>>,
    agent: Option<Text<'a>>,
    tool: Option<Text<'a>>,
    arguments: Option<&'a RawValue>,
    #[serde(alias = "argumentsJson")]
    arguments_json: Option<Text<'a>>,
    context: Option<&'a RawValue>,
    destination: Option<Text<'a>>,
    #[serde(alias = "sessionId")]
    session_id: Option<Text<'a>>,
    #[serde(alias = "delegationId")]
    delegation_id: Option<Text<'a>>,
    passport: Option<Text<'a>>,
    #[serde(alias = "minRevision")]
    min_revision: Option<Revision>,
    refusal: Option<Text<'a>>,
    fingerprint: Option<Text<'a>>,
    traceparent: Option<Text<'a>>,
}

/// A request, or why some text is none.
pub(crate) struct Request<'a> {
    fields: Fields<'a>,
    fault: Option<String>,
}

impl<'a> Request<'a> {
    pub(crate) fn parse(json: &'a [u8]) -> Self {
        #[derive(Deserialize)]
        struct IdOnly {
            #[serde(alias = "requestId")]
            request_id: String,
        }
        let json = without_bom(json);
        // serde would also read a list as the fields in order.
        if !json.trim_ascii_start().starts_with(b"{") {
            return Self::refused("it is not a JSON object");
        }
        serde_json::from_slice(json).map(|fields| Self { fields, fault: None }).unwrap_or_else(|error| {
            let mut request = Self::refused(&printable(clip(&error.to_string(), 300)));
            request.fields.request_id = serde_json::from_slice(json).ok().map(|it: IdOnly| Text(it.request_id.into()));
            request
        })
    }

    pub(crate) fn refused(cause: &str) -> Self {
        Self { fields: Fields::default(), fault: Some(format!("The request cannot be read: {cause}.")) }
    }

    pub(crate) fn call(&self) -> Call<'_> {
        fn text<'t>(field: &'t Option<Text<'_>>) -> &'t str {
            field.as_ref().map_or("", |text| &text.0)
        }
        // Every field is named, so that a new one cannot be left out.
        let Fields {
            request_id,
            agent,
            tool,
            arguments,
            arguments_json,
            context,
            destination,
            session_id,
            delegation_id,
            passport,
            min_revision,
            refusal,
            fingerprint,
            traceparent,
        } = &self.fields;
        let mut call = Call {
            request_id: text(request_id),
            agent: text(agent),
            tool: text(tool),
            arguments: arguments.map_or(Json::Absent, |raw| Json::Text(raw.get())),
            context: context.map_or(Json::Absent, |raw| Json::Text(raw.get())),
            destination: text(destination),
            session_id: text(session_id),
            delegation_id: text(delegation_id),
            passport: text(passport),
            min_revision: 0,
            fingerprint: text(fingerprint),
            traceparent: text(traceparent),
            malformed: self.fault.as_deref().or(Some(text(refusal)).filter(|refusal| !refusal.is_empty())),
            // These are the listener's to say, and never the request's.
            principal: None,
            http_request: "",
            actor: "",
            only_agents: &[],
            proven: false,
        };
        if !text(arguments_json).is_empty() {
            call.set_arguments(Json::Text(text(arguments_json)));
        }
        match min_revision {
            Some(Revision::Number(revision)) => call.min_revision = *revision,
            Some(Revision::Text(text)) => match text.parse() {
                Ok(revision) => call.min_revision = revision,
                Err(_) => call.malformed = Some("min_revision must be a whole number."),
            },
            None => {}
        }
        call
    }
}

pub(crate) fn write_reply(reply: Reply<'_>, out: &mut Vec<u8>) {
    #[derive(Serialize)]
    struct Fields<'a> {
        #[serde(skip_serializing_if = "str::is_empty")]
        request_id: &'a str,
        decision: &'a str,
        code: &'a str,
        reason: &'a str,
        rule_id: &'a str,
        revision: u64,
        decision_id: &'a str,
        #[serde(skip_serializing_if = "str::is_empty")]
        approval_id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        retry_after_ms: Option<NonZeroU64>,
    }
    let Reply {
        request_id,
        decision,
        code,
        reason,
        rule_id,
        revision,
        decision_id,
        approval_id,
        retry_after_ms,
        agent: _,
    } = reply;
    let (decision, code, retry_after_ms) =
        (decision.as_str_name(), code.as_str_name(), NonZeroU64::new(retry_after_ms));
    let fields =
        Fields { request_id, decision, code, reason, rule_id, revision, decision_id, approval_id, retry_after_ms };
    // Writing text and numbers to memory cannot fail.
    let _ = serde_json::to_writer(out, &fields);
}

#[cfg(test)]
mod tests {
    use prost_reflect::Kind;
    use serde_json::json;

    use super::*;
    use crate::{
        engine::owned_call::OwnedCall,
        formats::json::read,
        model::{pb, schema},
    };

    #[test]
    fn every_field_of_a_request_reaches_the_call_on_every_path() {
        let descriptor = schema::descriptor::<pb::DecideRequest>();
        for field in descriptor.fields() {
            let value = match field.kind() {
                Kind::String => json!("x"),
                Kind::Message(_) => json!({"x": 1}),
                _ => json!(7),
            };
            let request = json!({field.name(): value});
            let (text, encoded) = (request.to_string(), read::encode(&descriptor, &request).unwrap());
            let from_json = Request::parse(text.as_bytes());
            assert_eq!(from_json.fault, None);
            for call in [from_json.call(), Call::decode(&encoded)] {
                assert_ne!(call, Call::default(), "{request}");
                assert_eq!(OwnedCall::new(&call).as_call("", &[]), call);
            }
            if !matches!(field.kind(), Kind::Message(_)) {
                assert_eq!(from_json.call(), Call::decode(&encoded));
            }
        }
    }
}
