//! A [`Call`] that can outlive its request.
//!
//! Both conversions name every field, so that a new one cannot vanish on the calls that need state.

use super::{Call, Json};
use crate::model::names::ids::Name;

pub(crate) struct OwnedCall {
    request_id: Name,
    agent: Name,
    tool: Name,
    arguments: OwnedJson,
    context: OwnedJson,
    destination: Name,
    session_id: Name,
    delegation_id: Name,
    passport: Name,
    min_revision: u64,
    fingerprint: Name,
    traceparent: Name,
    principal: Option<Name>,
    http_request: Name,
    proven: bool,
    malformed: Option<Name>,
    /// The bytes of text that it holds.
    size: usize,
}

enum OwnedJson {
    Absent,
    Text(Box<str>),
    Struct(Box<[u8]>),
}

impl OwnedCall {
    pub(crate) fn new(call: &Call<'_>) -> Self {
        let Call {
            request_id,
            agent,
            tool,
            arguments,
            context,
            destination,
            session_id,
            delegation_id,
            passport,
            min_revision,
            fingerprint,
            traceparent,
            principal,
            http_request,
            proven,
            malformed,
            // These two are the API key's, which outlives the request by itself.
            actor: _,
            only_agents: _,
        } = *call;
        let mut size = arguments.size() + context.size();
        let mut keep = |text: &str| {
            size += text.len();
            Name::from(text)
        };
        Self {
            request_id: keep(request_id),
            agent: keep(agent),
            tool: keep(tool),
            arguments: OwnedJson::new(arguments),
            context: OwnedJson::new(context),
            destination: keep(destination),
            session_id: keep(session_id),
            delegation_id: keep(delegation_id),
            passport: keep(passport),
            min_revision,
            fingerprint: keep(fingerprint),
            traceparent: keep(traceparent),
            principal: principal.map(&mut keep),
            http_request: keep(http_request),
            proven,
            malformed: malformed.map(&mut keep),
            size,
        }
    }

    pub(crate) fn as_call<'a>(&'a self, actor: &'a str, only_agents: &'a [Name]) -> Call<'a> {
        Call {
            request_id: &self.request_id,
            agent: &self.agent,
            tool: &self.tool,
            arguments: self.arguments.as_json(),
            context: self.context.as_json(),
            destination: &self.destination,
            session_id: &self.session_id,
            delegation_id: &self.delegation_id,
            passport: &self.passport,
            min_revision: self.min_revision,
            fingerprint: &self.fingerprint,
            traceparent: &self.traceparent,
            principal: self.principal.as_deref(),
            http_request: &self.http_request,
            proven: self.proven,
            malformed: self.malformed.as_deref(),
            actor,
            only_agents,
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// Frees the arguments and the context of a call that has been decided. It cannot be decided again.
    pub(crate) fn forget_json(&mut self) {
        self.size -= self.arguments.as_json().size() + self.context.as_json().size();
        (self.arguments, self.context) = (OwnedJson::Absent, OwnedJson::Absent);
        self.malformed = Some(Name::new_static("The call has been decided already."));
    }
}

impl OwnedJson {
    fn new(json: Json<'_>) -> Self {
        match json {
            Json::Absent => Self::Absent,
            Json::Text(text) => Self::Text(text.into()),
            Json::Struct(bytes) => Self::Struct(bytes.into()),
            // Only a replay has these, and it keeps no call. As text that is no object, it would be refused.
            Json::Recorded(_) => Self::Text("null".into()),
        }
    }

    fn as_json(&self) -> Json<'_> {
        match self {
            Self::Absent => Json::Absent,
            Self::Text(text) => Json::Text(text),
            Self::Struct(bytes) => Json::Struct(bytes),
        }
    }
}
