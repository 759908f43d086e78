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
pub struct Request<'a> {
    fields: Fields<'a>,
    fault: Option<String>,
}

impl<'a> Request<'a> {
    pub fn parse(json: &'a [u8]) -> Self {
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

    pub fn refused(cause: &str) -> Self {
        Self { fields: Fields::default(), fault: Some(format!("The request cannot be read: {cause}.")) }
    }

    pub fn call(&self) -> Call<'_> {
        fn text<'t>(field: &'t Option<Text<'_>>) -> &'t str {
            field.as_ref().map_or("", |text| &text.0)
        }
        let fields = &self.fields;
        let mut call = Call {
            request_id: text(&fields.request_id),
            agent: text(&fields.agent),
            tool: text(&fields.tool),
            arguments: fields.arguments.map_or(Json::Absent, |raw| Json::Text(raw.get())),
            context: fields.context.map_or(Json::Absent, |raw| Json::Text(raw.get())),
            destination: text(&fields.destination),
            session_id: text(&fields.session_id),
            delegation_id: text(&fields.delegation_id),
            passport: text(&fields.passport),
            fingerprint: text(&fields.fingerprint),
            traceparent: text(&fields.traceparent),
            malformed: self.fault.as_deref().or(Some(text(&fields.refusal)).filter(|refusal| !refusal.is_empty())),
            ..Call::default()
        };
        if !text(&fields.arguments_json).is_empty() {
            call.set_arguments(Json::Text(text(&fields.arguments_json)));
        }
        match &fields.min_revision {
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

pub fn write_reply(reply: Reply<'_>, out: &mut Vec<u8>) {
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
    let Reply { request_id, reason, rule_id, revision, decision_id, approval_id, .. } = reply;
    let (decision, code) = (reply.decision.as_str_name(), reply.code.as_str_name());
    let fields = Fields {
        request_id,
        decision,
        code,
        reason,
        rule_id,
        revision,
        decision_id,
        approval_id,
        retry_after_ms: NonZeroU64::new(reply.retry_after_ms),
    };
    // Writing text and numbers to memory cannot fail.
    let _ = serde_json::to_writer(out, &fields);
}
