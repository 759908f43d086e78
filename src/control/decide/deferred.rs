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
        self, Call, Json, Snapshot, State, Verdict,
        decide::{
            reply::{Reply, unavailable},
            verdict::Answer,
        },
        registry::api_key::ApiKey,
    },
    model::{
        Result,
        names::ids::{DecisionId, Name},
        pb::{self, Code},
    },
    storage::{
        ledger::{Job, Tell},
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

/// A [`Call`] that can outlive its request.
struct OwnedCall {
    texts: [Name; 10],
    principal: Option<Name>,
    json: [OwnedJson; 2],
}

enum OwnedJson {
    Text(String),
    Struct(Vec<u8>),
}

impl OwnedCall {
    /// For a call that has passed stage 1.
    fn new(it: &Call<'_>) -> Self {
        let texts = [
            it.request_id,
            it.agent,
            it.tool,
            it.destination,
            it.session_id,
            it.delegation_id,
            it.passport,
            it.fingerprint,
            it.traceparent,
            it.http_request,
        ];
        let json = [it.arguments, it.context].map(|json| match json {
            // No edge sends recorded JSON.
            Json::Absent | Json::Recorded(_) => OwnedJson::Text(String::new()),
            Json::Text(text) => OwnedJson::Text(text.into()),
            Json::Struct(bytes) => OwnedJson::Struct(bytes.into()),
        });
        Self { texts: texts.map(Name::from), principal: it.principal.map(Name::from), json }
    }

    fn call<'a>(&'a self, key: &'a ApiKey) -> Call<'a> {
        let [
            request_id,
            agent,
            tool,
            destination,
            session_id,
            delegation_id,
            passport,
            fingerprint,
            traceparent,
            http_request,
        ] = self.texts.each_ref().map(Name::as_str);
        let [arguments, context] = self.json.each_ref().map(|json| match json {
            OwnedJson::Text(text) => Json::Text(text),
            OwnedJson::Struct(bytes) => Json::Struct(bytes),
        });
        let (principal, actor, only_agents) = (self.principal.as_deref(), &*key.id, &*key.agents);
        Call {
            request_id,
            agent,
            tool,
            arguments,
            context,
            destination,
            session_id,
            delegation_id,
            passport,
            fingerprint,
            traceparent,
            http_request,
            principal,
            actor,
            only_agents,
            ..Call::default()
        }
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

pub fn submit(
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
    fn record(&self, verdict: &Verdict<'_>) -> (Answered, Entries) {
        let (call, time) = (self.call.call(&self.key), self.started.into());
        let (id, mut entries) = (DecisionId::new(time), Entries::with_capacity(1));
        let reply = Reply::new(&call, verdict, self.snapshot.revision, &id);
        entries.push(Stamp { decision_id: reply.decision_id, time, revision: reply.revision }, &call, verdict);
        let agent = verdict.trail.agent.map(|agent| (agent.name.clone(), agent.id.clone())).unwrap_or_default();
        (Answered { response: reply.to_message(), agent }, entries)
    }
}

impl Job for Deferred {
    fn run(&mut self, state: &mut State) -> Tell {
        // The time is read here, so that charges are stamped in the order in which they are made.
        let verdict = engine::decide_with(&self.snapshot, &self.call.call(&self.key), now(), state);
        let (decided, must_wait) = (self.record(&verdict), verdict.trail.relies_on_disk);
        self.decided = Some(decided);
        self.call.json = [OwnedJson::Text(String::new()), OwnedJson::Text(String::new())];
        if must_wait { Tell::WhenDurable } else { Tell::AtOnce }
    }

    fn size(&self) -> usize {
        let call = self.call.call(&self.key);
        size_of::<Self>()
            + call.arguments.size()
            + call.context.size()
            + self.call.texts.iter().map(Name::len).sum::<usize>()
    }

    fn finish(mut self: Box<Self>, outcome: Result<()>) {
        let (answered, entries) = self.decided.take().filter(|_| outcome.is_ok()).unwrap_or_else(|| {
            let mut verdict =
                Verdict::from(Answer::new(Code::Unavailable, "This call needs the ledger, which is not available."));
            verdict.trail.agent = self.snapshot.agent(self.call.call(&self.key).agent);
            self.record(&verdict)
        });
        self.log.iter().for_each(|log| log.append(&entries));
        let mut counts = Counts::default();
        counts.add(answered.response.code());
        self.observer.record(&counts, self.started);
        self.observer
            .tracer
            .iter()
            .for_each(|it| it.decided(&self.call.call(&self.key), &answered.reply(), self.started));
        let _ = self.answer.send(answered);
    }
}
