//! Agents.

use super::{Managed, settle};
use crate::{
    control::{grants, transaction::Transaction, warnings},
    model::{
        ErrorKind, ids,
        pb::{self, agent::Status},
        resource::Kind,
        scope::Scope,
        text::quoted,
    },
};

impl Managed for pb::Agent {
    const WRITERS: &'static [Scope] = &[Scope::AgentManage, Scope::AgentManageCapabilities, Scope::ToolAuthorize];

    fn prepare(&mut self, existing: Option<&Self>, transaction: &mut Transaction<'_>) {
        self.id = existing.map_or_else(|| ids::generate(ids::AGENT, transaction.now), |it| it.id.clone());
        settle::<Status>(
            "status",
            &mut self.status,
            existing.map_or(Status::Active.into(), |it| it.status),
            transaction,
        );
        grants::prepare(&mut self.capabilities);
        for tool in &mut self.tools {
            if tool.starts_with(ids::TOOL) {
                *tool = transaction.draft.key_of(Kind::Tool, tool).to_owned();
            }
        }
        self.tools.sort_unstable();
        self.tools.dedup();
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        grants::link(&self.capabilities, transaction);
        for key in &self.tools {
            let draft = &transaction.draft;
            match (draft.tool(key), draft.agent(&self.name)) {
                (Some(tool), Some(agent))
                    if draft.catalog.provider(tool.capability, |it| agent.grants.selected.contains(it)).is_none() =>
                {
                    let message = format!(
                        "{} requires {}, which {} lacks: grant it, or calls are blocked unless a session adds it",
                        quoted(key),
                        quoted(&tool.capability_id),
                        quoted(&self.name)
                    );
                    transaction.report.warn("tools", message);
                }
                (None, _) if !draft.has(Kind::Tool, key) => {
                    let hint = warnings::hint(Kind::Tool, key, transaction);
                    transaction.report.refuse(
                        ErrorKind::Invalid,
                        "tools",
                        format!("there is no tool {}{hint}", quoted(key)),
                    );
                }
                _ => {}
            }
        }
    }
}
