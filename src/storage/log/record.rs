//! Decisions as log records: encoded `DecisionRecord`s, written straight from borrowed text.

use prost::encoding::message;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    engine::{
        Call, Verdict,
        call::MAX_HTTP_REQUEST_BYTES,
        document::wire::{Writer, field_numbers},
    },
    model::{matching::host::Destination, names::ids::MAX_NAME_BYTES, pb::Code, text::clip, time::Millis},
};

// The time is not stored, since the id holds it.
field_numbers! {
    pub(crate) mod field of "remit.v1.DecisionRecord" {
        DECISION_ID = 1,
        ACTOR = 3,
        REQUEST_ID = 4,
        AGENT = 5,
        TOOL = 6,
        CAPABILITY = 7,
        DECISION = 8,
        CODE = 9,
        REASON = 10,
        RULE_ID = 11,
        REVISION = 12,
        ARGUMENTS = 13,
        DESTINATION = 14,
        SESSION_ID = 15,
        DELEGATION_ID = 16,
        APPROVAL_ID = 17,
        SHADOW = 18,
        CONTEXT_JSON = 19,
        NO_ARGUMENTS = 20,
        NO_CONTEXT = 21,
        SESSION_GRANTS = 22,
        MARKS_KNOWN = 23,
        MARKS = 24,
        FINGERPRINT = 25,
        HTTP_REQUEST = 27,
    }
}

/// A short hash, stable across versions, for a record's checksum and its agent's tag.
#[inline]
pub(super) fn short_hash(bytes: &[u8]) -> u32 {
    xxh3_64(bytes) as u32
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub length: u32,
    pub agent_tag: u32,
    pub time: Millis,
}

/// Records on their way to a file.
#[derive(Debug, Default)]
pub struct Entries {
    pub(super) index: Vec<Entry>,
    pub(super) bytes: Vec<u8>,
}

/// What a record holds beside the call and its verdict.
#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    pub decision_id: &'a str,
    pub time: Millis,
    pub revision: u64,
}

impl Entries {
    pub fn with_capacity(records: usize) -> Self {
        Self { index: Vec::with_capacity(records), bytes: Vec::with_capacity(records * 256) }
    }

    pub fn push(&mut self, stamp: Stamp<'_>, call: &Call<'_>, Verdict { answer, trail }: &Verdict<'_>) {
        let start = self.bytes.len();
        // A caller's text is cut short, so that junk cannot push real records out of retention.
        let short = |text| clip(text, MAX_NAME_BYTES);
        let agent = trail.agent.map_or_else(|| short(call.principal.unwrap_or(call.agent)), |agent| &agent.name);
        let mut out = Writer(&mut self.bytes);
        out.text(field::DECISION_ID, stamp.decision_id);
        out.text(field::ACTOR, call.actor);
        out.text(field::REQUEST_ID, short(call.request_id));
        out.text(field::AGENT, agent);
        out.text(field::TOOL, short(call.tool));
        out.text(field::CAPABILITY, trail.tool.map_or("", |tool| &tool.capability_id));
        out.number(field::DECISION, answer.decision() as u64);
        out.number(field::CODE, answer.code as u64);
        out.text(field::REASON, &answer.reason);
        out.text(field::RULE_ID, answer.rule_id);
        out.number(field::REVISION, stamp.revision);
        for (path, value) in &trail.recorded {
            out.map_entry(field::ARGUMENTS, path, value);
        }
        if !call.destination.is_empty() {
            let host = Destination::parse(call.destination).map(|host| host.to_string());
            out.text(field::DESTINATION, host.as_deref().unwrap_or("(unreadable)"));
        }
        out.text(field::SESSION_ID, short(call.session_id));
        out.text(field::DELEGATION_ID, trail.delegation_id.unwrap_or(short(call.delegation_id)));
        out.text(field::APPROVAL_ID, &trail.approval_id);
        message::encode_repeated(field::SHADOW, &trail.shadow, out.0);
        out.text(field::CONTEXT_JSON, &trail.recorded_context);
        out.number(field::NO_ARGUMENTS, call.arguments.is_empty().into());
        out.number(field::NO_CONTEXT, call.context.is_empty().into());
        out.number(field::SESSION_GRANTS, trail.session_grants.into());
        out.number(field::MARKS_KNOWN, trail.marks.is_some().into());
        for mark in trail.marks.iter().flatten() {
            out.text(field::MARKS, mark);
        }
        out.text(field::FINGERPRINT, if answer.code == Code::ToolNotAuthorized { short(call.fingerprint) } else { "" });
        out.text(field::HTTP_REQUEST, clip(call.http_request, MAX_HTTP_REQUEST_BYTES));
        let length = (self.bytes.len() - start) as u32;
        self.index.push(Entry { length, agent_tag: short_hash(agent.as_bytes()), time: stamp.time });
    }

    pub fn count(&self) -> usize {
        self.index.len()
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn extend(&mut self, more: &Self) {
        self.index.extend_from_slice(&more.index);
        self.bytes.extend_from_slice(&more.bytes);
    }
}
