//! The commands that read and change the registry's entries, approvals and marks.

pub mod agents;
pub mod authority;
pub mod catalog;
pub mod entries;
pub mod mcp;
pub mod state;
