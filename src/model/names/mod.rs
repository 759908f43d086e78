//! What things are called: ids, the keys of MCP tools, scopes and the built-in capabilities.

pub(crate) mod builtins;
pub mod ids;
pub(crate) mod mcp;
pub(crate) mod scope;
