//! The commands that read and change the registry's entries, approvals and marks.

pub(crate) mod agents;
pub(crate) mod authority;
pub(crate) mod catalog;
pub(crate) mod entries;
pub(crate) mod mcp;
pub(crate) mod state;
