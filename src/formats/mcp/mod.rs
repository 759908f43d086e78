//! The one reading of MCP that the Envoy listener and the gateway share: what a client's message asks for, and how
//! to say no so that the client understands.

pub mod denial;
pub mod http;
pub mod message;
pub mod object;
