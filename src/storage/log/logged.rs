//! A log record read in place, so that millions can be gone through without copying them.

use prost::Message;

use super::record::field;
use crate::{
    engine::{
        Call, Json,
        document::wire::{self, Wire},
    },
    model::{
        names::ids,
        pb::{self, Code, Decision},
        time::Millis,
    },
};

#[derive(Default)]
pub struct Logged<'a> {
    bytes: &'a [u8],
    /// With no arguments or context: see [`Self::call`].
    call: Call<'a>,
    pub decision_id: &'a str,
    pub time: Millis,
    pub decision: Decision,
    pub code: Code,
    pub rule_id: &'a str,
    pub approval_id: &'a str,
    pub revision: u64,
    pub session_grants: bool,
    pub shadow: Vec<pb::ShadowResult>,
    arguments: Vec<(&'a str, &'a str)>,
    context: &'a str,
    no_arguments: bool,
    marks: Vec<&'a str>,
    marks_known: bool,
}

impl<'a> Logged<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut it = Self { bytes, ..Self::default() };
        for entry in wire::fields(bytes) {
            match entry? {
                (field::DECISION_ID, value) => it.decision_id = value.text()?,
                (field::AGENT, value) => it.call.agent = value.text()?,
                (field::TOOL, value) => it.call.tool = value.text()?,
                (field::DESTINATION, value) => it.call.destination = value.text()?,
                (field::SESSION_ID, value) => it.call.session_id = value.text()?,
                (field::DELEGATION_ID, value) => it.call.delegation_id = value.text()?,
                (field::FINGERPRINT, value) => it.call.fingerprint = value.text()?,
                (field::HTTP_REQUEST, value) => it.call.http_request = value.text()?,
                (field::RULE_ID, value) => it.rule_id = value.text()?,
                (field::APPROVAL_ID, value) => it.approval_id = value.text()?,
                (field::CONTEXT_JSON, value) => it.context = value.text()?,
                (field::MARKS, value) => it.marks.push(value.text()?),
                (field::DECISION, Wire::Varint(number)) => it.decision = (number as i32).try_into().ok()?,
                (field::CODE, Wire::Varint(number)) => it.code = (number as i32).try_into().ok()?,
                (field::REVISION, Wire::Varint(number)) => it.revision = number,
                (field::NO_ARGUMENTS, _) => it.no_arguments = true,
                (field::NO_CONTEXT, _) => it.context = "{}",
                (field::SESSION_GRANTS, _) => it.session_grants = true,
                (field::MARKS_KNOWN, _) => it.marks_known = true,
                (field::SHADOW, value) => it.shadow.push(Message::decode(value.bytes()?).ok()?),
                (field::ARGUMENTS, value) => {
                    let mut entry = wire::fields(value.bytes()?).map(|field| field?.1.text());
                    it.arguments.push((entry.next()??, entry.next()??));
                }
                _ => {}
            }
        }
        it.time = ids::time_of(ids::DECISION, it.decision_id)?;
        Some(it)
    }

    /// The call again, as far as the log has it. It has proved its identity once.
    pub fn call(&self) -> Call<'_> {
        let arguments = if self.no_arguments { Json::Absent } else { Json::Recorded(&self.arguments) };
        let context = if self.context.is_empty() { Json::Recorded(&[]) } else { Json::Text(self.context) };
        Call { arguments, context, proven: true, ..self.call }
    }

    /// Whether it was a plain HTTP request that matched no tool's route.
    pub fn matched_no_route(&self) -> bool {
        // Earlier releases logged no `http_request`. They put the request in `tool`, with a space that no key can end in.
        self.code == Code::ToolUnknown && (!self.call.http_request.is_empty() || self.call.tool.ends_with(' '))
    }

    pub fn marks(&self) -> Option<&[&str]> {
        self.marks_known.then_some(&self.marks)
    }

    pub fn to_message(&self) -> pb::DecisionRecord {
        pb::DecisionRecord { time: Some(self.time.into()), ..Message::decode(self.bytes).unwrap_or_default() }
    }
}
