//! The one reading of MCP that the mesh hook and the gateway share: what a client's message asks for, and how
//! to say no so that the client understands. Beside it, what it takes to be a server's client.

pub mod denial;
pub mod discovery;
pub mod endpoint;
pub mod http;
pub mod message;
pub mod object;
pub mod sse;
pub mod stdio;

use crate::model::Error;

/// The most that is read of one message from a server, or of all the pages of its tools.
pub const MAX_REPLY_BYTES: usize = 64 << 20;

pub fn too_large() -> Error {
    Error::unavailable(format!("the MCP server's answer is over the limit of {} MiB", MAX_REPLY_BYTES >> 20))
}
