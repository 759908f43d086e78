//! Which MCP server a request is for, whether it is at that server's own path, and whose session it uses.

use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};

use super::received::Received;
use crate::{
    clock::now,
    engine::{Call, Snapshot, authority::identity::identify},
    formats::mcp::{
        http::{HttpRequest, SESSION_HEADER},
        message::{Message, Refused},
    },
    model::{names::ids::Name, pb},
};

const REMEMBERED_SESSIONS: usize = 100_000;
/// Where the official SDKs serve.
const USUAL_PATH: &str = "/mcp";
/// It does not say what the path is, since some servers keep a secret there.
const OTHER_PATH: &str = "This is not the MCP server's own path, which is that of its url in Remit, or else /mcp. \
                          If it should be, set that url, or the context extension mcp_path on the proxy's route.";
const TOO_MANY_VALUES: &str =
    "The MCP message is over the limit: it has more values than max_argument_size could hold.";

pub(crate) fn server_for(snapshot: &Snapshot, received: &Received<'_>) -> Option<Name> {
    let named = received.mcp_server.or_else(|| claimant(snapshot, received))?;
    match snapshot.mcp_server(named) {
        Some(server) => Some(server.name.clone()),
        // A name that no server has must not be spliced into a key, where `crm__eu` would reach `crm`'s tools.
        None => Some(named.replace(['_', '/'], "?").into()),
    }
}

fn claimant<'s>(snapshot: &'s Snapshot, received: &Received<'_>) -> Option<&'s str> {
    let claimant = received.claimants(&snapshot.mcp_hosts).into_iter().next()?;
    // A workload that routes name is no MCP server, whatever the Host header says, unless the server names it too.
    let has_routes = snapshot.route_hosts.on(received.destination).next().is_some();
    let names_the_workload = || snapshot.mcp_hosts.on(received.destination).any(|server| server == claimant);
    (!has_routes || names_the_workload()).then_some(claimant)
}

/// The message, if all of it is there and it is on its way to the server's MCP endpoint.
pub(crate) fn read<'a>(
    snapshot: &Snapshot,
    received: &'a Received<'_>,
    server: &str,
) -> Result<Message<'a>, Refused<'a>> {
    let request = received.request();
    let refuse = |reason| Refused::new(request.body, reason);
    let whole = received.whole().map_err(refuse)?;
    if has_too_many_values(request.body, snapshot.settings.max_argument_bytes) {
        return Err(refuse(TOO_MANY_VALUES));
    }
    let message = whole.read_mcp()?;
    // At any other path, the same host may serve an API that would take a `ping` or a DELETE for something else.
    if !is_at_own_path(snapshot, received, server) {
        return Err(Refused { envelope: message.envelope, reason: OTHER_PATH.into() });
    }
    Ok(message)
}

/// Parsing takes memory for each value, and a value with its comma takes at least two bytes.
fn has_too_many_values(body: &[u8], max_argument_bytes: usize) -> bool {
    body.len() > max_argument_bytes && body.iter().filter(|byte| b",[{".contains(byte)).count() > max_argument_bytes / 2
}

fn is_at_own_path(snapshot: &Snapshot, received: &Received<'_>, server: &str) -> bool {
    let (path, _) = received.request().path_and_query();
    let is_at = |own: &str| without_last_slash(path) == without_last_slash(own);
    if let Some(own) = received.mcp_path {
        return is_at(own);
    }
    let stored = snapshot.get::<pb::McpServer>(server);
    is_at(stored.as_ref().and_then(|server| path_of(&server.url)).unwrap_or(USUAL_PATH))
}

/// Servers take their endpoint with or without it, or redirect from one to the other.
fn without_last_slash(path: &str) -> &str {
    path.strip_suffix('/').unwrap_or(path)
}

/// A stored URL may hold `${VAR}` for its host or port, which a URL parser would refuse.
fn path_of(url: &str) -> Option<&str> {
    let (_, rest) = url.split(['?', '#']).next()?.split_once("://")?;
    rest.find('/').map_or(Some("/"), |start| rest.get(start..))
}

/// One session of one server.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey([u8; 32]);

impl SessionKey {
    pub(crate) fn of(server: &str, request: &HttpRequest<'_>) -> Option<Self> {
        // A server that parses the id as a UUID takes it in either letter case.
        let id = request.header(SESSION_HEADER)?.to_ascii_lowercase();
        Some(Self(Sha256::digest([server, &id].join("/")).into()))
    }
}

/// The id of the agent that first used each session. A server with no auth of its own lets anyone use any.
pub(crate) struct SessionOwners(Cache<SessionKey, Name>);

impl Default for SessionOwners {
    fn default() -> Self {
        Self(Cache::new(REMEMBERED_SESSIONS))
    }
}

impl SessionOwners {
    pub(crate) fn check(
        &self,
        session: Option<SessionKey>,
        snapshot: &Snapshot,
        call: &Call<'_>,
    ) -> Result<(), &'static str> {
        let Some(owner) = session.and_then(|session| self.0.get(&session)) else { return Ok(()) };
        match identify(snapshot, call, now()) {
            Ok(agent) if agent.id == owner => Ok(()),
            Ok(_) => Err("This MCP session belongs to another agent."),
            // The decision that follows refuses a caller who cannot be identified, and says why.
            Err(_) => Ok(()),
        }
    }

    pub(crate) fn claim(&self, session: Option<SessionKey>, agent_id: &str) {
        if let Some(session) = session.filter(|session| !self.0.contains_key(session)) {
            self.0.insert(session, agent_id.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::path_of;

    #[test]
    fn the_path_of_a_url() {
        assert_eq!(path_of("https://crm.test:${PORT}/v1/mcp?key=a/b"), Some("/v1/mcp"));
        assert_eq!(path_of("https://crm.test?next=/mcp"), Some("/"));
        assert_eq!(path_of(""), None);
    }
}
