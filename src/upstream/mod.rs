//! Being the client of an MCP server, for discovery and for the gateway.

pub mod discovery;
pub mod endpoint;
pub mod environment;
pub mod peer;
pub mod process;
pub mod sse;
pub mod stdio;

use crate::model::Error;

/// The most that is read of one message from a server, or of all the pages of its tools.
pub const MAX_REPLY_BYTES: usize = 64 << 20;

pub fn too_large() -> Error {
    Error::unavailable(format!("the MCP server's answer is over the limit of {} MiB", MAX_REPLY_BYTES >> 20))
}
