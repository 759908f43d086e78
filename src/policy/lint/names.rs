//! Names in a condition that the registry lacks.
//!
//! A rule may well be written before what it names is registered, so an unknown name is only a doubt. It is a fault
//! when something registered shows what was meant.

use super::{
    finding::{Finding, Site},
    known::{Known, Space, short_forms},
};
use crate::{
    engine::document::lookup::Seen,
    model::{
        Report,
        condition::{
            Condition, Test,
            comparison::Operator,
            field::{Field, TextField},
        },
        names::mcp,
        pb,
        schema::resource::Kind,
        text::{quoted, same_but_for_case},
    },
    policy::{logic, warnings::hint_in},
};

/// The key of a label that `field` reads. `key` is where the field was written.
pub(crate) fn check_label(key: &'static str, field: &Field, known: Known<'_>) -> Option<Finding> {
    let Field::Text(TextField::Label(label)) = field else { return None };
    if known.has(Space::LabelKey, label) {
        return None;
    }
    let near = known.near(Space::LabelKey, label).first().map(|near| Field::Text(TextField::Label((*near).into())));
    let lacking = format!("no agent has the label {}", quoted(label));
    Some(match near.or_else(|| field_for_label(label, known)) {
        Some(meant) => Finding::fault(key, format!("{lacking}; did you mean {}?", quoted(&meant.to_string()))),
        None => Finding::doubt(key, format!("{lacking}; give it to one, or fix the name")),
    })
}

/// The field of its own that agents have, for what was taken to be a label.
fn field_for_label(label: &str, known: Known<'_>) -> Option<Field> {
    let (space, field) = match label {
        "env" | "environment" | "environment_id" => (Space::Environment, TextField::Environment),
        "workspace" | "workspace_id" => (Space::Workspace, TextField::Workspace),
        _ => return None,
    };
    (!known.is_empty(space)).then_some(Field::Text(field))
}

/// One name that `eq` or `in` compares with, or that a list is to contain. `report` only limits the hints.
pub(crate) fn check_whole(
    site: &Site<'_>,
    space: Space<'_>,
    name: &str,
    known: Known<'_>,
    report: &Report,
) -> Option<Finding> {
    if name.is_empty() || known.has(space, name) {
        return None;
    }
    let near = known.near(space, name);
    if site.test.ignore_case && near.iter().any(|it| same_but_for_case(it, name)) {
        return None;
    }
    let lacking = lacking(space, name);
    // Whoever lists the real name beside it is covering other spellings.
    let unlisted: Vec<_> = near.iter().filter(|it| !site.texts.iter().any(|text| text == *it)).take(3).collect();
    if !unlisted.is_empty() {
        let meant: Vec<_> = unlisted.into_iter().map(|it| quoted(it)).collect();
        return Some(Finding::fault("value", format!("{lacking}; did you mean {}?", meant.join(" or "))));
    }
    if let Some(advice) = mistaken_for(space, name, known) {
        return Some(Finding::fault("value", format!("{lacking}; {advice}")));
    }
    let hint = |kind| Some(hint_in(known.snapshot, kind, name, report)).filter(|hint| !hint.is_empty());
    let advice = match space {
        // Any person may yet delegate.
        Space::Delegator => return None,
        Space::Tool => hint(Kind::Tool),
        Space::Capability => hint(Kind::Capability),
        Space::McpServer => hint(Kind::McpServer),
        Space::AgentName if known.author.agents.is_empty() => hint(Kind::Agent),
        Space::Mark => Some("; add it to a tool's marks, or fix the name".into()),
        _ => None,
    };
    let advice = advice.unwrap_or_else(|| "; add it, or fix the name".into());
    Some(Finding::doubt("value", format!("{lacking}{advice}")))
}

fn lacking(space: Space<'_>, name: &str) -> String {
    let name = quoted(name);
    match space {
        Space::Tool => format!("there is no {} {name}", Kind::Tool.name()),
        Space::Capability => format!("there is no {} {name}", Kind::Capability.name()),
        Space::McpServer => format!("there is no {} {name}", Kind::McpServer.name()),
        Space::AgentName => format!("there is no {} {name}", Kind::Agent.name()),
        Space::AgentId => format!("no agent has the id {name}"),
        Space::Workspace => format!("no agent is in the workspace {name}"),
        Space::Environment => format!("no agent is in the environment {name}"),
        Space::LabelKey => format!("no agent has the label {name}"),
        Space::Label(key) => format!("no agent's label {} is {name}", quoted(key)),
        Space::Delegator => format!("no agent or delegator is named {name}"),
        Space::Mark => format!("no tool leaves the mark {name}"),
        Space::Risk | Space::Weekday => format!("{name} is not one of the field's values"),
    }
}

/// What to type, if `name` is registered as something that another field reads, or is several names in one.
fn mistaken_for(space: Space<'_>, name: &str, known: Known<'_>) -> Option<String> {
    let snapshot = known.snapshot;
    if name.contains(',') && name.split(',').any(|piece| known.has(space, piece.trim())) {
        return Some("for several names use in, with a list such as [a, b]".into());
    }
    let write = |meant: &str| format!("this field holds names, not ids; write {}", quoted(meant));
    let test = |what: &str, field: &str| format!("that is {what}, so test {field}");
    match space {
        Space::AgentId => known.agent(name).map(|_| test("an agent's name", "agent.name")),
        Space::AgentName | Space::Delegator => known.agent(name).map(|agent| write(&agent.name)),
        Space::McpServer => {
            let server = snapshot.mcp_server(name).or_else(|| snapshot.mcp_server(name.strip_prefix("mcp")?.get(1..)?));
            server.map(|server| format!("did you mean {}?", quoted(&server.name)))
        }
        Space::Tool if snapshot.key_of(Kind::Tool, name) != name => Some(write(snapshot.key_of(Kind::Tool, name))),
        Space::Tool if snapshot.symbols.find(name).is_some_and(|it| snapshot.requirers.count(it) > 0) => {
            Some(test("a capability", "capability"))
        }
        Space::Tool | Space::Capability if snapshot.mcp_server(name).is_some() => {
            Some(test("an MCP server", "tool.mcp_server"))
        }
        Space::Capability => snapshot
            .tool(name)
            .map(|tool| format!("that is a tool, so test tool.key, or write {}", quoted(&tool.capability_id))),
        Space::Environment | Space::Workspace if known.is_empty(space) => {
            let labels = if space == Space::Environment { &["environment", "env"][..] } else { &["workspace"] };
            let label = labels.iter().find(|label| known.has(Space::Label(label), name))?;
            Some(test("a label's value", &format!("agent.labels.{label}")))
        }
        _ => None,
    }
}

/// A prefix, suffix, part or pattern that fits no registered name, though it would if it were read more loosely.
pub(crate) fn check_partial(site: &Site<'_>, space: Space<'_>, text: &str, known: Known<'_>) -> Option<Finding> {
    let fits = |test: &Test, name: &str| logic::result(test, Seen::Text(name)) == (!test.negated).into();
    if known.find(space, |name| fits(site.test, name)).is_some() || known.is_spent() || known.is_empty(space) {
        return None;
    }
    let found_by = |looser: pb::Condition| {
        let looser = Condition::parse(Some(&looser), &mut Report::default())?;
        known.find(space, |name| looser.test().is_some_and(|test| fits(test, name))).map(quoted)
    };
    let in_any_case = || {
        let name = found_by(pb::Condition { ignore_case: true, ..site.node.clone() })?;
        Some(format!("{name} differs in letter case; fix that, or add ignore_case: true"))
    };
    let without_server = || {
        let is_fitting = |key: &str| short_forms(key).into_iter().any(|name| fits(site.test, name));
        let key = (space == Space::Tool).then(|| known.find(space, is_fitting))??;
        Some(format!("an MCP tool's key starts with its server, as {} does; write that start too", quoted(key)))
    };
    let on_near_server = || {
        let (server, _) =
            mcp::split_key(text).filter(|(it, _)| space == Space::Tool && !known.has(Space::McpServer, it))?;
        let meant = *known.near(Space::McpServer, server).first()?;
        Some(format!("did you mean {}?", quoted(&mcp::tool_key(meant, ""))))
    };
    let as_search = || {
        // `tool_1` is not a search for `tool_10`.
        let is_words =
            site.operator == Operator::Matches && !text.contains(['^', '*', '+']) && !text.ends_with(char::is_numeric);
        let search = format!(".*(?:{text}).*");
        let value_json = serde_json::Value::from(search.as_str()).to_string();
        let name = is_words.then(|| found_by(pb::Condition { value: None, value_json, ..site.node.clone() }))??;
        Some(format!("it must match a whole name; to find it in {name}, write {}", quoted(&search)))
    };
    let advice = in_any_case().or_else(without_server).or_else(on_near_server).or_else(as_search)?;
    Some(Finding::fault("value", format!("{} fits nothing that is registered: {advice}", quoted(text))))
}
