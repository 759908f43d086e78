//! The stored policy as a bundle.

use super::entry::Entry;
use crate::{
    engine::{Snapshot, registry::compiled::api_key::ApiKey},
    model::pb::{self, agent, mcp_server, tool},
    policy::transaction::is_visible,
};

/// ACTIVE and ENABLED are left out, so that applying an old export lifts no later suspension.
pub fn to_bundle(snapshot: &Snapshot, reader: &ApiKey) -> pb::Bundle {
    let mut bundle = pb::Bundle {
        capabilities: all(snapshot, reader),
        tools: all(snapshot, reader),
        agents: all(snapshot, reader),
        rules: all(snapshot, reader),
        limits: all(snapshot, reader),
        mcp_servers: all(snapshot, reader),
        tests: Vec::new(),
        name: String::new(),
    };
    for tool in bundle.tools.iter_mut().filter(|it| it.status() == tool::Status::Enabled) {
        tool.set_status(tool::Status::Unspecified);
    }
    for agent in bundle.agents.iter_mut().filter(|it| it.status() == agent::Status::Active) {
        agent.set_status(agent::Status::Unspecified);
    }
    for server in bundle.mcp_servers.iter_mut().filter(|it| it.status() == mcp_server::Status::Enabled) {
        server.set_status(mcp_server::Status::Unspecified);
    }
    bundle
}

fn all<T: Entry>(snapshot: &Snapshot, reader: &ApiKey) -> Vec<T> {
    let shown = snapshot.records.all::<T>().filter(|entry| entry.can_be_owned() && is_visible(reader, entry));
    shown.map(|entry| entry.redacted().portable(snapshot)).collect()
}
