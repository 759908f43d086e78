//! Deciding as every edge does it: check the key, run the engine, log the answer.

use std::{sync::Arc, time::SystemTime};

pub(crate) use super::deferred::Later;
use super::{deferred, observe::Counts};
use crate::{
    control::{Caller, Control, require_any},
    engine::{
        Call, Snapshot,
        answer::Answer,
        decide::{
            pipeline::{self, Attempt},
            reply::Reply,
        },
        registry::compiled::api_key::ApiKey,
    },
    model::{
        Result,
        names::{ids::DecisionId, scope::Scope},
        pb::Code,
        time::Millis,
    },
    storage::log::{Entries, record::Stamp},
};

const LOG_FAILING: &str = "The decision log cannot be written.";

/// Calls that arrived together. They share one snapshot, one reading of the clock and one turn at the log.
pub struct Batch<'a> {
    control: &'a Control,
    snapshot: &'a Arc<Snapshot>,
    key: &'a Arc<ApiKey>,
    started: SystemTime,
    now: Millis,
    entries: Option<Entries>,
    outage: Option<&'static str>,
    counts: Counts,
}

pub enum Decided<T, F> {
    Now(T),
    /// It waits for the ledger, which logs it whether or not anyone still listens. The renderer comes back unused.
    Later(Later, F),
}

impl Batch<'_> {
    pub fn revision(&self) -> u64 {
        self.snapshot.revision
    }

    #[inline]
    pub fn decide<T, F: FnOnce(Reply<'_>) -> T>(&mut self, call: Call<'_>, render: F) -> Decided<T, F> {
        let call = Call { actor: &self.key.id, only_agents: &self.key.agents, ..call };
        let attempt = match self.outage {
            Some(reason) => Attempt::Decided(Answer::new(Code::Unavailable, reason).into()),
            None => pipeline::attempt(self.snapshot, &call, self.now),
        };
        let verdict = match attempt {
            Attempt::Decided(verdict) => verdict,
            Attempt::ReportNeedsState(_) | Attempt::NeedsState(_) => {
                let mut later = deferred::submit(self.control, self.snapshot, self.key, &call, self.started);
                return match later.now() {
                    Some(answered) => Decided::Now(render(answered.reply())),
                    None => Decided::Later(later, render),
                };
            }
        };
        let id = DecisionId::new(self.now);
        let reply = Reply::new(&call, &verdict, self.snapshot.revision, &id);
        if let Some(entries) = &mut self.entries {
            entries.push(
                Stamp { decision_id: reply.decision_id, time: self.now, revision: reply.revision },
                &call,
                &verdict,
            );
        }
        self.counts.add(reply.code);
        if let Some(tracer) = &self.control.observer.tracer {
            tracer.decided(&call, &reply, self.started);
        }
        Decided::Now(render(reply))
    }
}

impl Control {
    /// Why every decision is UNAVAILABLE just now, if it is.
    #[inline]
    pub fn outage(&self) -> Option<&'static str> {
        self.log
            .as_ref()
            .is_some_and(|log| log.is_failing())
            .then_some(LOG_FAILING)
            .or_else(|| self.registry.why_stale())
    }

    /// Decides about `expected` calls, waiting first if the log is behind. The snapshot is taken here, so
    /// a call that has already arrived meets every write acknowledged before it was sent.
    pub async fn decide<T>(
        &self,
        caller: &Caller,
        expected: usize,
        decide: impl FnOnce(&mut Batch<'_>) -> T,
    ) -> Result<T> {
        self.wait_for_the_log().await;
        self.decide_in(&self.registry.current(), caller, expected, decide)
    }

    /// Waits briefly for a revision that another replica has acknowledged, and says whether it is in force.
    pub async fn reach(&self, revision: u64) -> bool {
        self.registry.reach(revision).await
    }

    /// For a listener that reads the registry to make sense of a request, and must decide by the same revision.
    pub async fn snapshot_to_decide_in(&self) -> Arc<Snapshot> {
        self.wait_for_the_log().await;
        self.registry.snapshot()
    }

    #[inline]
    async fn wait_for_the_log(&self) {
        if let Some(log) = &self.log {
            log.room().await;
        }
    }

    #[inline]
    fn decide_in<T>(
        &self,
        snapshot: &Arc<Snapshot>,
        caller: &Caller,
        expected: usize,
        decide: impl FnOnce(&mut Batch<'_>) -> T,
    ) -> Result<T> {
        let started = SystemTime::now();
        let now = started.into();
        let key = caller.current(snapshot, now)?;
        require_any(key, &[Scope::Decide])?;
        let outage = self.outage();
        let log = self.log.as_ref().filter(|log| outage.is_none() || !log.is_failing());
        let entries = log.map(|_| Entries::with_capacity(expected));
        let mut batch =
            Batch { control: self, snapshot, key, started, now, entries, outage, counts: Counts::default() };
        let result = decide(&mut batch);
        if let Some((log, entries)) = log.zip(batch.entries.as_ref()) {
            log.append(entries);
        }
        self.observer.record(&batch.counts, started);
        Ok(result)
    }

    /// Decides one call in a snapshot from [`Self::snapshot_to_decide_in`].
    pub async fn decide_one_in<T>(
        &self,
        snapshot: &Arc<Snapshot>,
        caller: &Caller,
        call: Call<'_>,
        render: impl FnOnce(Reply<'_>) -> T,
    ) -> Result<T> {
        match self.decide_in(snapshot, caller, 1, |batch| batch.decide(call, render))? {
            Decided::Now(rendered) => Ok(rendered),
            Decided::Later(later, render) => Ok(render(later.await.reply())),
        }
    }

    pub async fn decide_one<T>(
        &self,
        caller: &Caller,
        call: Call<'_>,
        render: impl FnOnce(Reply<'_>) -> T,
    ) -> Result<T> {
        if call.min_revision > 0 {
            self.registry.reach(call.min_revision).await;
        }
        match self.decide(caller, 1, |batch| batch.decide(call, render)).await? {
            Decided::Now(rendered) => Ok(rendered),
            Decided::Later(later, render) => Ok(render(later.await.reply())),
        }
    }
}
