//! Being the client of an MCP server, for discovery and for the gateway.

pub(crate) mod discovery;
pub(crate) mod endpoint;
pub(crate) mod environment;
pub(crate) mod peer;
pub(crate) mod process;
pub(crate) mod sse;
pub(crate) mod stdio;

use crate::model::Error;

/// The most that is read of one message from a server, or of all the pages of its tools.
pub(crate) const MAX_REPLY_BYTES: usize = 64 << 20;

pub(crate) fn too_large() -> Error {
    Error::unavailable(format!("the MCP server's answer is over the limit of {} MiB", MAX_REPLY_BYTES >> 20))
}
