//! Text that people and other programs write: JSON, bundle files and MCP messages.

pub mod bundle_file;
pub mod json;
pub mod mcp;
