//! Tools.

use foldhash::HashSet;

use super::{Managed, capability, settle};
use crate::{
    control::transaction::Transaction,
    model::{
        ids,
        pb::{self, RiskLevel, tool::Status},
        scope::Scope,
    },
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
