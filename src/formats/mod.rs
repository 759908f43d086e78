//! Text that people and other programs write: JSON, bundle files and MCP messages.

pub(crate) mod bundle_file;
pub(crate) mod json;
pub(crate) mod mcp;
