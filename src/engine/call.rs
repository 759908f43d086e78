//! One tool call, borrowed from whatever carried it.

use super::document::wire::{self, Wire};
use crate::model::names::ids::Name;

/// Open JSON that has not been parsed yet.
#[derive(Clone, Copy, Debug, Default)]
pub enum Json<'a> {
    /// The same as `{}`.
    #[default]
    Absent,
    Text(&'a str),
    /// An encoded `google.protobuf.Struct`.
    Struct(&'a [u8]),
    /// What the decision log kept of it: JSON text, by path.
    Recorded(&'a [(&'a str, &'a str)]),
}

impl Json<'_> {
    /// Whether it is plainly `{}`.
    pub fn is_empty(self) -> bool {
        matches!(self, Self::Absent | Self::Text("" | "{}") | Self::Struct([]))
    }

    pub fn size(self) -> usize {
        match self {
            Self::Absent | Self::Recorded(_) => 0,
            Self::Text(text) => text.len(),
            Self::Struct(bytes) => bytes.len(),
        }
    }
}

/// The fields of a `DecideRequest`, and what the edge knows about who sent it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Call<'a> {
    pub request_id: &'a str,
    pub agent: &'a str,
    pub tool: &'a str,
    pub arguments: Json<'a>,
    pub context: Json<'a>,
    pub destination: &'a str,
    pub session_id: &'a str,
    pub delegation_id: &'a str,
    pub passport: &'a str,
    pub min_revision: u64,
    pub fingerprint: &'a str,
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
pub const MAX_HTTP_REQUEST_BYTES: usize = 1024;

pub const BOTH_FORMS: &str = "Send the arguments once, as arguments or as arguments_json.";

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
            (1, _) => self.request_id = value.text()?,
            (2, _) => self.agent = value.text()?,
            (3, _) => self.tool = value.text()?,
            (4, _) => self.set_arguments(Json::Struct(value.bytes()?)),
            (5, Wire::Bytes([])) => {}
            (5, _) => self.set_arguments(Json::Text(value.text()?)),
            (6, _) if matches!(self.context, Json::Absent) => self.context = Json::Struct(value.bytes()?),
            (7, _) => self.destination = value.text()?,
            (8, _) => self.session_id = value.text()?,
            (9, _) => self.delegation_id = value.text()?,
            (10, _) => self.passport = value.text()?,
            (11, Wire::Varint(revision)) => self.min_revision = revision,
            (12, Wire::Bytes([])) => {}
            (12, _) => self.malformed = Some(value.text()?),
            (13, _) => self.fingerprint = value.text()?,
            (14, _) => self.traceparent = value.text()?,
            (6 | 11, _) => return None,
            _ => {}
        }
        Some(())
    }

    /// With the trace that the transport carried, unless the request names its own.
    pub fn traced(self, header: Option<&'a str>) -> Self {
        Self { traceparent: header.filter(|_| self.traceparent.is_empty()).unwrap_or(self.traceparent), ..self }
    }

    pub fn set_arguments(&mut self, arguments: Json<'a>) {
        if !matches!(self.arguments, Json::Absent) {
            self.malformed = Some(BOTH_FORMS);
        }
        self.arguments = arguments;
    }
}
