//! MCP servers.

use std::convert::Infallible;

use super::{Managed, capability, dedup, settle, tool};
use crate::{
    engine::{Snapshot, registry::compiled::api_key::ApiKey},
    model::{
        ErrorKind, Report,
        matching::route::{check_host, normal_host},
        names::{mcp, scope::Scope},
        pb::{self, mcp_server::Status},
        schema::resource::Kind,
        secret::{self, reference},
        text::quoted,
    },
    policy::transaction::Transaction,
};

/// In `command_set_by`, when no one key chose everything. It is no key's id.
const SEVERAL_KEYS: &str = "several keys";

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
        let report = &mut transaction.report;
        check_launch(self, existing, report);
        self.command_set_by = launch_author(self, existing, &transaction.actor.id);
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

/// Checks the URL, the command and the variables, which together say how `remit mcp` reaches the server.
pub(crate) fn check_launch(server: &mut pb::McpServer, existing: Option<&pb::McpServer>, report: &mut Report) {
    secret::check_url("url", &mut server.url, existing.map_or("", |it| &it.url), report);
    secret::check_command("command", &mut server.command, existing.map_or(&[], |it| &it.command), report);
    dedup(&mut server.env);
    report.each("env", &server.env, |name| reference::check_name(name));
    if server.url.is_empty() {
        return;
    }
    if !is_web_url(&server.url) {
        let advice = "`remit mcp add --header-env Authorization=VARIABLE` sends credentials";
        report.error("url", format!("must be an http or https URL, with no user name or password in it; {advice}"));
    } else if !server.command.is_empty() {
        report.error("url", "give url or command, not both");
    } else if !server.env.is_empty() {
        report.error("env", "is for a command; a URL names a variable in place, as in ${MY_SECRET}");
    }
}

/// Whether it is one for some values of its variables. The real one is checked again where it is fetched.
fn is_web_url(url: &str) -> bool {
    let is_web = |url: url::Url| ["http", "https"].contains(&url.scheme()) && !url.authority().contains('@');
    let is_web_with = |value: &str| {
        let Ok(url) = reference::expand(url, |_| Ok::<_, Infallible>(value.to_owned()));
        url.parse().is_ok_and(is_web)
    };
    url.starts_with("${") || is_web_with("name") || is_web_with("1")
}

/// Who chose all of the URL, the command and the variables. `remit mcp sync` uses them unasked only for that key, so
/// changing one of them must not make another key's choice of the others one's own.
fn launch_author(server: &pb::McpServer, existing: Option<&pb::McpServer>, actor: &str) -> String {
    if server.url.is_empty() && server.command.is_empty() && server.env.is_empty() {
        return String::new();
    }
    let Some(existing) = existing else { return actor.into() };
    if (&server.url, &server.command, &server.env) == (&existing.url, &existing.command, &existing.env) {
        return existing.command_set_by.clone();
    }
    let keeps_a_part = (!server.url.is_empty() && server.url == existing.url)
        || (!server.command.is_empty() && server.command == existing.command)
        || server.env.iter().any(|name| existing.env.contains(name));
    let trusts_earlier_author = existing.command_set_by == actor || existing.command_set_by == ApiKey::system().id;
    if keeps_a_part && !trusts_earlier_author { SEVERAL_KEYS.into() } else { actor.into() }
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
pub(crate) fn tool_keys(snapshot: &Snapshot, server: &str) -> Vec<String> {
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
