//! Deciding and handshakes as every edge does them: check the key, run the engine, log the answer.

use std::time::SystemTime;

use ulid::ULID_LEN;

use super::{
    Caller, Control,
    observe::{Counts, Tracer},
    reply::Reply,
    require_any,
};
use crate::{
    engine::{self, Call, Snapshot, Verdict, api_key::ApiKey, verdict::Answer},
    log::{DecisionLog, Entries, record::Stamp},
    model::{Result, ids, pb::Code, scope::Scope, time::Millis},
};

/// Calls that arrived together. They share one snapshot, one reading of the clock and one turn at the log.
pub struct Batch<'a> {
    snapshot: &'a Snapshot,
    key: &'a ApiKey,
    now: Millis,
    entries: Option<Entries>,
    /// Why nothing can be decided just now.
    outage: Option<&'static str>,
    counts: Counts,
    tracer: Option<(&'a dyn Tracer, SystemTime)>,
}

impl<'a> Batch<'a> {
    /// For deciding with no server, and so no log.
    pub fn offline(snapshot: &'a Snapshot, key: &'a ApiKey, now: Millis) -> Self {
        Self { snapshot, key, now, entries: None, outage: None, counts: Counts::default(), tracer: None }
    }

    #[inline]
    pub fn decide<T>(&mut self, call: Call<'_>, render: impl FnOnce(Reply<'_>) -> T) -> T {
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
        let Verdict { answer, trail } = &verdict;
        let reply = Reply {
            request_id: call.request_id,
            decision: answer.decision(),
            code: answer.code,
            reason: &answer.reason,
            rule_id: answer.rule_id,
            revision,
            decision_id,
            approval_id: "",
            agent: trail.agent.map_or(("", ""), |agent| (&agent.name, &agent.id)),
        };
        self.counts.add(answer.code);
        self.tracer.inspect(|(tracer, started)| tracer.decided(&call, &reply, *started));
        render(reply)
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
        let started = SystemTime::now();
        let (snapshot, now) = (self.registry.current(), started.into());
        let key = caller.current(&snapshot, now)?;
        require_any(key, &[Scope::Decide])?;
        let outage = self.outage();
        let log = self.log.as_ref().filter(|_| outage != Some(LOG_FAILING));
        let entries = log.map(|_| Entries::with_capacity(expected));
        let tracer = self.observer.tracer.as_deref().map(|tracer| (tracer, started));
        let mut batch = Batch { snapshot: &snapshot, key, now, entries, outage, counts: Counts::default(), tracer };
        let result = decide(&mut batch);
        log.zip(batch.entries).inspect(|(log, entries)| log.append(entries));
        self.observer.record(&batch.counts, started);
        Ok(result)
    }

    pub async fn decide_one<T>(
        &self,
        caller: &Caller,
        call: Call<'_>,
        render: impl FnOnce(Reply<'_>) -> T,
    ) -> Result<T> {
        self.decide(caller, 1, |batch| batch.decide(call, render)).await
    }
}
