//! Tools.

use foldhash::HashSet;
use serde_json::Value;

use super::{Managed, capability, settle};
use crate::{
    engine::{Snapshot, registry::compiled::mcp::Definition},
    model::{
        Report,
        condition::path::{Path, Step},
        matching::route::normal_host,
        names::{
            ids,
            mcp::{self, Facility, Member},
            scope::Scope,
        },
        pb::{self, RiskLevel, tool::Status},
        report::Placed,
        schema::json,
        secret,
        text::{quoted, unknown},
    },
    policy::{lint, transaction::Transaction},
};

impl Managed for pb::Tool {
    const WRITERS: &'static [Scope] = &[Scope::ToolManage, Scope::ToolAuthorize];

    fn prepare(&mut self, existing: Option<&Self>, transaction: &mut Transaction<'_>) {
        self.id = existing.map_or_else(|| ids::generate(ids::TOOL, transaction.now), |it| it.id.clone());
        settle::<Status>(
            "status",
            &mut self.status,
            existing.map_or(Status::Enabled.into(), |it| it.status),
            transaction,
        );
        settle::<RiskLevel>("risk", &mut self.risk, 0, transaction);
        capability::spell_out(&mut self.required_capability, &transaction.draft);
        if let Some(route) = &mut self.route {
            route.host = normal_host(&route.host);
        }
        if self.definition.is_empty() && existing.is_some_and(|it| !it.definition.is_empty()) {
            transaction.report.error("definition", "cannot be cleared, since any definition would then be accepted");
        }
        let stored_endpoint = existing.map_or("", |it| &it.endpoint);
        secret::check_url("endpoint", &mut self.endpoint, stored_endpoint, &mut transaction.report);
        check_destination_arguments(self, existing, &mut transaction.report);
        prepare_mcp(self, transaction);
        let approved = if self.status() == Status::Enabled {
            Some(&self.fingerprint)
        } else {
            existing.map(|it| &it.approved_fingerprint)
        };
        self.approved_fingerprint = approved.cloned().unwrap_or_default();
    }

    fn inherit(&mut self, snapshot: &Snapshot) {
        if let Some(existing) =
            snapshot.records.get::<Self>(&self.key).filter(|it| self.definition.is_empty() && !it.definition.is_empty())
        {
            self.definition = existing.definition;
            self.input_schema = self.input_schema.take().or(existing.input_schema);
        }
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        capability::ensure("required_capability", &self.required_capability, transaction);
        check_schema(self, transaction);
        lint::tool(&self.key, transaction);
    }

    fn unlink(&self, transaction: &mut Transaction<'_>) {
        revoke_everywhere(&[&self.key], transaction);
    }
}

/// Refuses a schema that should be enforced and cannot be. One that was stored before, and is not changed, only warns.
fn check_schema(tool: &pb::Tool, transaction: &mut Transaction<'_>) {
    let (place, fault) = match transaction.draft.tool(&tool.key).and_then(|it| it.schema_fault()) {
        Some(fault) => ("input_schema", fault),
        None if tool.check_arguments() && tool.input_schema.is_none() => {
            ("check_arguments", "checks nothing, since the tool has no input_schema; add one, or leave this out")
        }
        None => return,
    };
    let is_as_stored = transaction.base.records.get::<pb::Tool>(&tool.key).is_some_and(|stored| {
        stored.input_schema == tool.input_schema && stored.check_arguments == tool.check_arguments
    });
    // A sync must always be able to record what a server lists. Approving that is refused instead.
    let was_enabled = transaction.base.tool(&tool.key).is_some_and(|it| it.status == Status::Enabled);
    let awaits_approval = tool.status() != Status::Enabled && tool.fingerprint != tool.approved_fingerprint;
    if awaits_approval || (is_as_stored && (was_enabled || tool.status() != Status::Enabled)) {
        transaction.report.warn(place, fault);
    } else {
        transaction.report.error(place, fault);
    }
}

/// Refuses `destination_arguments` that would check nothing. What was stored before, and is not changed, only warns.
fn check_destination_arguments(tool: &pb::Tool, existing: Option<&pb::Tool>, report: &mut Report) {
    if tool.destination_arguments.is_empty() {
        return;
    }
    let stored = existing.map_or(&[][..], |it| &it.destination_arguments);
    if tool.destinations.is_empty() {
        let message = "checks nothing, since the tool has no destinations; list the hosts that it may reach in \
                       destinations, or leave both out";
        if stored == tool.destination_arguments && existing.is_some_and(|it| it.destinations.is_empty()) {
            report.warn("destination_arguments", message);
        } else {
            report.error("destination_arguments", message);
        }
    }
    let Some(schema) = tool.input_schema.as_ref().map(json::from_struct) else { return };
    for (index, path) in tool.destination_arguments.iter().enumerate() {
        let Some(fault) = Path::parse(path).ok().and_then(|path| missing_property(&schema, &path)) else { continue };
        let message = format!("would check nothing, since input_schema has no such argument: {fault}");
        // A server's schema may change under a stored path, and a sync must still be able to record that.
        report.item("destination_arguments", index, |report| match stored.contains(path) {
            true => report.warn("", message),
            false => report.error("", message),
        });
    }
}

/// The first key of `path` that `schema` has no place for. `None` too where the schema leaves that open.
fn missing_property(mut schema: &Value, path: &Path) -> Option<String> {
    const OPENERS: [&str; 7] = ["$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "patternProperties"];
    for step in &path.steps {
        let Step::Key(key) = step else {
            schema = schema.get("items")?;
            continue;
        };
        let properties = schema.get("properties")?.as_object()?;
        if let Some(inner) = properties.get(key.name.as_str()) {
            schema = inner;
            continue;
        }
        let takes_others = schema.get("additionalProperties").is_some_and(|it| *it != Value::Bool(false));
        if takes_others || properties.is_empty() || OPENERS.iter().any(|keyword| schema.get(keyword).is_some()) {
            return None;
        }
        return Some(unknown("argument", &key.name, properties.keys().map(String::as_str)));
    }
    None
}

fn prepare_mcp(tool: &mut pb::Tool, transaction: &mut Transaction<'_>) {
    let Transaction { draft, report, .. } = transaction;
    (tool.mcp_server, tool.fingerprint) = Default::default();
    let split = mcp::split_key(&tool.key);
    if let Some((name, member)) = split {
        match (draft.mcp_server(name).filter(|server| server.name == name), member) {
            // Otherwise a server added later would arrive with this tool authorized already.
            (None, _) => {
                report.error("key", format!("is that of a tool on the MCP server {}; add that first", quoted(name)))
            }
            (_, Member::Facility(given)) if !Facility::STORED.iter().any(|it| it.name() == given) => {
                report.error("key", unknown("facility", given, Facility::STORED.map(Facility::name)));
            }
            (Some(server), _) => {
                tool.mcp_server = name.to_owned();
                if tool.required_capability.is_empty() {
                    tool.required_capability = server.capability_id.to_string();
                }
            }
        }
    }
    if !tool.definition.is_empty() {
        let definition = Definition::parse(&tool.definition).and_then(|definition| match split {
            Some((_, Member::Tool(name))) if name == definition.name => Ok(definition),
            _ => Err(format!("is that of {}, which is not the MCP tool that the key names", quoted(&definition.name))),
        });
        if let Some(definition) = report.check("definition", definition) {
            (tool.definition, tool.fingerprint) = (definition.canonical, definition.fingerprint);
        }
    }
}

/// Takes these tools from every agent, so that a tool made again under the same key inherits nothing.
pub(crate) fn revoke_everywhere(keys: &[&str], transaction: &mut Transaction<'_>) {
    let draft = &transaction.draft;
    let symbols = keys.iter().filter_map(|key| draft.symbols.find(key));
    let symbols: HashSet<_> = symbols.filter(|symbol| draft.authorized.count(*symbol) > 0).collect();
    if symbols.is_empty() {
        return;
    }
    let authorized = draft.agents().filter(|agent| agent.tools.as_slice().iter().any(|it| symbols.contains(it)));
    let agents: Vec<pb::Agent> = authorized.filter_map(|agent| draft.get(&agent.name)).collect();
    let keys: HashSet<_> = keys.iter().copied().collect();
    for mut agent in agents {
        agent.tools.retain(|key| !keys.contains(key.as_str()));
        transaction.put(agent, true);
    }
}
