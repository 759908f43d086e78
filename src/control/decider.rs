//! Deciding and handshakes as every edge does them: check the key, run the engine, log the answer.

use ulid::ULID_LEN;

use super::{Caller, Control, now, require_any};
use crate::{
    engine::{self, Call, Snapshot, Verdict, api_key::ApiKey, verdict::Answer, wire::Writer},
    log::{DecisionLog, Entries, record::Stamp},
    model::{
        Result, ids,
        pb::{self, Code},
        scope::Scope,
        time::Millis,
    },
};

/// A `DecideResponse`, borrowed.
#[derive(Clone, Copy)]
pub struct Reply<'a> {
    pub request_id: &'a str,
    pub answer: &'a Answer<'a>,
    pub revision: u64,
    pub decision_id: &'a str,
}

impl Reply<'_> {
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut out = Writer(out);
        out.text(1, self.request_id);
        out.number(2, self.answer.decision() as u64);
        out.number(3, self.answer.code as u64);
        out.text(4, &self.answer.reason);
        out.text(5, self.answer.rule_id);
        out.number(6, self.revision);
        out.text(7, self.decision_id);
    }

    pub fn to_message(&self) -> pb::DecideResponse {
        pb::DecideResponse {
            request_id: self.request_id.into(),
            decision: self.answer.decision().into(),
            code: self.answer.code.into(),
            reason: self.answer.reason.clone().into(),
            rule_id: self.answer.rule_id.into(),
            revision: self.revision,
            decision_id: self.decision_id.into(),
            approval_id: String::new(),
        }
    }
}

/// Calls that arrived together. They share one snapshot, one reading of the clock and one turn at the log.
pub struct Batch<'a> {
    snapshot: &'a Snapshot,
    key: &'a ApiKey,
    now: Millis,
    entries: Option<Entries>,
    /// Why nothing can be decided just now.
    outage: Option<&'static str>,
}

impl<'a> Batch<'a> {
    /// For deciding with no server, and so no log.
    pub fn offline(snapshot: &'a Snapshot, key: &'a ApiKey, now: Millis) -> Self {
        Self { snapshot, key, now, entries: None, outage: None }
    }

    #[inline]
    pub fn decide<T>(&mut self, call: Call<'_>, reply: impl FnOnce(Reply<'_>) -> T) -> T {
        let call = Call { only_agents: &self.key.agents, ..call };
        let verdict: Verdict<'_> = match self.outage {
            Some(reason) => Answer::new(Code::Unavailable, reason).into(),
            None => engine::decide(self.snapshot, &call, self.now),
        };
        let id = DecisionId::new(self.now);
        let (decision_id, revision) = (id.as_str(), self.snapshot.revision);
        if let Some(entries) = &mut self.entries {
            entries.push(Stamp { decision_id, time: self.now, actor: &self.key.id, revision }, &call, &verdict);
        }
        reply(Reply { request_id: call.request_id, answer: &verdict.answer, revision, decision_id })
    }
}

/// On the stack, since there is one for every call.
struct DecisionId([u8; ids::DECISION.len() + ULID_LEN]);

impl DecisionId {
    #[inline]
    fn new(now: Millis) -> Self {
        let mut id = Self([0; _]);
        if let Some((prefix, rest)) = id.0.split_last_chunk_mut() {
            prefix.copy_from_slice(ids::DECISION.as_bytes());
            ids::ulid_at(now).array_to_str(rest);
        }
        id
    }

    #[inline]
    fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

const LOG_FAILING: &str = "The decision log cannot be written.";

impl Control {
    /// Why every decision is UNAVAILABLE just now, if it is.
    #[inline]
    pub fn outage(&self) -> Option<&'static str> {
        self.log.as_ref().is_some_and(DecisionLog::is_failing).then_some(LOG_FAILING)
    }

    /// Decides about `expected` calls, waiting first if the log is behind. The snapshot is taken here, so
    /// a call that has already arrived meets every write acknowledged before it was sent.
    pub async fn decide<T>(
        &self,
        caller: &Caller,
        expected: usize,
        decide: impl FnOnce(&mut Batch<'_>) -> T,
    ) -> Result<T> {
        if let Some(log) = &self.log {
            log.room().await;
        }
        let (snapshot, now) = (self.registry.current(), now());
        let key = caller.current(&snapshot, now)?;
        require_any(key, &[Scope::Decide])?;
        let outage = self.outage();
        let log = self.log.as_ref().filter(|_| outage != Some(LOG_FAILING));
        let entries = log.map(|_| Entries::with_capacity(expected));
        let mut batch = Batch { snapshot: &snapshot, key, now, entries, outage };
        let result = decide(&mut batch);
        log.zip(batch.entries).inspect(|(log, entries)| log.append(entries));
        Ok(result)
    }
}
