//! Recording what discovery found on an MCP server, and approving it.

use foldhash::{HashMap, HashSet};

use super::{entries, grants};
use crate::{
    engine::registry::compiled::{input_schema::is_discovered, mcp::Definition},
    model::{
        Error, ErrorKind, Result,
        names::{
            ids,
            mcp::{self, Facility, Member},
        },
        pb::{self, tool::Status},
        report::Placed,
        schema::{json, resource::Kind},
        text::quoted,
    },
    policy::{
        kinds::{mcp_server::tool_keys, tool::revoke_everywhere},
        transaction::{Transaction, check_version},
    },
};

/// Stored messages nest at most 100 deep, and a `Struct` takes three levels for each of its own.
const MAX_SCHEMA_DEPTH: usize = 28;
/// The agents in one warning.
const MAX_NAMED: usize = 20;

fn name_on_server(key: &str) -> Option<&str> {
    if let (_, Member::Tool(name)) = mcp::split_key(key)? { Some(name) } else { None }
}

pub(crate) fn sync(
    transaction: &mut Transaction<'_>,
    request: pb::SyncMcpToolsRequest,
) -> Result<pb::SyncMcpToolsReply> {
    let server: pb::McpServer = match request.create {
        Some(server) => {
            let request = pb::McpServerRequest { mcp_server: Some(server), ..Default::default() };
            entries::create::<pb::McpServer>(transaction, request)?.mcp_server.unwrap_or_default()
        }
        None => transaction.find("server", &request.server)?,
    };
    transaction.report.result()?;
    let (mut reply, mut listed) = (pb::SyncMcpToolsReply::default(), HashSet::default());
    for (index, json) in request.definitions.iter().enumerate() {
        transaction.item("definitions", index, |transaction| {
            // One odd tool must not keep the others from being synced. Unregistered, it cannot be called.
            let keyed = Definition::parse(json)
                .and_then(|it| Ok((ids::check_name(&mcp::tool_key(&server.name, &it.name))?, it)));
            match keyed {
                Err(fault) => transaction.report.warn("", format!("left out: {fault}")),
                Ok((key, definition)) if !listed.insert(key.clone()) => {
                    transaction.report.error("", format!("the server lists {} twice", quoted(&definition.name)));
                }
                Ok((key, definition)) => match record(&key, definition, transaction) {
                    Some(change) => reply.changes.push(change),
                    None => reply.unchanged += 1,
                },
            }
        });
    }
    let keys = tool_keys(&transaction.draft, &server.name);
    let gone: Vec<_> =
        keys.iter().map(String::as_str).filter(|key| name_on_server(key).is_some() && !listed.contains(*key)).collect();
    for key in &gone {
        let tool: pb::Tool = transaction.find("server", key)?;
        reply.changes.push(change("gone", &tool, ""));
        transaction.save(withheld(tool));
    }
    if request.prune {
        revoke_everywhere(&gone, transaction);
        gone.iter().for_each(|key| transaction.remove(Kind::Tool, key));
    }
    Ok(reply)
}

fn change(change: &str, tool: &pb::Tool, after: &str) -> pb::McpToolChange {
    let (name, key) = (name_on_server(&tool.key).unwrap_or_default().into(), tool.key.clone());
    pb::McpToolChange { name, key, change: change.into(), before: tool.definition.clone(), after: after.into() }
}

/// A disabled tool stays so. Enabling it later counts as approving whatever it has become.
fn withheld(tool: pb::Tool) -> pb::Tool {
    pb::Tool { status: if tool.status() == Status::Disabled { tool.status } else { Status::Pending.into() }, ..tool }
}

fn record(key: &str, definition: Definition, transaction: &mut Transaction<'_>) -> Option<pb::McpToolChange> {
    let (kind, mut tool) = match transaction.draft.get::<pb::Tool>(key) {
        Some(tool) if tool.fingerprint == definition.fingerprint => return None,
        Some(tool) => ("changed", tool),
        None => ("new", pb::Tool { key: key.into(), name: definition.name, ..Default::default() }),
    };
    let change = change(kind, &tool, &definition.canonical);
    let discovered = schema_in(&definition.canonical);
    // A schema that is enforced is the operator's, and no server may replace it.
    let is_operators = tool.input_schema.is_some() && (!is_discovered(&tool) || tool.check_arguments == Some(true));
    if !is_operators {
        tool.input_schema = discovered;
    } else if tool.input_schema == discovered {
        // It would now pass for the server's own schema, which is not enforced.
        tool.check_arguments.get_or_insert(true);
    }
    transaction.save(withheld(pb::Tool { definition: definition.canonical, ..tool }));
    Some(change)
}

/// A definition's `inputSchema`, if it has one that can be stored.
fn schema_in(definition: &str) -> Option<prost_types::Struct> {
    let parsed = json::parse(definition).ok()?;
    let schema = parsed.get("inputSchema").filter(|schema| json::depth(schema) <= MAX_SCHEMA_DEPTH)?;
    schema.as_object().map(json::to_struct)
}

pub(crate) fn approve(
    transaction: &mut Transaction<'_>,
    request: pb::ApproveMcpToolsRequest,
) -> Result<pb::ApproveMcpToolsReply> {
    check_version("if_revision", request.if_revision, transaction.base.revision)?;
    let server: pb::McpServer = transaction.find("server", &request.server)?;
    let tools = chosen(transaction, &server.name, &request)?;
    let keys: Vec<_> = tools.iter().map(|tool| tool.key.clone()).collect();
    if !request.agent.is_empty() {
        warn_of_other_agents(&tools, &request.agent, transaction);
    }
    for tool in tools {
        if tool.status() == Status::Disabled {
            let message = format!("{} is disabled; enable it first", quoted(&tool.key));
            return Err(Error::new(ErrorKind::Precondition, "tools", message));
        }
        transaction.save(pb::Tool { status: Status::Enabled.into(), ..tool });
    }
    if !request.agent.is_empty() {
        let mut agent: pb::Agent = transaction.find("agent", &request.agent)?;
        grants::add_if_missing(&mut agent.capabilities, mcp::capability_id(&server.id));
        agent.tools.extend(keys.iter().cloned());
        transaction.save(agent);
    }
    Ok(pb::ApproveMcpToolsReply { tools: keys, ..Default::default() })
}

/// A definition is approved once for all, though the request names one agent.
fn warn_of_other_agents(tools: &[pb::Tool], named: &str, transaction: &mut Transaction<'_>) {
    let Transaction { draft, report, .. } = transaction;
    let pending = tools.iter().filter(|tool| tool.status() == Status::Pending);
    let in_use: Vec<_> = pending
        .filter_map(|tool| Some((&tool.key, draft.symbols.find(&tool.key)?)))
        .filter(|(_, symbol)| draft.authorized.count(*symbol) > 0)
        .collect();
    if in_use.is_empty() {
        return;
    }
    let mut others: HashMap<_, Vec<&str>> = in_use.iter().map(|(_, symbol)| (*symbol, Vec::new())).collect();
    for agent in draft.agents().filter(|it| it.name != named && it.id != named) {
        for symbol in agent.tools.as_slice() {
            others.entry(*symbol).and_modify(|names| names.push(&agent.name));
        }
    }
    for (key, symbol) in in_use {
        let Some(mut names) = others.remove(&symbol).filter(|names| !names.is_empty()) else { continue };
        names.sort_unstable();
        let shown: Vec<_> = names.iter().take(MAX_NAMED).map(|name| quoted(name)).collect();
        let more =
            if names.len() > MAX_NAMED { format!(" and {} more", names.len() - MAX_NAMED) } else { String::new() };
        let (key, shown) = (quoted(key), shown.join(", "));
        report.warn("agent", format!("this also approves {key} for the agents authorized before: {shown}{more}"));
    }
}

fn chosen(transaction: &Transaction<'_>, server: &str, request: &pb::ApproveMcpToolsRequest) -> Result<Vec<pb::Tool>> {
    let draft = &transaction.draft;
    let mut tools = Vec::new();
    for (index, name) in request.tools.iter().enumerate() {
        let key = mcp::tool_key(server, name);
        let is_key = !draft.has(Kind::Tool, &key) && draft.tool(name).is_some_and(|tool| tool.mcp_server == server);
        tools.push(transaction.find(&format!("tools[{index}]"), if is_key { name } else { &key })?);
    }
    if request.all {
        let keys = tool_keys(draft, server).into_iter().filter(|key| name_on_server(key).is_some());
        tools.extend(
            keys.filter_map(|key| draft.get::<pb::Tool>(&key)).filter(|tool| tool.status() != Status::Disabled),
        );
    }
    let wanted =
        Facility::STORED.into_iter().zip([request.resources, request.prompts, request.roots]).filter(|(_, is)| *is);
    tools.extend(wanted.map(|(facility, _)| {
        let (key, name) = (facility.key(server), format!("The {} of {server}", facility.name()));
        draft.get(&key).unwrap_or(pb::Tool { key, name, ..Default::default() })
    }));
    tools.sort_by(|a, b| a.key.cmp(&b.key));
    tools.dedup();
    if tools.is_empty() && !request.all {
        return Err(Error::invalid("tools", "name some tools, or set all, resources, prompts or roots"));
    }
    Ok(tools)
}
