//! The definitions that a server gives now, as fingerprints. Remit compares them with the approved ones.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::Map;

use super::gate::{Gate, Stop};
use crate::{
    engine::registry::compiled::mcp::Definition,
    formats::mcp::{
        message::{Ask, Message, Target},
        object::Object,
    },
    model::{Error, Result},
    upstream::{
        discovery::{CLIENT_META, list_tools},
        peer::Peer,
    },
};

/// Not every server announces its changes.
const TRUSTED_FOR: Duration = Duration::from_secs(60);
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// Servers announce changes as they start, so a first list is often overtaken by one.
const MAX_LISTINGS: usize = 3;
/// For a tool that the server does not list, or lists in two ways. It equals no approved fingerprint.
const NO_DEFINITION: &str = "none";

#[derive(Default)]
pub(crate) struct Live {
    seen: Mutex<Seen>,
    /// Concurrent calls share one listing.
    listing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Seen {
    fingerprints: HashMap<String, (String, Instant)>,
    changes: u64,
}

fn called<'m>(message: &'m Message<'_>) -> Option<(&'m Ask<'m>, &'m str)> {
    message.asks.iter().find_map(|ask| if let Target::Tool(name) = &ask.target { Some((ask, &**name)) } else { None })
}

impl Live {
    /// The server's tools have changed, or may have.
    pub(crate) fn forget(&self) {
        let mut seen = self.seen.lock();
        *seen = Seen { changes: seen.changes + 1, ..Seen::default() };
    }

    /// Records a list, or a page of one, and returns its fingerprints by name.
    pub(crate) fn record<'d>(&self, definitions: impl Iterator<Item = &'d Definition>) -> HashMap<String, String> {
        let mut listed = HashMap::<String, String>::default();
        for Definition { name, fingerprint, .. } in definitions {
            let first = listed.entry(name.clone()).or_insert_with(|| fingerprint.clone());
            if first != fingerprint {
                *first = NO_DEFINITION.into();
            }
        }
        let (known, now) = (&mut self.seen.lock().fingerprints, Instant::now());
        known.retain(|_, (_, since)| now.duration_since(*since) < TRUSTED_FOR);
        known.extend(listed.iter().map(|(name, fingerprint)| (name.clone(), (fingerprint.clone(), now))));
        listed
    }

    /// The fingerprint to send with a message, if it can be told without asking the server.
    pub(crate) fn known(&self, message: &Message<'_>) -> Option<String> {
        let Some((_, name)) = called(message) else { return Some(String::new()) };
        let seen = self.seen.lock();
        seen.fingerprints.get(name).filter(|(_, since)| since.elapsed() < TRUSTED_FOR).map(|(it, _)| it.clone())
    }

    /// The fingerprint to send with a message, whose text is `bytes`. If need be it lists the server's tools.
    pub(crate) async fn fingerprint(
        &self,
        gate: &Gate,
        (message, bytes): (&Message<'_>, &[u8]),
        server: &mut impl Peer,
    ) -> Result<String, Box<Stop>> {
        let Some((ask, name)) = called(message) else { return Ok(String::new()) };
        if let Some(fingerprint) = self.known(message) {
            return Ok(fingerprint);
        }
        let listing = async {
            let _turn = self.listing.lock().await;
            match self.known(message) {
                Some(fingerprint) => Ok(fingerprint),
                None => Ok(self.list(bytes, server).await?.remove(name).unwrap_or_else(|| NO_DEFINITION.into())),
            }
        };
        let fault: Error = match tokio::time::timeout(LIST_TIMEOUT, listing).await {
            Ok(Ok(fingerprint)) => return Ok(fingerprint),
            Ok(Err(fault)) => fault,
            Err(_) => Error::unavailable("the MCP server did not list its tools in time"),
        };
        Err(gate.refuse(&message.envelope, ask, format!("The tool's definition cannot be checked: {fault}.")).await)
    }

    /// Lists as the client that sent `call` would, since a server may show each client other tools.
    async fn list(&self, call: &[u8], server: &mut impl Peer) -> Result<HashMap<String, String>> {
        let meta = str::from_utf8(call).ok().and_then(Object::parse).unwrap_or_default().inner("params").inner("_meta");
        let meta: Map<_, _> = CLIENT_META.into_iter().filter_map(|key| Some((key.into(), meta.value(key)?))).collect();
        let params = Map::from_iter((!meta.is_empty()).then(|| ("_meta".into(), meta.into())));
        for _ in 0..MAX_LISTINGS {
            let changes = self.seen.lock().changes;
            let listed = list_tools(server, params.clone()).await?;
            let definitions: Vec<_> = listed.iter().filter_map(|json| Definition::parse(json).ok()).collect();
            if self.seen.lock().changes == changes {
                self.seen.lock().fingerprints.clear();
                return Ok(self.record(definitions.iter()));
            }
        }
        Err(Error::unavailable("the MCP server's tools keep changing"))
    }
}
