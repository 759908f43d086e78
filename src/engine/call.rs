//! One tool call, borrowed from whatever carried it.

use super::document::{
    Json,
    wire::{self, Wire, field_numbers},
};
use crate::model::names::ids::Name;

field_numbers! {
    mod field of "remit.v1.DecideRequest" {
        REQUEST_ID = 1,
        AGENT = 2,
        TOOL = 3,
        ARGUMENTS = 4,
        ARGUMENTS_JSON = 5,
        CONTEXT = 6,
        DESTINATION = 7,
        SESSION_ID = 8,
        DELEGATION_ID = 9,
        PASSPORT = 10,
        MIN_REVISION = 11,
        REFUSAL = 12,
        FINGERPRINT = 13,
        TRACEPARENT = 14,
    }
}

/// One tool call: the fields of a `DecideRequest`, and what the listener knows about who sent it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Call<'a> {
    /// Echoed in the reply.
    pub request_id: &'a str,
    /// The agent's name or id.
    pub agent: &'a str,
    /// The tool's key.
    pub tool: &'a str,
    /// The call's arguments.
    pub arguments: Json<'a>,
    /// What the gateway knows about the call, which rules read as `context.*`.
    pub context: Json<'a>,
    /// The URL or `host[:port]` that the call will reach, if that is known.
    pub destination: &'a str,
    /// The session that the call belongs to.
    pub session_id: &'a str,
    /// The delegation that the agent acts under.
    pub delegation_id: &'a str,
    /// The agent's passport, from a handshake.
    pub passport: &'a str,
    /// The earliest revision of the registry that may answer.
    pub min_revision: u64,
    /// The fingerprint of the definition that the tool's MCP server gives now.
    pub fingerprint: &'a str,
    /// The W3C trace to continue.
    pub traceparent: &'a str,
    /// At the mesh listener: who the mesh says is calling, which stands in for `agent`. It may be empty.
    pub principal: Option<&'a str>,
    /// At the mesh listener, for a plain HTTP request: its method, host and path, and the names in its query,
    /// as in `DELETE api.test/customers/17?cascade`. Approvers and the decision log are shown this.
    pub http_request: &'a str,
    /// The id of the API key that asks.
    pub actor: &'a str,
    /// If there are any, the ids of the only agents that the sender may ask about. Sorted.
    pub only_agents: &'a [Name],
    /// The agent has just proved who it is by other means, so it needs no passport.
    pub proven: bool,
    /// Why the request could not be read. It still gets an answer and a log record of its own.
    pub malformed: Option<&'a str>,
}

/// How much of [`Call::http_request`] is logged.
pub(crate) const MAX_HTTP_REQUEST_BYTES: usize = 1024;

pub(crate) const BOTH_FORMS: &str = "Send the arguments once, as arguments or as arguments_json.";

impl<'a> Call<'a> {
    /// Reads an encoded `DecideRequest`, keeping what it can of a bad one.
    pub fn decode(message: &'a [u8]) -> Self {
        const UNREADABLE: &str = "The request is not a well-formed DecideRequest in UTF-8.";
        let mut call = Self::default();
        for field in wire::fields(message) {
            let Some((number, value)) = field else { return Self { malformed: Some(UNREADABLE), ..call } };
            if call.set(number, value).is_none() {
                call.malformed = Some(UNREADABLE);
            }
        }
        call
    }

    #[inline]
    fn set(&mut self, number: u32, value: Wire<'a>) -> Option<()> {
        match (number, value) {
            (field::REQUEST_ID, _) => self.request_id = value.text()?,
            (field::AGENT, _) => self.agent = value.text()?,
            (field::TOOL, _) => self.tool = value.text()?,
            (field::ARGUMENTS, _) => self.set_arguments(Json::Struct(value.bytes()?)),
            (field::ARGUMENTS_JSON, Wire::Bytes([])) => {}
            (field::ARGUMENTS_JSON, _) => self.set_arguments(Json::Text(value.text()?)),
            (field::CONTEXT, _) if matches!(self.context, Json::Absent) => self.context = Json::Struct(value.bytes()?),
            (field::DESTINATION, _) => self.destination = value.text()?,
            (field::SESSION_ID, _) => self.session_id = value.text()?,
            (field::DELEGATION_ID, _) => self.delegation_id = value.text()?,
            (field::PASSPORT, _) => self.passport = value.text()?,
            (field::MIN_REVISION, Wire::Varint(revision)) => self.min_revision = revision,
            (field::REFUSAL, Wire::Bytes([])) => {}
            (field::REFUSAL, _) => self.malformed = Some(value.text()?),
            (field::FINGERPRINT, _) => self.fingerprint = value.text()?,
            (field::TRACEPARENT, _) => self.traceparent = value.text()?,
            (field::CONTEXT | field::MIN_REVISION, _) => return None,
            // A field of a later version.
            _ => {}
        }
        Some(())
    }

    /// With the trace that the transport carried, unless the request names its own.
    pub(crate) fn traced(self, header: Option<&'a str>) -> Self {
        Self { traceparent: header.filter(|_| self.traceparent.is_empty()).unwrap_or(self.traceparent), ..self }
    }

    /// A second form of the arguments makes the call malformed.
    pub(crate) fn set_arguments(&mut self, arguments: Json<'a>) {
        if !matches!(self.arguments, Json::Absent) {
            self.malformed = Some(BOTH_FORMS);
        }
        self.arguments = arguments;
    }
}
