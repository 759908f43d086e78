//! Turns one `CheckRequest` into decisions.

use std::sync::Arc;

use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};

use super::{
    plain,
    received::Received,
    respond::{self, Framed, PASSPORT_HEADER},
};
use crate::{
    clock::now,
    control::Caller,
    engine::{Call, Json, Snapshot, decide::reply::Reply, subject::identify},
    formats::mcp::{
        denial::deny,
        http::SESSION_HEADER,
        message::{Ask, Envelope, Refused},
    },
    model::{Result, names::ids::Name, pb::Decision},
    transport::{Shared, traces::TRACEPARENT},
};

const REMEMBERED_SESSIONS: usize = 100_000;

pub struct Hook {
    pub shared: Arc<Shared>,
    /// The agent that first used each MCP session. A server with no auth of its own lets anyone use any.
    session_owners: Cache<[u8; 32], Name>,
}

fn mcp_server(snapshot: &Snapshot, received: &Received<'_>) -> Option<Name> {
    let named = received.mcp_server.or_else(|| {
        // A workload whose routes name it is no MCP server, whatever the Host header says.
        let has_routes = snapshot.route_hosts.on(received.destination).next().is_some();
        let claimed = received.claimants(&snapshot.mcp_hosts).into_iter().next();
        claimed.filter(|name| !has_routes || snapshot.mcp_hosts.on(received.destination).any(|it| it == *name))
    })?;
    // A name that no server has must not be spliced into a key, where `crm__eu` would reach `crm`'s tools.
    Some(snapshot.mcp_server(named).map_or_else(|| named.replace(['_', '/'], "?").into(), |server| server.name.clone()))
}

impl Hook {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, session_owners: Cache::new(REMEMBERED_SESSIONS) }
    }

    pub async fn check(&self, caller: &Caller, received: &Received<'_>) -> Result<Framed> {
        let names = ["x-request-id", PASSPORT_HEADER, "x-remit-session", "x-remit-delegation", TRACEPARENT];
        let [request_id, passport, session_id, delegation_id, traceparent] =
            &names.map(|name| received.request().header(name).unwrap_or_default());
        let principal = Some(received.principal);
        let call = Call { request_id, principal, passport, session_id, delegation_id, traceparent, ..Call::default() };
        let server = mcp_server(&self.shared.control.registry.current(), received);
        match server {
            Some(server) => self.check_mcp(caller, call, received, &server).await,
            None => self.check_plain(caller, call, received).await,
        }
    }

    async fn check_mcp(
        &self,
        caller: &Caller,
        call: Call<'_>,
        received: &Received<'_>,
        server: &str,
    ) -> Result<Framed> {
        let (control, request) = (&self.shared.control, received.request());
        // A server that parses the id as a UUID takes it in either letter case.
        let session = request.header(SESSION_HEADER).map(|id| id.to_ascii_lowercase());
        let session = session.map(|id| Sha256::digest([server, &id].join("/")).into());
        let whole = received.check_whole().and_then(|()| self.check_owner(session.as_ref(), &call));
        let message = match whole.map_err(|reason| Refused::new(request.body, reason)).and_then(|()| request.read_mcp())
        {
            Ok(message) => message,
            Err(Refused { envelope, reason }) => {
                let call = Call { tool: &Ask::connect().key(server), malformed: Some(&reason), ..call };
                return control.decide_one(caller, call, |reply| respond::deny(&reply, deny(&envelope, &reply))).await;
            }
        };
        let (context, mut response) = (message.envelope.context().to_string(), None);
        for ask in &message.asks {
            let call = Call {
                tool: &ask.key(server),
                arguments: Json::Text(&ask.arguments),
                context: Json::Text(&context),
                ..call
            };
            let call = call.traced(message.traceparent.as_deref());
            match control
                .decide_one(caller, call, |reply| self.mcp_response(&reply, &message.envelope, session))
                .await?
            {
                Ok(allowed) => response = Some(allowed),
                Err(denied) => return Ok(denied),
            }
        }
        response.ok_or_else(|| crate::model::Error::unavailable("the message asked for nothing"))
    }

    fn mcp_response(
        &self,
        reply: &Reply<'_>,
        envelope: &Envelope<'_>,
        session: Option<[u8; 32]>,
    ) -> Result<Framed, Framed> {
        if reply.decision != Decision::Allow {
            return Err(respond::deny(reply, deny(envelope, reply)));
        }
        if let Some(session) = session.filter(|session| !self.session_owners.contains_key(session)) {
            self.session_owners.insert(session, reply.agent.1.into());
        }
        Ok(respond::allow(reply))
    }

    fn check_owner(&self, session: Option<&[u8; 32]>, call: &Call<'_>) -> Result<(), &'static str> {
        let Some(owner) = session.and_then(|session| self.session_owners.get(session)) else { return Ok(()) };
        match identify(&self.shared.control.registry.current(), call, now()) {
            Ok(agent) if agent.id != owner => Err("This MCP session belongs to another agent."),
            _ => Ok(()),
        }
    }

    async fn check_plain(&self, caller: &Caller, call: Call<'_>, received: &Received<'_>) -> Result<Framed> {
        let (control, request) = (&self.shared.control, received.request());
        let respond = |reply: Reply<'_>| match reply.decision {
            Decision::Allow => respond::allow(&reply),
            _ => respond::deny(&reply, respond::plain_denial(&reply)),
        };
        match received.check_whole().and_then(|()| plain::read(&control.registry.current(), received)) {
            Ok(plain) => {
                let (arguments, context) = (Json::Text(plain.arguments), plain.context.to_string());
                control
                    .decide_one(
                        caller,
                        Call { tool: &plain.tool, arguments, context: Json::Text(&context), ..call },
                        respond,
                    )
                    .await
            }
            Err(reason) => {
                let tool = plain::describe(received.host, &request);
                control.decide_one(caller, Call { tool: &tool, malformed: Some(reason), ..call }, respond).await
            }
        }
    }
}
