//! A decision that needs state: it is made again, from the top, as a job of the ledger's.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::SystemTime,
};

use tokio::sync::oneshot;

use super::observe::{Counts, Observer};
use crate::{
    clock::now,
    control::Control,
    engine::{
        self, Call, Snapshot, State, Verdict,
        answer::Answer,
        decide::{
            pipeline::{self, Attempt},
            reply::{Reply, unavailable},
        },
        owned_call::OwnedCall,
        registry::compiled::api_key::ApiKey,
    },
    model::{
        Result,
        names::ids::{DecisionId, Name},
        pb::{self, Code},
    },
    storage::{
        ledger::{Acknowledge, Job},
        log::{DecisionLog, Entries, record::Stamp},
    },
};

pub struct Answered {
    pub response: pb::DecideResponse,
    agent: (Name, Name),
}

impl Answered {
    pub fn reply(&self) -> Reply<'_> {
        Reply { agent: (&self.agent.0, &self.agent.1), ..Reply::from(&self.response) }
    }
}

/// An answer on its way from the ledger.
pub struct Later(oneshot::Receiver<Answered>);

impl Later {
    pub fn now(&mut self) -> Option<Answered> {
        self.0.try_recv().ok()
    }
}

impl Future for Later {
    type Output = Answered;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Answered> {
        let lost = |_| Answered { response: unavailable("The ledger has stopped."), agent: Default::default() };
        Pin::new(&mut self.0).poll(context).map(|answered| answered.unwrap_or_else(lost))
    }
}

struct Deferred {
    snapshot: Arc<Snapshot>,
    key: Arc<ApiKey>,
    call: OwnedCall,
    started: SystemTime,
    log: Option<Arc<DecisionLog>>,
    observer: Arc<Observer>,
    /// Neither told nor logged until the ledger says that it stands.
    decided: Option<(Answered, Entries)>,
    answer: oneshot::Sender<Answered>,
}

pub(crate) fn submit(
    control: &Control,
    snapshot: &Arc<Snapshot>,
    key: &Arc<ApiKey>,
    call: &Call<'_>,
    started: SystemTime,
) -> Later {
    let (answer, later) = oneshot::channel();
    let (log, observer) = (control.log.clone(), control.observer.clone());
    let (snapshot, key, call) = (snapshot.clone(), key.clone(), OwnedCall::new(call));
    control.ledger.submit(Box::new(Deferred { snapshot, key, call, started, log, observer, decided: None, answer }));
    Later(later)
}

impl Deferred {
    fn call(&self) -> Call<'_> {
        self.call.as_call(&self.key.id, &self.key.agents)
    }

    fn record(&self, verdict: &Verdict<'_>) -> (Answered, Entries) {
        let (call, time) = (self.call(), self.started.into());
        let (id, mut entries) = (DecisionId::new(time), Entries::with_capacity(1));
        let reply = Reply::new(&call, verdict, self.snapshot.revision, &id);
        entries.push(Stamp { decision_id: reply.decision_id, time, revision: reply.revision }, &call, verdict);
        let agent = verdict.trail.agent.map(|agent| (agent.name.clone(), agent.id.clone())).unwrap_or_default();
        (Answered { response: reply.to_message(), agent }, entries)
    }

    /// The verdict when the ledger has failed. A shadow rule changes no answer, so it must not cost one either.
    fn without_the_ledger(&self) -> Verdict<'_> {
        match pipeline::attempt(&self.snapshot, &self.call(), self.started.into()) {
            Attempt::ReportNeedsState(verdict) => verdict,
            Attempt::NeedsState(_) | Attempt::Decided(_) => {
                let reason = "This call needs the ledger, which is not available.";
                let mut verdict = Verdict::from(Answer::new(Code::Unavailable, reason));
                verdict.trail.agent = self.snapshot.agent(self.call().agent);
                verdict
            }
        }
    }
}

impl Job for Deferred {
    fn run(&mut self, state: &mut State) -> Acknowledge {
        // The time is read here, so that charges are stamped in the order in which they are made.
        let verdict = engine::decide_with(&self.snapshot, &self.call(), now(), state);
        let (decided, must_wait) = (self.record(&verdict), verdict.trail.relies_on_disk);
        self.decided = Some(decided);
        if !must_wait {
            return Acknowledge::AtOnce;
        }
        self.call.forget_json();
        Acknowledge::WhenDurable
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.call.size()
    }

    fn finish(mut self: Box<Self>, outcome: Result<()>) {
        let (answered, entries) = match (outcome, self.decided.take()) {
            (Ok(()), Some(decided)) => decided,
            (Err(_), _) | (Ok(()), None) => self.record(&self.without_the_ledger()),
        };
        if let Some(log) = &self.log {
            log.append(&entries);
        }
        let mut counts = Counts::default();
        counts.add(answered.response.code());
        self.observer.record(&counts, self.started);
        if let Some(tracer) = &self.observer.tracer {
            tracer.decided(&self.call(), &answered.reply(), self.started);
        }
        // The caller may have hung up. The decision is logged all the same.
        let _ = self.answer.send(answered);
    }
}
