//! A decision as its asker gets it.

use crate::{
    engine::{
        Call, Verdict,
        document::wire::{Writer, field_numbers},
    },
    model::{
        names::ids::DecisionId,
        pb::{self, Code, Decision},
    },
};

field_numbers! {
    mod field of "remit.v1.DecideResponse" {
        REQUEST_ID = 1,
        DECISION = 2,
        CODE = 3,
        REASON = 4,
        RULE_ID = 5,
        REVISION = 6,
        DECISION_ID = 7,
        APPROVAL_ID = 8,
        RETRY_AFTER_MS = 9,
    }
}

/// A `DecideResponse`, borrowed.
#[derive(Clone, Copy, Debug)]
pub struct Reply<'a> {
    pub request_id: &'a str,
    pub decision: Decision,
    pub code: Code,
    pub reason: &'a str,
    pub rule_id: &'a str,
    pub revision: u64,
    pub decision_id: &'a str,
    pub approval_id: &'a str,
    pub retry_after_ms: u64,
    /// The name and id of the agent, if it was identified. They are not sent.
    pub agent: (&'a str, &'a str),
}

impl<'a> From<&'a pb::DecideResponse> for Reply<'a> {
    fn from(it: &'a pb::DecideResponse) -> Self {
        Self {
            request_id: &it.request_id,
            decision: it.decision(),
            code: it.code(),
            reason: &it.reason,
            rule_id: &it.rule_id,
            revision: it.revision,
            decision_id: &it.decision_id,
            approval_id: &it.approval_id,
            retry_after_ms: it.retry_after_ms,
            agent: ("", ""),
        }
    }
}

impl<'a> Reply<'a> {
    #[inline]
    pub fn new(call: &Call<'a>, Verdict { answer, trail }: &'a Verdict<'_>, revision: u64, id: &'a DecisionId) -> Self {
        Self {
            request_id: call.request_id,
            decision: answer.decision(),
            code: answer.code,
            reason: &answer.reason,
            rule_id: answer.rule_id,
            revision,
            decision_id: id.as_str(),
            approval_id: &trail.approval_id,
            retry_after_ms: trail.retry_after.as_millis() as u64,
            agent: trail.agent.map_or(("", ""), |agent| (&agent.name, &agent.id)),
        }
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Self {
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
        } = *self;
        let mut out = Writer(out);
        out.text(field::REQUEST_ID, request_id);
        out.number(field::DECISION, decision as u64);
        out.number(field::CODE, code as u64);
        out.text(field::REASON, reason);
        out.text(field::RULE_ID, rule_id);
        out.number(field::REVISION, revision);
        out.text(field::DECISION_ID, decision_id);
        out.text(field::APPROVAL_ID, approval_id);
        out.number(field::RETRY_AFTER_MS, retry_after_ms);
    }

    pub fn to_message(&self) -> pb::DecideResponse {
        pb::DecideResponse {
            request_id: self.request_id.into(),
            decision: self.decision.into(),
            code: self.code.into(),
            reason: self.reason.into(),
            rule_id: self.rule_id.into(),
            revision: self.revision,
            decision_id: self.decision_id.into(),
            approval_id: self.approval_id.into(),
            retry_after_ms: self.retry_after_ms,
        }
    }
}

/// A BLOCK that no pipeline gave, and that is in no log: Remit could not be asked.
pub fn unavailable(reason: impl Into<String>) -> pb::DecideResponse {
    let (decision, code) = (Decision::Block.into(), Code::Unavailable.into());
    pb::DecideResponse { decision, code, reason: reason.into(), ..Default::default() }
}
