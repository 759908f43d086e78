//! Turns one `CheckRequest` into decisions, all from one snapshot.
//!
//! A request is let through in two places, each marked "ALLOW" below, and only on the engine's own ALLOW.

use std::sync::Arc;

use super::{
    mcp::{self, SessionKey, SessionOwners},
    plain::{self, Plain},
    received::Received,
    respond::{self, Framed, PASSPORT_HEADER},
};
use crate::{
    control::{Caller, Control},
    engine::{Call, Json, Snapshot, decide::reply::Reply},
    formats::mcp::{
        denial::deny,
        message::{Ask, Envelope, Refused},
    },
    model::{Error, Result, pb::Decision},
    transport::traces::TRACEPARENT,
};

/// The response that one of a message's decisions calls for.
enum Outcome {
    Allowed(Framed),
    Denied(Framed),
}

/// One request, and what it is decided with.
pub(crate) struct Check<'a> {
    pub control: &'a Control,
    pub snapshot: &'a Arc<Snapshot>,
    pub sessions: &'a SessionOwners,
    pub caller: &'a Caller,
    pub received: &'a Received<'a>,
}

impl Check<'_> {
    pub(crate) async fn run(&self) -> Result<Framed> {
        let names = ["x-request-id", PASSPORT_HEADER, "x-remit-session", "x-remit-delegation", TRACEPARENT];
        let [request_id, passport, session_id, delegation_id, traceparent] =
            &names.map(|name| self.received.request().header(name).unwrap_or_default());
        let principal = Some(self.received.principal);
        let call = Call { request_id, principal, passport, session_id, delegation_id, traceparent, ..Call::default() };
        match mcp::server_for(self.snapshot, self.received) {
            Some(server) => self.mcp(call, &server).await,
            None => self.plain(call).await,
        }
    }

    async fn decide<T>(&self, call: Call<'_>, render: impl FnOnce(Reply<'_>) -> T) -> Result<T> {
        self.control.decide_one_in(self.snapshot, self.caller, call, render).await
    }

    async fn mcp(&self, call: Call<'_>, server: &str) -> Result<Framed> {
        let session = SessionKey::of(server, &self.received.request());
        let read = mcp::read(self.snapshot, self.received, server);
        let owned = read.and_then(|message| match self.sessions.check(session, self.snapshot, &call) {
            Ok(()) => Ok(message),
            Err(reason) => Err(Refused { envelope: message.envelope, reason: reason.into() }),
        });
        let message = match owned {
            Ok(message) => message,
            Err(Refused { envelope, reason }) => {
                let call = Call { tool: &Ask::connect().key(server), malformed: Some(&reason), ..call };
                return self.decide(call, |reply| respond::deny(&reply, deny(&envelope, &reply))).await;
            }
        };
        let context = message.envelope.context().to_string();
        let mut allowed = None;
        for ask in &message.asks {
            let (tool, arguments) = (&ask.key(server), Json::Text(&ask.arguments));
            let call = Call { tool, arguments, context: Json::Text(&context), ..call };
            let call = call.traced(message.traceparent.as_deref());
            match self.decide(call, |reply| self.mcp_outcome(&reply, &message.envelope, session)).await? {
                Outcome::Allowed(response) => allowed = Some(response),
                Outcome::Denied(response) => return Ok(response),
            }
        }
        // ALLOW: the message asked for something, and nothing that it asked for was denied.
        allowed.ok_or_else(|| Error::unavailable("the message asked for nothing"))
    }

    fn mcp_outcome(&self, reply: &Reply<'_>, envelope: &Envelope<'_>, session: Option<SessionKey>) -> Outcome {
        if reply.decision != Decision::Allow {
            return Outcome::Denied(respond::deny(reply, deny(envelope, reply)));
        }
        let (_, agent_id) = reply.agent;
        self.sessions.claim(session, agent_id);
        Outcome::Allowed(respond::allow(reply))
    }

    async fn plain(&self, call: Call<'_>) -> Result<Framed> {
        let http_request = plain::summary(self.received);
        let call = Call { http_request: &http_request, ..call };
        let Plain { tool, arguments, context } = match plain::read(self.snapshot, self.received) {
            Ok(plain) => plain,
            Err(reason) => {
                let tool = plain::no_tool(self.received);
                return self.decide(Call { tool: &tool, malformed: Some(reason), ..call }, plain_response).await;
            }
        };
        let context = context.to_string();
        let mut call = Call { tool: &tool, arguments: Json::Text(arguments), context: Json::Text(&context), ..call };
        if self.received.may_hide_a_body() {
            call.malformed = plain::check_body_is_immaterial(self.snapshot, &call).err();
        }
        self.decide(call, plain_response).await
    }
}

fn plain_response(reply: Reply<'_>) -> Framed {
    if reply.decision == Decision::Allow {
        // ALLOW: the engine allowed the tool whose route the request matches.
        return respond::allow(&reply);
    }
    respond::deny(&reply, respond::plain_denial(&reply))
}
