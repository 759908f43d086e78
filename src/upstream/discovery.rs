//! Asks a server for its tools. Definitions stay raw JSON, since every field of one is fingerprinted.

use std::{sync::LazyLock, time::Duration};

use foldhash::HashSet;
use http::HeaderMap;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::{
    MAX_REPLY_BYTES,
    endpoint::{Endpoint, HttpPeer},
    environment::Launch,
    peer::Peer,
    process::Process,
    stdio::StdioPeer,
};
use crate::{
    formats::mcp::{message::TOOLS_LIST, object::Object},
    model::{Error, Result, text::quoted},
};

const MAX_PAGES: usize = 1000;
const GOODBYE: Duration = Duration::from_secs(1);
/// What the 2026 revision puts in the `_meta` of every request, in place of a session.
pub(crate) const CLIENT_META: [&str; 3] = [
    "io.modelcontextprotocol/protocolVersion",
    "io.modelcontextprotocol/clientInfo",
    "io.modelcontextprotocol/clientCapabilities",
];
/// Starts the ids of our own requests. It is random, so that no client that shares the server can use one.
pub(crate) static OWN_ID: LazyLock<String> = LazyLock::new(|| format!("remit-{:016x}-", rand::random::<u64>()));

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Protocol {
    #[value(name = "2025-11-25")]
    Sessions,
    #[value(name = "2026-07-28")]
    Stateless,
}

/// Returns the text of the result.
async fn call(peer: &mut impl Peer, method: &str, params: Value) -> Result<String> {
    let id = format!("{}{:x}", *OWN_ID, rand::random::<u64>());
    let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    let response = peer.request(&id, method, request.to_string()).await?;
    let message = Object::parse(&response).unwrap_or_default();
    message.raw("result").map(str::to_owned).ok_or_else(|| {
        let said = message.inner("error").text("message").unwrap_or_else(|| response.clone());
        Error::unavailable(format!("the MCP server answered {method} with {}", quoted(&said)))
    })
}

/// The definitions on every page. `params` go with each request.
pub(crate) async fn list_tools(peer: &mut impl Peer, mut params: Map<String, Value>) -> Result<Vec<String>> {
    let (mut definitions, mut cursors, mut bytes) = (Vec::new(), HashSet::default(), 0);
    let fault = |what: &str| Error::unavailable(format!("the MCP server's list of tools {what}"));
    for _ in 0..MAX_PAGES {
        let text = call(peer, TOOLS_LIST, params.clone().into()).await?;
        bytes += text.len();
        if bytes > MAX_REPLY_BYTES {
            return Err(super::too_large());
        }
        let page = Object::parse(&text).unwrap_or_default();
        definitions.extend(page.items("tools").ok_or_else(|| fault("is no list"))?.into_iter().map(str::to_owned));
        // A cursor is opaque, so an empty one is a cursor too.
        let Some(cursor) = page.value("nextCursor") else { return Ok(definitions) };
        if !cursors.insert(cursor.to_string()) {
            return Err(fault("never ends: it gave the same cursor twice"));
        }
        params.insert("cursor".into(), cursor);
    }
    Err(fault(&format!("has more than the limit of {MAX_PAGES} pages")))
}

/// Connects, and returns the server's result and the params that later requests need.
async fn greet(peer: &mut impl Peer, protocol: Protocol) -> Result<(String, Map<String, Value>)> {
    let client = json!({"name": "remit", "version": env!("CARGO_PKG_VERSION")});
    // Servers list some tools only to a client that could serve them.
    let capabilities = json!({
        "roots": {}, "sampling": {"tools": {}}, "elicitation": {"form": {}, "url": {}},
        "tasks": {"requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}},
    });
    match protocol {
        Protocol::Sessions => {
            let params = json!({"protocolVersion": "2025-11-25", "clientInfo": client, "capabilities": capabilities});
            let result = call(peer, "initialize", params).await?;
            Object::parse(&result).and_then(|it| it.text("protocolVersion")).inspect(|version| peer.agree(version));
            peer.notify(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string()).await?;
            Ok((result, Map::new()))
        }
        Protocol::Stateless => {
            let version = "2026-07-28";
            peer.agree(version);
            let meta = CLIENT_META.into_iter().zip([version.into(), client, capabilities]).collect();
            let params = Map::from_iter([("_meta".into(), meta)]);
            Ok((call(peer, "server/discover", params.clone().into()).await?, params))
        }
    }
}

/// How to discover.
pub(crate) struct Discovery {
    /// `None` tries the revision that most clients use, and then the newer one.
    pub protocol: Option<Protocol>,
    pub timeout: Duration,
}

impl Discovery {
    pub(crate) async fn of_command(&self, launch: &Launch) -> Result<Vec<String>> {
        let (mut process, stdin, stdout) = Process::start(launch)?;
        let found = self.ask(&mut StdioPeer { stdin, stdout }).await;
        let _ = timeout(GOODBYE, process.wait()).await;
        process.end().await;
        found
    }

    pub(crate) async fn of_url(&self, endpoint: Endpoint, headers: HeaderMap) -> Result<Vec<String>> {
        let mut peer = HttpPeer::new(endpoint, headers);
        let found = self.ask(&mut peer).await;
        let _ = timeout(GOODBYE, peer.close()).await;
        found
    }

    async fn ask(&self, peer: &mut impl Peer) -> Result<Vec<String>> {
        let asking = async {
            let (greeting, params) = match greet(peer, self.protocol.unwrap_or(Protocol::Sessions)).await {
                Err(first) if self.protocol.is_none() => greet(peer, Protocol::Stateless).await.map_err(|_| first)?,
                greeted => greeted?,
            };
            let has_tools = Object::parse(&greeting).is_some_and(|it| it.inner("capabilities").raw("tools").is_some());
            if has_tools { list_tools(peer, params).await } else { Ok(Vec::new()) }
        };
        timeout(self.timeout, asking).await.unwrap_or_else(|_| {
            let waited = humantime::format_duration(self.timeout);
            Err(Error::unavailable(format!("the MCP server did not list its tools within {waited}; see --timeout")))
        })
    }
}
