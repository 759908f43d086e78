//! Applying and exporting whole policies.
//!
//! A bundle owns what it applied. [`ownership`] is the record of that, `leavers` deals with what a bundle no longer
//! lists, and `listed` with what it does, through `drift` where someone else has changed the same entry.

mod drift;
mod entry;
mod export;
pub(crate) mod incident;
pub mod inference;
mod leavers;
mod listed;
mod lookalikes;
pub mod options;
pub mod ownership;
mod parts;
pub mod start_up;
pub mod tests;

pub use self::export::to_bundle;
use self::{
    entry::{Entry, Keys, named},
    listed::Staging,
    options::{Leavers, Options},
};
use super::{
    kinds::capability,
    transaction::{Change, Outcome, Transaction, check_version},
};
use crate::{
    engine::{Settings, Snapshot},
    model::{Error, Result, names::scope::Scope, pb, schema::resource::Kind, time::Millis},
};

/// Whoever may change anything that a bundle holds.
pub const WRITERS: &[Scope] =
    &[Scope::PolicyManage, Scope::ToolManage, Scope::ToolAuthorize, Scope::AgentManage, Scope::AgentManageCapabilities];

/// A line for each agent of a fleet would not fit a reply.
const MAX_LINES: usize = 1000;

/// Compiles a bundle with no store, exactly as a new server would, but runs no tests.
pub fn compile(bundle: pb::Bundle, settings: Settings, now: Millis) -> Result<Outcome> {
    if !bundle.name.is_empty() {
        options::checked_name(&bundle.name)?;
    }
    Transaction::simulate(&Snapshot::new(settings), now, |it| apply_with(it, bundle, &Options::OFFLINE))
        .map(|(_, outcome)| outcome)
}

/// Applies a request as the write's actor would have it, but runs no tests.
pub fn apply(transaction: &mut Transaction<'_>, request: pb::ApplyRequest) -> Result<pb::ApplyReply> {
    check_version("if_revision", request.if_revision, transaction.base.revision)?;
    let options = Options::of(&request, transaction.actor)?;
    apply_with(transaction, required(request.bundle)?, &options)
}

pub fn required(bundle: Option<pb::Bundle>) -> Result<pb::Bundle> {
    bundle.ok_or_else(|| Error::invalid("bundle", "is required"))
}

/// Places in its faults and warnings are relative to the bundle.
pub fn apply_with(transaction: &mut Transaction<'_>, bundle: pb::Bundle, options: &Options) -> Result<pb::ApplyReply> {
    let (listed, mut ownership) = (keys_of(&bundle), Vec::new());
    let going = leavers::settle(transaction, &listed, options, &mut ownership)?;
    let mut staging = Staging::new(options, &listed, &going.keys);

    // Everything goes in before any reference is checked, so the order of entries does not matter.
    let pb::Bundle { mcp_servers, capabilities, tools, agents, rules, limits, tests: _, name: _ } = bundle;
    let servers = staging.stage(mcp_servers, transaction);
    let capabilities = staging.stage(capabilities, transaction);
    let tools = staging.stage(tools, transaction);
    let agents = staging.stage(agents, transaction);
    let rules = staging.stage(rules, transaction);
    let limits = staging.stage(limits, transaction);
    going.delete(transaction);

    servers.link(transaction);
    capabilities.link(transaction);
    capability::refuse_cycle(capabilities.keys(), "capabilities", transaction);
    tools.link(transaction);
    agents.link(transaction);
    delete_capabilities(&going.of(Kind::Capability), &mut staging, &mut ownership, transaction);
    rules.link(transaction);
    limits.link(transaction);
    lookalikes::note_source(transaction, options);
    if transaction.report.error_count() > 0 {
        // A rule may be refused for naming what the bundle lists, if someone has deleted that.
        for line in staging.drift.iter().take(tests::DRIFT_IN_REFUSAL) {
            transaction.report.error("drift", line);
        }
    }

    ownership.extend(staging.adopted);
    Ok(pb::ApplyReply { drift: capped(staging.drift), ownership: capped(ownership), ..counted(transaction) })
}

/// Deletes the capabilities that have left the bundle, and those that someone deleted before, unless they are needed.
fn delete_capabilities(
    left: &[&str],
    staging: &mut Staging<'_>,
    said: &mut Vec<String>,
    transaction: &mut Transaction<'_>,
) {
    let names_each = staging.options.leavers != Leavers::DeleteAll;
    if names_each {
        leavers::drop_dependencies(left, transaction);
    }
    let deleted_before = staging.deleted_capabilities.iter().map(String::as_str);
    let candidates: Vec<_> = left.iter().copied().chain(deleted_before.clone()).collect();
    leavers::delete_unneeded(&candidates, transaction);

    let is_stored = |id: &str| transaction.draft.has(Kind::Capability, id);
    staging
        .drift
        .extend(deleted_before.filter(|id| !is_stored(id)).map(|id| listed::was_deleted(Kind::Capability, id)));
    for id in left.iter().filter(|_| names_each) {
        let fate = if is_stored(id) { "stays with no dependencies, since it is in use" } else { "is deleted" };
        said.push(format!("The {} has left the bundle, and {fate}.", named(Kind::Capability, id)));
    }
}

fn keys_of(bundle: &pb::Bundle) -> Keys {
    fn add<T: Entry>(keys: &mut Keys, entries: &[T]) {
        for entry in entries {
            keys.insert(T::KIND, entry.key());
        }
    }
    let pb::Bundle { mcp_servers, capabilities, tools, agents, rules, limits, tests: _, name: _ } = bundle;
    let mut keys = Keys::default();
    add(&mut keys, mcp_servers);
    add(&mut keys, capabilities);
    add(&mut keys, tools);
    add(&mut keys, agents);
    add(&mut keys, rules);
    add(&mut keys, limits);
    keys
}

fn capped(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LINES {
        let more = lines.len() - MAX_LINES;
        lines.truncate(MAX_LINES);
        lines.push(format!("There are {more} more."));
    }
    lines
}

/// How many entries the write has created, changed and deleted.
pub fn counted(transaction: &Transaction<'_>) -> pb::ApplyReply {
    let is_counted = |change: &&Change| change.kind != Kind::Ownership && change.before != change.after;
    let changes = transaction.changes().iter().filter(is_counted);
    let count = |verb| changes.clone().filter(|change| change.verb() == verb).count() as u32;
    pb::ApplyReply {
        created: count("create"),
        updated: count("update"),
        deleted: count("delete"),
        ..Default::default()
    }
}
