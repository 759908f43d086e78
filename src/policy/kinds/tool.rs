//! Tools.

use foldhash::HashSet;

use super::{Managed, capability, settle};
use crate::{
    engine::{Snapshot, registry::mcp::Definition},
    model::{
        matching::route::normal_host,
        names::{
            ids,
            mcp::{self, Facility, Member},
            scope::Scope,
        },
        pb::{self, RiskLevel, tool::Status},
        text::{quoted, unknown},
    },
    policy::transaction::Transaction,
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
        self.route.iter_mut().for_each(|route| route.host = normal_host(&route.host));
        if self.definition.is_empty() && existing.is_some_and(|it| !it.definition.is_empty()) {
            transaction.report.error("definition", "cannot be cleared, since any definition would then be accepted");
        }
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
        if self.destinations.is_empty() && !self.destination_arguments.is_empty() {
            transaction.report.warn("destination_arguments", "checks nothing until the tool has destinations");
        }
    }

    fn unlink(&self, transaction: &mut Transaction<'_>) {
        revoke_everywhere(&[&self.key], transaction);
    }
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
pub fn revoke_everywhere(keys: &[&str], transaction: &mut Transaction<'_>) {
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
