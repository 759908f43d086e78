//! The one reading of MCP that the Envoy listener and the gateway share: what a client's message asks for, and how
//! to say no so that the client understands.

pub mod denial;
pub(crate) mod http;
pub(crate) mod message;
pub(crate) mod object;
