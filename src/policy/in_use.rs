//! Whether agents can use a thing now. Until they can, `tool:manage` is enough to change it in any way.

use crate::engine::{Snapshot, registry::symbols::Symbol};

/// Some agent is authorized for it.
pub(crate) fn tool(snapshot: &Snapshot, key: &str) -> bool {
    snapshot.tool(key).is_some_and(|tool| snapshot.authorized.count(tool.symbol) > 0)
}

/// Some agent, session or delegation holds it, if only as a dependency.
pub(crate) fn capability(snapshot: &Snapshot, capability: Symbol) -> bool {
    snapshot.catalog.provider(capability, |it| snapshot.holders.count(it) > 0).is_some()
}

/// Something holds its capability, and so may connect to it, or one of its tools is in use.
pub(crate) fn mcp_server(snapshot: &Snapshot, name: &str) -> bool {
    snapshot.mcp_server(name).is_some_and(|server| capability(snapshot, server.capability))
        || snapshot.tools().any(|tool| tool.mcp_server == name && snapshot.authorized.count(tool.symbol) > 0)
}
