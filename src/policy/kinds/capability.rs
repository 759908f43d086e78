//! Catalog entries.

use super::{Managed, dedup, settle};
use crate::{
    engine::Snapshot,
    model::{
        ErrorKind,
        names::{builtins, ids, mcp::CAPABILITY_PREFIX, scope::Scope},
        pb::{self, RiskLevel, capability::Status},
        report::Placed,
        schema::resource::Kind,
        text::quoted,
    },
    policy::transaction::Transaction,
};

impl Managed for pb::Capability {
    const WRITERS: &'static [Scope] = &[Scope::ToolManage];

    fn prepare(&mut self, existing: Option<&Self>, transaction: &mut Transaction<'_>) {
        settle::<Status>("status", &mut self.status, 0, transaction);
        settle::<RiskLevel>("risk_level", &mut self.risk_level, 0, transaction);
        self.is_mcp = existing.is_some_and(|existing| existing.is_mcp);
        self.dependencies.iter_mut().for_each(|id| spell_out(id, &transaction.draft));
        dedup(&mut self.dependencies);
        if existing != Some(self) {
            refuse_read_only(&self.id, transaction);
        }
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        warn_of_name("id", &self.id, transaction);
        for (index, dependency) in self.dependencies.iter().enumerate() {
            transaction.item("dependencies", index, |transaction| ensure("", dependency, transaction));
        }
    }

    fn unlink(&self, transaction: &mut Transaction<'_>) {
        refuse_read_only(&self.id, transaction);
        if let Some(user) = user_of(&self.id, &transaction.draft) {
            let message = format!("{} is in use: {user} needs it", quoted(&self.id));
            transaction.report.refuse(ErrorKind::Precondition, "id", message);
        }
    }
}

fn refuse_read_only(id: &str, transaction: &mut Transaction<'_>) {
    if is_read_only(id) {
        let why = if builtins::is_builtin(id) { "is built in" } else { "comes and goes with an MCP server" };
        transaction.report.refuse(ErrorKind::Precondition, "id", format!("{} {why}, and read-only", quoted(id)));
    }
}

pub(crate) fn is_read_only(id: &str) -> bool {
    builtins::is_builtin(id) || id.starts_with(CAPABILITY_PREFIX)
}

/// Turns `mcp:<name>` into `mcp:<id>`, which a later server of the same name will not share.
pub(crate) fn spell_out(id: &mut String, snapshot: &Snapshot) {
    if id.starts_with(CAPABILITY_PREFIX) {
        *id = snapshot.capability_id(id).to_owned();
    }
}

/// Refuses a cycle through any of these entries. One walk covers them all.
pub(crate) fn refuse_cycle<'a>(ids: impl Iterator<Item = &'a str>, place: &str, transaction: &mut Transaction<'_>) {
    let Snapshot { catalog, symbols, .. } = &transaction.draft;
    if let Err(cycle) = catalog.resolve(ids.filter_map(|id| symbols.find(id))) {
        let path: Vec<_> = cycle.iter().take(50).map(|symbol| symbols.name(*symbol)).collect();
        transaction.report.error(place, format!("dependencies form a cycle: {}", path.join(" -> ")));
    }
}

/// Adds an id that the catalog lacks, as low risk, and says so.
pub(crate) fn ensure(place: &str, id: &str, transaction: &mut Transaction<'_>) {
    let draft = &transaction.draft;
    match draft.symbols.find(id).and_then(|symbol| draft.catalog.get(symbol)) {
        Some(entry) if entry.deprecated => {
            transaction.report.warn(place, format!("{} is deprecated; move to another capability", quoted(id)))
        }
        None if id.starts_with(CAPABILITY_PREFIX) => {
            transaction.report.error(place, format!("{} names no MCP server; add the server first", quoted(id)));
        }
        None if ids::check_name(id).is_ok() => {
            let hint = transaction.hint(Kind::Capability, id);
            transaction.report.note(place, format!("{} was added to the catalog, as low risk{hint}", quoted(id)));
            warn_of_name(place, id, transaction);
            transaction.put(pb::Capability { id: id.to_owned(), ..Default::default() }, true);
        }
        _ => {}
    }
}

fn warn_of_name(place: &str, id: &str, transaction: &mut Transaction<'_>) {
    let advice = match id {
        _ if ids::is_conventional_capability(id) || is_read_only(id) => return,
        _ if id.contains('*') => "is taken literally: there are no wildcards, so name each capability",
        _ => "breaks the convention resource.action, in lower case, as in \"refund.create\"",
    };
    transaction.report.warn(place, format!("{} {advice}", quoted(id)));
}

/// Something that needs this capability. The tallies spare a scan when nothing does.
pub(crate) fn user_of(id: &str, snapshot: &Snapshot) -> Option<String> {
    let symbol = snapshot.symbols.find(id)?;
    if let Some(dependent) = snapshot.catalog.dependents(symbol).next() {
        return Some(format!("the capability {}", quoted(snapshot.symbols.name(dependent))));
    }
    if snapshot.requirers.count(symbol) > 0 {
        let tool = snapshot.tools().find(|tool| tool.capability == symbol)?;
        return Some(format!("the tool {}", quoted(&tool.key)));
    }
    (snapshot.holders.count(symbol) > 0).then(|| {
        let agent = snapshot.agents().find(|agent| agent.grants.selected.contains(symbol));
        agent.map_or("a session or a delegation".into(), |agent| format!("the agent {}", quoted(&agent.name)))
    })
}
