//! Agents.

use super::{Managed, dedup, grant, session, settle};
use crate::{
    engine::{Snapshot, registry::symbols::Symbol},
    model::{
        ErrorKind, keys,
        names::{ids, scope::Scope},
        pb::{self, agent::Status},
        schema::resource::Kind,
        text::quoted,
    },
    policy::transaction::Transaction,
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
        grant::prepare(&mut self.capabilities, &transaction.draft);
        for tool in &mut self.tools {
            if tool.starts_with(ids::TOOL) {
                *tool = transaction.draft.key_of(Kind::Tool, tool).to_owned();
            }
        }
        self.tools.sort_unstable();
        self.tools.dedup();
        prepare_identity(self, existing, transaction);
    }

    fn inherit(&mut self, snapshot: &Snapshot) {
        let Some(existing) = snapshot.records.get::<Self>(&self.name) else { return };
        self.require_passport = self.require_passport.or(existing.require_passport);
        self.require_delegation = self.require_delegation.or(existing.require_delegation);
        if self.public_key.is_empty() {
            self.public_key = existing.public_key;
        }
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        grant::link(&self.capabilities, transaction);
        let lost = lost_capabilities(&self.name, transaction.base, &transaction.draft);
        if !lost.is_empty() {
            session::warn_of_holders("capabilities", &self.id, &lost, transaction);
        }
        for identity in &self.identities {
            if let Some(other) = transaction.draft.identities.on(identity).find(|name| *name != self.name) {
                let message = format!("{} already belongs to the agent {}", quoted(identity), quoted(other));
                transaction.report.refuse(ErrorKind::Exists, "identities", message);
            }
        }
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
                    let hint = transaction.hint(Kind::Tool, key);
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

/// What an agent held before this write and does not now, dependencies included.
fn lost_capabilities(name: &str, base: &Snapshot, draft: &Snapshot) -> Vec<Symbol> {
    let Some((before, after)) = base.agent(name).zip(draft.agent(name)) else { return Vec::new() };
    let dropped = before.grants.in_order.iter().copied().filter(|it| !after.grants.selected.contains(*it));
    let mut lost = base.catalog.closure(dropped);
    lost.retain(|lost| draft.catalog.provider(*lost, |it| after.grants.selected.contains(it)).is_none());
    lost
}

fn prepare_identity(agent: &mut pb::Agent, existing: Option<&pb::Agent>, transaction: &mut Transaction<'_>) {
    let report = &mut transaction.report;
    let gets_first_key = !agent.public_key.is_empty() && existing.is_none_or(|it| it.public_key.is_empty());
    if gets_first_key && agent.require_passport.is_none() {
        report.note("public_key", "proves nothing until the agent has require_passport: true");
    }
    agent.require_passport.take_if(|required| !*required);
    agent.require_delegation.take_if(|required| !*required);
    if !agent.public_key.is_empty() {
        let key = report.check("public_key", keys::parse_public_key(&agent.public_key));
        agent.public_key = key.as_ref().map(keys::public_key_text).unwrap_or_default();
    }
    dedup(&mut agent.identities);
    // A mesh reports no principal for a plaintext peer, so an empty identity would be everyone's.
    report.each("identities", &agent.identities, |identity| match identity.trim() {
        trimmed if trimmed.is_empty() || trimmed != identity => Err("is empty, or has a space at one end".into()),
        _ => Ok(()),
    });
    agent.passport_epoch = existing.map_or(0, |existing| {
        let is_suspension = agent.status() == Status::Suspended && existing.status() != Status::Suspended;
        let voids_passports = is_suspension || agent.public_key != existing.public_key;
        if voids_passports { transaction.draft.revision } else { existing.passport_epoch }
    });
}
