//! `remit gateway`: stands between an MCP client and its server, and asks Remit about every message.
//!
//! What the client sends reaches the server byte for byte, or not at all ([`gate`]). What the server sends passes
//! through, except that lists of tools are filtered ([`screen`]). No decision is cached. The transports, [`stdio`]
//! and [`http`], only move messages.

mod audience;
mod cancel;
mod gate;
pub(crate) mod http;
mod key;
mod live;
mod own_stdio;
mod relay;
mod screen;
pub(crate) mod stdio;

use std::{fmt::Display, io::Write};

pub(crate) use self::gate::Gate;
use crate::model::{secret, text::printable};

/// Well over Remit's default limit on arguments, so that a call past that is told so.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const INTERNAL_ERROR: i32 = -32603;

/// A JSON-RPC error for the request whose id has this JSON text.
fn failure(id: &str, cause: impl Display) -> String {
    let error = serde_json::json!({"code": INTERNAL_ERROR, "message": cause.to_string()});
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

fn too_large() -> String {
    format!("The MCP message is refused: it is over the gateway's limit of {} MiB.", MAX_MESSAGE_BYTES >> 20)
}

/// Clients keep a server's stderr as its log.
fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "remit gateway: {}", printable(&secret::hide_in_message(&text.to_string())));
}
