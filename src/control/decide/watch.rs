//! One open `Watch`: an agent's view, told again each time that it changes.

use std::time::Duration;

use prost::Message;

use super::{
    handshake::{Look, watched_view},
    watchers::{Subscription, Topic},
};
use crate::{
    clock::now,
    control::{Caller, Control},
    engine::{Snapshot, authority::chain::MAX_CHAIN, registry::compiled::agent::Agent},
    model::{Result, names::scope::Scope, pb, schema::resource::Kind, time::Millis},
};

/// A burst of writes costs each watcher one look, not one for each write.
const REST_BETWEEN_LOOKS: Duration = Duration::from_millis(50);
/// Expiries go by the wall clock, which can be set while a watcher sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub(crate) struct Watch {
    caller: Caller,
    request: pb::HandshakeRequest,
    subscription: Subscription,
    /// Of the view last told, but for its revision.
    told: Option<blake3::Hash>,
    next_expiry: Millis,
}

impl Watch {
    /// The watch, and its first view.
    pub(crate) fn open(
        control: &Control,
        subscription: Subscription,
        caller: Caller,
        request: pb::HandshakeRequest,
    ) -> Result<(Self, pb::HandshakeResponse)> {
        let mut watch = Self { caller, request, subscription, told: None, next_expiry: Millis::NEVER };
        let first = watch.look(control, Look::First)?;
        Ok((watch, first))
    }

    /// Waits for the view to change.
    pub(crate) async fn next(&mut self, control: &Control) -> Result<pb::HandshakeResponse> {
        loop {
            let sleep = self.next_expiry.since(now()).min(LONGEST_SLEEP);
            let _ = tokio::time::timeout(sleep, self.subscription.woken()).await;
            let told = self.told;
            let view = self.look(control, Look::Later)?;
            if self.told != told {
                return Ok(view);
            }
            tokio::time::sleep(REST_BETWEEN_LOOKS).await;
        }
    }

    fn look(&mut self, control: &Control, look: Look) -> Result<pb::HandshakeResponse> {
        // Read first, so that what expires while the view is being made is still waited for.
        let began = now();
        let snapshot = control.read(&self.caller, Scope::Decide)?;
        let view = pb::HandshakeResponse { revision: 0, ..watched_view(&snapshot, &self.caller, &self.request, look)? };
        self.told = Some(blake3::hash(&view.encode_to_vec()));

        let mut sources =
            Sources { snapshot: &snapshot, now: began, topics: vec![Topic::Staleness], next_expiry: Millis::NEVER };
        let key = self.caller.current(&snapshot, began)?;
        sources.add(Kind::ApiKey, &key.id);
        sources.expires(key.expires);
        sources.add_request(&self.request);
        for capability in &view.capabilities {
            sources.add(Kind::Capability, capability);
        }
        self.next_expiry = sources.next_expiry;
        self.subscription.renew(sources.topics, snapshot.revision);
        Ok(pb::HandshakeResponse { revision: snapshot.revision, ..view })
    }
}

/// What a view is made from. It is gathered from what the request names, so it is whole for a refusal too.
struct Sources<'s> {
    snapshot: &'s Snapshot,
    now: Millis,
    topics: Vec<Topic>,
    next_expiry: Millis,
}

impl Sources<'_> {
    fn add(&mut self, kind: Kind, key_or_id: &str) {
        if !key_or_id.is_empty() {
            self.topics.push(Topic::Record(kind, self.snapshot.key_of(kind, key_or_id).into()));
        }
    }

    fn expires(&mut self, time: Millis) {
        if time > self.now {
            self.next_expiry = self.next_expiry.min(time);
        }
    }

    fn add_request(&mut self, request: &pb::HandshakeRequest) {
        let snapshot = self.snapshot;
        self.add(Kind::Agent, &request.agent);
        let proven = self.add_passport(&request.passport);
        if let Some(agent) = snapshot.agent(&request.agent).or(proven.and_then(|id| snapshot.agent(&id))) {
            self.add_tools_of(agent);
        }
        for key in &request.declared_tools {
            self.add_tool(key);
        }
        self.add(Kind::Session, &request.session_id);
        self.add_chain(&request.delegation_id);
        if let Some(session) = snapshot.session(&request.session_id) {
            self.expires(session.expires);
            self.add_chain(&session.delegation_id);
        }
    }

    /// Returns the id of the passport's agent, if the passport is good.
    fn add_passport(&mut self, token: &str) -> Option<String> {
        if token.is_empty() {
            return None;
        }
        let signers = &self.snapshot.signers;
        self.topics.push(Topic::Any(Kind::SigningKey));
        let passport = signers.verify(token, self.now).ok()?;
        // It ends at its own time or with its signing key. When either is near, it is looked at each second.
        if signers.verify(token, self.now + LONGEST_SLEEP + LONGEST_SLEEP).is_err() {
            self.expires(self.now + Duration::from_secs(1));
        }
        self.add(Kind::Agent, &passport.agent_id);
        Some(passport.agent_id.to_string())
    }

    fn add_tools_of(&mut self, agent: &Agent) {
        for tool in agent.tools.as_slice() {
            self.add_tool(self.snapshot.symbols.name(*tool));
        }
    }

    fn add_tool(&mut self, key: &str) {
        self.add(Kind::Tool, key);
        if let Some(tool) = self.snapshot.tool(key) {
            self.add(Kind::McpServer, &tool.mcp_server);
        }
    }

    fn add_chain(&mut self, last: &str) {
        if last.is_empty() {
            return;
        }
        // What a link passes on depends on capabilities that the view does not list.
        self.topics.push(Topic::Any(Kind::Capability));
        let mut id = last.to_owned();
        for _ in 0..MAX_CHAIN {
            self.add(Kind::Delegation, &id);
            let Some(link) = self.snapshot.get::<pb::Delegation>(&id) else { return };
            self.expires(Millis::expiry(link.expires_at));
            self.add(Kind::Agent, &link.delegator_agent);
            id = link.parent_id;
        }
    }
}
