//! Asking Remit about a client's messages, and about what the agent may see.

use std::{collections::BTreeMap, time::Duration};

use tokio::{
    sync::{Semaphore, watch},
    time::Instant,
};
use tonic::Status;

use super::{
    key::{self, Key},
    note,
};
use crate::{
    client::Decider,
    engine::decide::reply::unavailable,
    formats::mcp::{
        denial,
        message::{Ask, Envelope, Message, Target},
    },
    model::{
        Error, Result,
        names::mcp::{self, Member},
        pb::{self, Decision},
        schema::json,
    },
};

/// Past this, a call that needs approval is answered at once.
const MAX_HELD_CALLS: usize = 64;
/// Between two waits for one approval, in case Remit is restarting.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(250);

/// The fingerprint of each tool that the agent may call, by its name on the server. Empty where none is pinned.
pub(crate) type Approved = BTreeMap<String, String>;

/// What keeps a message from its server.
pub(crate) struct Stop {
    pub reply: pb::DecideResponse,
    /// Which of its asks.
    at: usize,
}

pub(crate) type Passage = Result<(), Box<Stop>>;

impl Stop {
    /// A stop that no wait can lift.
    pub(crate) fn new(reply: pb::DecideResponse) -> Box<Self> {
        Box::new(Self { reply, at: 0 })
    }

    pub(crate) fn needs_person(&self) -> bool {
        self.reply.decision() == Decision::RequireApproval && !self.reply.approval_id.is_empty()
    }

    pub(crate) fn denial(&self, envelope: &Envelope<'_>) -> denial::Denial {
        denial::deny(envelope, &(&self.reply).into())
    }

    /// If the message was the client's answer to its server, the error that the server gets instead of waiting.
    pub(crate) fn answer_to_server(&self, envelope: &Envelope<'_>) -> Option<String> {
        let question = Envelope { id: envelope.id, method: Some("".into()) };
        (envelope.id.is_some() && envelope.method.is_none()).then(|| self.denial(&question).body)
    }
}

pub(crate) struct Gate {
    decider: Decider,
    agent: String,
    server: String,
    key: watch::Sender<Key>,
    approval_wait: Duration,
    held: Semaphore,
    /// `None` while Remit cannot say. It serves only to announce changes.
    watched: watch::Sender<Option<Approved>>,
}

impl Gate {
    /// Handshakes. It fails on what only the operator can mend, and otherwise starts, closed if need be.
    pub(crate) async fn open(decider: Decider, agent: String, server: String, approval_wait: Duration) -> Result<Self> {
        let held = Semaphore::new(MAX_HELD_CALLS);
        let (key, watched) = Default::default();
        let gate = Self { decider, agent, server, key, approval_wait, held, watched };
        let approved = gate.approved().await;
        if let Key::Refused(fault) = &*gate.key.borrow() {
            return Err(fault.clone());
        }
        match approved {
            Ok(approved) => {
                if approved.is_empty() {
                    gate.explain_no_tools().await;
                }
                gate.watched.send_replace(Some(approved));
            }
            Err(fault) if matches!(fault.code(), tonic::Code::Unauthenticated | tonic::Code::NotFound) => {
                return Err(fault.into());
            }
            Err(fault) => note(format_args!("blocking everything until a handshake succeeds: {}", fault.message())),
        }
        Ok(gate)
    }

    async fn explain_no_tools(&self) {
        let server = &self.server;
        match self.decider.decide(self.request(&Envelope::default(), &Ask::connect())).await.code() {
            pb::Code::ToolUnknown => {
                note(format_args!("no MCP server is called {server}; check --server against `remit mcp list`"))
            }
            _ => note(format_args!("the agent may call no tool of {server} yet; see `remit mcp approve`")),
        }
    }

    /// From a fresh handshake.
    pub(super) async fn approved(&self) -> Result<Approved, Status> {
        let view = self.decider.view().await?;
        self.check_key();
        Ok(self.on_server(view))
    }

    /// Call this after each handshake that succeeds: the key's scopes may have changed.
    fn check_key(&self) {
        self.key.send_replace(Key::with_scopes(self.decider.key_scopes().as_deref(), &self.agent));
    }

    /// Ends once a handshake shows that the API key can do more than decide.
    pub(super) fn key_refused(&self) -> impl Future<Output = Error> + use<> {
        key::refusal(self.key.subscribe())
    }

    /// The gateway may have started while Remit was away, so even an allowed message waits for the key's check.
    async fn require_narrow_key(&self) -> Passage {
        if *self.key.borrow() == Key::Unchecked {
            // Its fault, if any, leaves the key unchecked.
            let _ = self.approved().await;
        }
        match &*self.key.borrow() {
            Key::Narrow => Ok(()),
            Key::Unchecked => Err(Stop::new(unavailable("The gateway could not check its API key yet."))),
            Key::Refused(_) => Err(Stop::new(unavailable("The gateway's API key can do more than decide."))),
        }
    }

    fn on_server(&self, view: pb::HandshakeResponse) -> Approved {
        let ours = |tool: pb::AuthorizedTool| match mcp::split_key(&tool.key)? {
            (server, Member::Tool(name)) if server == self.server => Some((name.into(), tool.fingerprint)),
            _ => None,
        };
        view.authorized_tools.into_iter().filter_map(ours).collect()
    }

    /// Feeds [`changes`](Self::changes). Never returns.
    pub(super) async fn watch(&self) {
        let see = |view: Result<_, Status>| {
            let now = match view {
                Ok(view) => {
                    self.check_key();
                    Some(self.on_server(view))
                }
                Err(fault) if fault.code() == tonic::Code::PermissionDenied => Some(Approved::new()),
                Err(_) => None,
            };
            // An outage is no news to a client, but its end is: a list asked for meanwhile has failed.
            self.watched.send_if_modified(|watched| {
                let is_news = now.is_some() && now != *watched;
                *watched = now;
                is_news
            });
        };
        self.decider.watch(see).await;
    }

    /// Changes whenever the tools that the agent may call do.
    pub(super) fn changes(&self) -> watch::Receiver<Option<Approved>> {
        self.watched.subscribe()
    }

    /// An approval binds the `context`, so it holds nothing that differs on a retry, such as the message's id.
    fn request(&self, envelope: &Envelope<'_>, ask: &Ask<'_>) -> pb::DecideRequest {
        pb::DecideRequest {
            tool: ask.key(&self.server),
            arguments_json: ask.arguments.to_string(),
            context: envelope.context().as_object().map(json::to_struct),
            ..Default::default()
        }
    }

    /// Has Remit log a message that the gateway will not pass. Whatever Remit says, it stays refused.
    pub(super) async fn refuse(&self, envelope: &Envelope<'_>, ask: &Ask<'_>, refusal: String) -> Box<Stop> {
        Stop::new(self.decider.decide(pb::DecideRequest { refusal, ..self.request(envelope, ask) }).await)
    }

    /// `fingerprint` is that of the live definition of the tool that the message calls, if it calls one.
    pub(super) async fn decide(&self, message: &Message<'_>, fingerprint: &str) -> Passage {
        self.decide_from(0, message, fingerprint).await
    }

    async fn decide_from(&self, first: usize, message: &Message<'_>, fingerprint: &str) -> Passage {
        for (at, ask) in message.asks.iter().enumerate().skip(first) {
            let request = pb::DecideRequest {
                fingerprint: if matches!(ask.target, Target::Tool(_)) { fingerprint } else { "" }.into(),
                traceparent: message.traceparent.clone().unwrap_or_default(),
                ..self.request(&message.envelope, ask)
            };
            let reply = self.decider.decide(request).await;
            if reply.decision() != Decision::Allow {
                return Err(Box::new(Stop { reply, at }));
            }
        }
        self.require_narrow_key().await
    }

    /// Holds a message while it waits for a person, and decides it again once one has answered. The server may have
    /// changed the tool meanwhile, so `fingerprint` is asked again too.
    pub(super) async fn hold<F: Future<Output = Result<String, Box<Stop>>>>(
        &self,
        message: &Message<'_>,
        mut stop: Box<Stop>,
        fingerprint: impl Fn() -> F,
    ) -> Passage {
        let Ok(_place) = self.held.try_acquire() else { return Err(stop) };
        let started = Instant::now();
        let left = || self.approval_wait.saturating_sub(started.elapsed());
        while stop.needs_person() && !left().is_zero() {
            if let Ok(true) = self.decider.await_approval(&stop.reply.approval_id, left()).await {
                // Earlier asks were allowed and charged, and may have spent approvals of their own.
                match self.decide_from(stop.at, message, &fingerprint().await?).await {
                    Err(again) if again.needs_person() => stop = again,
                    passage => return passage,
                }
            }
            tokio::time::sleep(ASK_AGAIN_AFTER.min(left())).await;
        }
        Err(stop)
    }
}
