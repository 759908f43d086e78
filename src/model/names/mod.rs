//! What things are called: ids, the keys of MCP tools, scopes and the built-in capabilities.

pub mod builtins;
pub mod ids;
pub mod mcp;
pub mod scope;
