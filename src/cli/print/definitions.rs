//! MCP tools' definitions, for a person who must judge them.
//!
//! A server wrote this text. Nothing in it is cut or hidden, and each of its lines is indented, so that none can
//! pass for one of ours.

use serde_json::Value;
use similar::TextDiff;

use super::{output, table::cell};
use crate::model::{
    Result,
    names::mcp::{self, Member},
    pb,
    schema::json,
};

const CONTEXT_LINES: usize = 2;

fn indented(definition: &str) -> String {
    json::parse(definition).map_or_else(|_| definition.into(), |value| format!("{value:#}\n"))
}

/// The description as text, then every other field on a line of its own. A model reads schemas and titles too.
fn compact(definition: &str) -> String {
    let Ok(Value::Object(fields)) = json::parse(definition) else { return definition.into() };
    let description = fields.get("description").and_then(Value::as_str);
    let others = fields.iter().filter(|(key, _)| *key != "name" && (*key != "description" || description.is_none()));
    let others = others.map(|(key, value)| format!("{key}: {value}\n"));
    description.map(|text| format!("{text}\n")).into_iter().chain(others).collect()
}

pub(crate) fn print_changes(server: &str, reply: &pb::SyncMcpToolsReply) -> Result<()> {
    reply.warnings.iter().for_each(|warning| output::note("warning", warning));
    for change in &reply.changes {
        output::line(format_args!("{:<8}{}", change.change, change.name))?;
        if change.change == "changed" {
            print_diff(&indented(&change.before), &indented(&change.after))?;
        }
    }
    output::widens(&reply.widens)?;
    let count = |kind| reply.changes.iter().filter(|it| it.change == kind).count();
    let (new, changed, gone) = (count("new"), count("changed"), count("gone"));
    let pb::SyncMcpToolsReply { unchanged, revision, .. } = reply;
    output::line(format_args!(
        "{server}: {new} new, {changed} changed, {gone} gone, {unchanged} unchanged (revision {revision})."
    ))?;
    if new + changed == 0 {
        return Ok(());
    }
    output::line(format_args!("Read them with `remit mcp tools {server}`, then run `remit mcp approve {server}`."))
}

fn print_diff(before: &str, after: &str) -> Result<()> {
    let diff = TextDiff::from_lines(before, after);
    for (index, group) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        if index > 0 {
            output::line("    ...")?;
        }
        for line in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            output::line(format_args!("  {} {}", line.tag(), line.value().trim_end_matches('\n')))?;
        }
    }
    Ok(())
}

pub(crate) fn print_tool(tool: &Value, full: bool) -> Result<()> {
    let (key, definition) = (cell(tool, "key"), cell(tool, "definition"));
    let name = match mcp::split_key(&key) {
        Some((_, Member::Tool(name))) => name,
        _ => &key,
    };
    let is_changed = tool.get("approved_fingerprint").is_some_and(|it| Some(it) != tool.get("fingerprint"));
    let remark = if is_changed { " (changed since it was approved)" } else { "" };
    output::line(format_args!("{:<9}{name}{remark}", cell(tool, "status")))?;
    let text = if full { indented(&definition) } else { compact(&definition) };
    text.split_terminator('\n').try_for_each(|line| output::line(format_args!("    {line}")))
}
