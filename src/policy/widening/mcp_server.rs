//! How a change to an MCP server widens access.

use super::review::{Review, Sides, Ways, named, only_in};
use crate::{
    model::{
        names::scope::Scope,
        pb::{self, mcp_server::Status},
        text::quoted,
    },
    policy::in_use,
};

pub(crate) fn compare(review: &Review<'_>, sides: Sides<pb::McpServer>, ways: &mut Ways) {
    match sides {
        // Its capability and tools are new with it, so nothing held them before.
        (None, _) => {}
        (Some(before), None) => give_up_hosts(review, &before.name, before.hosts.iter().collect(), ways),
        (Some(before), Some(after)) => compare_fields(review, &before, &after, ways),
    }
}

fn compare_fields(review: &Review<'_>, before: &pb::McpServer, after: &pb::McpServer, ways: &mut Ways) {
    let pb::McpServer { id, name, url, command, env, command_set_by, hosts, status, version: _ } = before;
    let scope = if in_use::mcp_server(review.base, name) { Scope::ToolAuthorize } else { Scope::ToolManage };

    if *id != after.id {
        ways.add(scope, "is replaced by another with its name");
    }
    if *status != after.status && after.status() == Status::Enabled {
        ways.add(scope, "is enabled");
    }

    // What was approved for one program or address would hold for another. The sentences leave out the values,
    // which may be old enough to hold a secret.
    if *url != after.url {
        ways.add(scope, "gets another URL");
    }
    if *command != after.command {
        ways.add(scope, "gets another command");
    }
    let variables = only_in(&after.env, env);
    if !variables.is_empty() {
        ways.add(scope, format!("is given more environment variables: {}", named(&variables)));
    }
    let is_same_program = *url == after.url && *command == after.command && *env == after.env;
    if *command_set_by != after.command_set_by && is_same_program {
        ways.add(scope, "has its command trusted by another API key");
    }

    let new_hosts = only_in(&after.hosts, hosts);
    if !new_hosts.is_empty() {
        ways.add(scope, format!("covers more hosts: {}", named(&new_hosts)));
    }
    give_up_hosts(review, name, only_in(hosts, &after.hosts), ways);
}

fn give_up_hosts(review: &Review<'_>, server: &str, hosts: Vec<&String>, ways: &mut Ways) {
    for host in hosts {
        if let Some(heir) = review.hosts().heir_of_host(server, host) {
            let what = format!("gives up {}, whose requests may be decided as calls to {}", quoted(host), quoted(heir));
            ways.add(Scope::ToolAuthorize, what);
        }
    }
}
