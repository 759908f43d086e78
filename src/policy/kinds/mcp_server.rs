//! MCP servers.

use super::{Managed, capability, dedup, settle, tool};
use crate::{
    engine::Snapshot,
    model::{
        ErrorKind,
        matching::route::{check_host, normal_host},
        names::{mcp, scope::Scope},
        pb::{self, mcp_server::Status},
        schema::resource::Kind,
        text::quoted,
    },
    policy::transaction::Transaction,
};

impl Managed for pb::McpServer {
    const WRITERS: &'static [Scope] = &[Scope::ToolManage, Scope::ToolAuthorize];

    fn prepare(&mut self, existing: Option<&Self>, transaction: &mut Transaction<'_>) {
        match existing {
            Some(existing) => self.id.clone_from(&existing.id),
            None if self.id.is_empty() => self.id = uuid::Uuid::new_v4().to_string(),
            None if mcp::is_uuid(&self.id) && transaction.draft.mcp_server(&self.id).is_none() => {}
            None => transaction.report.error("id", "must be a lower-case UUID that no other server has, or left out"),
        }
        settle::<Status>(
            "status",
            &mut self.status,
            existing.map_or(Status::Enabled.into(), |it| it.status),
            transaction,
        );
        self.command_set_by = match existing {
            _ if self.command.is_empty() => String::new(),
            Some(existing) if existing.command == self.command => existing.command_set_by.clone(),
            _ => transaction.actor.id.to_string(),
        };
        let report = &mut transaction.report;
        let is_web = |url: url::Url| ["http", "https"].contains(&url.scheme()) && !url.authority().contains('@');
        if !self.url.is_empty() && !self.url.parse().is_ok_and(is_web) {
            report.error("url", "must be an http or https URL, with no user name or password in it");
        } else if !self.url.is_empty() && !self.command.is_empty() {
            report.error("url", "give url or command, not both");
        }
        self.hosts.iter_mut().for_each(|host| *host = normal_host(host));
        dedup(&mut self.hosts);
        report.each("hosts", &self.hosts, |host| check_host(host));
        if existing.is_none() {
            transaction.put(catalog_entry(self), true);
        }
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        for host in &self.hosts {
            if let Some(other) = transaction.draft.mcp_hosts.on(host).find(|name| *name != self.name) {
                let message = format!("{} already belongs to the MCP server {}", quoted(host), quoted(other));
                transaction.report.refuse(ErrorKind::Exists, "hosts", message);
            }
        }
    }

    fn unlink(&self, transaction: &mut Transaction<'_>) {
        let (id, keys) = (mcp::capability_id(&self.id), tool_keys(&transaction.draft, &self.name));
        tool::revoke_everywhere(&keys.iter().map(String::as_str).collect::<Vec<_>>(), transaction);
        keys.iter().for_each(|key| transaction.remove(Kind::Tool, key));
        revoke_grants(&id, |agent: &mut pb::Agent| &mut agent.capabilities, transaction);
        revoke_grants(&id, |session: &mut pb::Session| &mut session.capabilities, transaction);
        match capability::user_of(&id, &transaction.draft) {
            Some(user) => {
                let message =
                    format!("the capability of the MCP server {} is in use: {user} needs it", quoted(&self.name));
                transaction.report.refuse(ErrorKind::Precondition, "id", message);
            }
            None => transaction.remove(Kind::Capability, &id),
        }
    }
}

fn catalog_entry(server: &pb::McpServer) -> pb::Capability {
    pb::Capability {
        id: mcp::capability_id(&server.id),
        name: server.name.clone(),
        description: format!("Use the MCP server `{}`.", server.name),
        icon: "plug".into(),
        category: "MCP Servers".into(),
        is_mcp: true,
        ..Default::default()
    }
}

/// Sorted, and with its facilities.
pub fn tool_keys(snapshot: &Snapshot, server: &str) -> Vec<String> {
    let mut keys: Vec<_> =
        snapshot.tools().filter(|tool| tool.mcp_server == server).map(|it| it.key.to_string()).collect();
    keys.sort_unstable();
    keys
}

fn revoke_grants<T: Managed>(id: &str, grants: fn(&mut T) -> &mut Vec<pb::Grant>, transaction: &mut Transaction<'_>) {
    let held = transaction.draft.symbols.find(id).map_or(0, |symbol| transaction.draft.holders.count(symbol));
    let holders = transaction.draft.records.all::<T>().filter_map(|mut holder| {
        (grants(&mut holder).extract_if(.., |grant| grant.r#ref == id).count() > 0).then_some(holder)
    });
    for holder in holders.take(held).collect::<Vec<_>>() {
        transaction.put(holder, true);
    }
}
