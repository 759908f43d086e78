//! The entries that a bundle listed when it was last applied, and lists no more.

use foldhash::HashSet;

use super::{
    entry::{Entry, KINDS, Keys, named},
    lookalikes::Overlaps,
    options::{Leavers, Options},
    ownership::{self, entry_in},
};
use crate::{
    engine::{Snapshot, registry::compiled::api_key::ApiKey},
    model::{Error, ErrorKind, Problem, Result, names::scope::Scope, pb, schema::resource::Kind, text::quoted},
    policy::{
        kinds::{Managed, capability, exceptions, tool},
        transaction::Transaction,
    },
};

/// A refusal travels in a gRPC status, which has room for few.
const NAMED_IN_REFUSAL: usize = 20;

/// Whether a key may change what is remembered of an entry. That decides what a later apply deletes or restores, so
/// it takes a scope that writes the kind.
pub(crate) fn may_keep_record(actor: &ApiKey, kind: Kind) -> bool {
    writers(actor, kind).iter().any(|scope| actor.scopes.has(*scope))
}

/// Whether a key may have Remit forget what others did to an entry. The next apply would then undo that, so it takes
/// every scope that undoing it could.
pub(crate) fn may_forget(actor: &ApiKey, kind: Kind) -> bool {
    may_keep_record(actor, kind)
        && writers(actor, kind).iter().all(|scope| actor.scopes.has(*scope))
        && (kind != Kind::Capability || actor.scopes.has(Scope::AgentManageCapabilities))
}

fn writers(actor: &ApiKey, kind: Kind) -> &'static [Scope] {
    match kind {
        Kind::Agent => pb::Agent::WRITERS,
        _ if !actor.agents.is_empty() => &[],
        Kind::Capability => pb::Capability::WRITERS,
        Kind::Tool => pb::Tool::WRITERS,
        Kind::McpServer => pb::McpServer::WRITERS,
        Kind::Rule => pb::Rule::WRITERS,
        Kind::Limit => pb::Limit::WRITERS,
        _ => &[],
    }
}

/// What one apply deletes.
#[derive(Default)]
pub(crate) struct Going {
    pub keys: Keys,
    in_order: Vec<(Kind, String)>,
}

impl Going {
    fn add(&mut self, kind: Kind, key: &str) {
        if self.keys.insert(kind, key) {
            self.in_order.push((kind, key.to_owned()));
        }
    }

    pub(crate) fn of(&self, kind: Kind) -> Vec<&str> {
        self.in_order.iter().filter(|(it, _)| *it == kind).map(|(_, key)| key.as_str()).collect()
    }

    /// Deletes all but the capabilities, which must wait until it is known what needs them.
    pub(crate) fn delete(&self, transaction: &mut Transaction<'_>) {
        self.delete_each::<pb::Limit>(transaction);
        // Rules and tools are each unlinked at once, since that looks at every exception, or every agent.
        let rules = self.of(Kind::Rule);
        exceptions::take_out_of_lifts(&rules, transaction);
        for id in rules {
            transaction.remove(Kind::Rule, id);
        }
        self.delete_each::<pb::Agent>(transaction);
        let tools = self.of(Kind::Tool);
        tool::revoke_everywhere(&tools, transaction);
        for key in tools {
            transaction.remove(Kind::Tool, key);
        }
        self.delete_each::<pb::McpServer>(transaction);
    }

    fn delete_each<T: Entry>(&self, transaction: &mut Transaction<'_>) {
        for key in self.of(T::KIND) {
            if let Some(entry) = transaction.draft.records.get::<T>(key) {
                transaction.delete(&entry);
            }
        }
    }
}

/// An entry that has left the bundle, and is still in force.
struct Leaver {
    kind: Kind,
    key: String,
    record: pb::Ownership,
}

impl Leaver {
    fn named(&self) -> String {
        named(self.kind, &self.key)
    }

    fn mention(&self) -> String {
        format!("The {} is not in this bundle, and stays in force.", self.named())
    }

    /// Deleting a restriction widens, so it is not done on the strength of a guess at what the bundle once listed.
    /// Nor is deleting a capability, which the bundle may only have implied.
    fn is_spared(&self, snapshot: &Snapshot) -> bool {
        (self.restricts(snapshot) || self.kind == Kind::Capability) && self.is_inferred()
    }

    fn restricts(&self, snapshot: &Snapshot) -> bool {
        match self.kind {
            Kind::Rule => snapshot.records.get::<pb::Rule>(&self.key).is_some_and(|rule| rule.restricts()),
            kind => kind == Kind::Limit,
        }
    }

    /// The bundle that takes over a restriction, since it lists that too. To it, a deletion would be drift that stands.
    fn heir(&self, snapshot: &Snapshot) -> Option<String> {
        self.record.others().next().filter(|_| self.restricts(snapshot)).map(str::to_owned)
    }

    fn is_inferred(&self) -> bool {
        self.record.listing_by(&self.record.owner).is_some_and(|listing| listing.inferred)
    }

    fn check_may_disown(&self, transaction: &Transaction<'_>) -> Result<()> {
        if !may_keep_record(transaction.actor, self.kind) {
            return Err(Error::denied(format!("only a key that may change the {} may disown it", self.named())));
        }
        Ok(())
    }

    fn hand_over(mut self, heir: String, transaction: &mut Transaction<'_>, said: &mut Vec<String>) -> Result<()> {
        self.check_may_disown(transaction)?;
        let (name, to) = (self.named(), quoted(&heir));
        said.push(format!("The {name} has left the bundle, and stays in force with the bundle {to}, which lists it."));
        let owner = std::mem::replace(&mut self.record.owner, heir);
        self.record.unlist(&owner);
        ownership::store(transaction, self.record);
        Ok(())
    }

    fn disown(mut self, transaction: &mut Transaction<'_>, said: &mut Vec<String>) -> Result<()> {
        self.check_may_disown(transaction)?;
        // A capability that a grant implied looks the same in the audit events as one that was listed.
        if self.kind != Kind::Capability || !self.is_inferred() {
            said.push(format!("The {} has left the bundle, and stays in force with no owner.", self.named()));
        }
        self.record.disown();
        ownership::store(transaction, self.record);
        Ok(())
    }

    /// For one that is to be deleted. The deletion is what takes a scope.
    fn give_up(mut self, bundle: &str, transaction: &mut Transaction<'_>, said: &mut Vec<String>) {
        // Whether a capability can go is not known yet.
        if self.kind != Kind::Capability {
            said.push(format!("The {} has left the bundle, and is deleted.", self.named()));
        }
        self.record.unlist(bundle);
        ownership::store(transaction, self.record);
    }

    /// For one that the bundle listed without owning it.
    fn leave_to_its_owner(mut self, bundle: &str, transaction: &mut Transaction<'_>) {
        let why = match self.record.owner.as_str() {
            "" => "no bundle owns it".to_owned(),
            owner => format!("the bundle {} owns it", quoted(owner)),
        };
        transaction
            .report
            .note("", format!("the {} has left this bundle, but stays in force, since {why}", self.named()));
        if may_keep_record(transaction.actor, self.kind) {
            self.record.unlist(bundle);
            ownership::store(transaction, self.record);
        }
    }
}

/// Works out what has left the bundle, brings the records up to date, and returns what is to be deleted.
/// Adds to `said` each entry that it deletes, or leaves in force.
pub(crate) fn settle(
    transaction: &mut Transaction<'_>,
    listed: &Keys,
    options: &Options,
    said: &mut Vec<String>,
) -> Result<Going> {
    let mut going = Going::default();
    let Some(bundle) = &options.owner else { return Ok(going) };
    if options.leavers == Leavers::DeleteAll {
        take_all_unlisted(transaction, listed, bundle, &mut going);
        return Ok(going);
    }
    let mut leavers = find(transaction, listed, bundle);
    // Files that were first given to `remit apply` and are now the start-up bundle are still one bundle.
    for Leaver { record, .. } in &mut leavers {
        if options.also_called.as_ref().is_some_and(|name| !name.is_empty() && *name == record.owner) {
            let other_name = std::mem::replace(&mut record.owner, bundle.clone());
            record.unlist(&other_name);
        }
    }
    let (own, others): (Vec<_>, Vec<_>) = leavers.into_iter().partition(|leaver| leaver.record.owner == *bundle);
    let overlaps = Overlaps::of(transaction.base, listed);
    if let Some(why) = overlaps.why_another_bundle(transaction.base, options).filter(|_| !own.is_empty()) {
        return Err(naming(why, &own));
    }
    // What has just left is named below.
    if others.is_empty() {
        overlaps.warn_of_what_stays(bundle, transaction);
    }
    if options.leavers == Leavers::Refuse && !own.is_empty() {
        return Err(refusal(bundle, &own));
    }
    if options.leavers == Leavers::Mention {
        said.extend(own.iter().map(Leaver::mention));
        return Ok(going);
    }
    for leaver in own {
        if options.leavers == Leavers::Disown || leaver.is_spared(transaction.base) {
            leaver.disown(transaction, said)?;
        } else if let Some(heir) = leaver.heir(transaction.base) {
            leaver.hand_over(heir, transaction, said)?;
        } else {
            going.add(leaver.kind, &leaver.key);
            leaver.give_up(bundle, transaction, said);
        }
    }
    for leaver in others {
        leaver.leave_to_its_owner(bundle, transaction);
    }
    Ok(going)
}

/// Refuses with `advice` if something other than a restriction has left the bundle. Otherwise, names what has.
pub(crate) fn only_restrictions(
    transaction: &mut Transaction<'_>,
    listed: &Keys,
    bundle: &str,
    advice: &str,
) -> Result<Vec<String>> {
    let own = find(transaction, listed, bundle).into_iter().filter(|leaver| leaver.record.owner == bundle);
    let (restrictions, permitting): (Vec<_>, Vec<_>) = own.partition(|leaver| leaver.restricts(transaction.base));
    if !permitting.is_empty() {
        return Err(naming(advice.to_owned(), &permitting));
    }
    Ok(restrictions.iter().map(Leaver::mention).collect())
}

/// The leavers that the actor may know of. Of one that is deleted already, it only tidies the record.
fn find(transaction: &mut Transaction<'_>, listed: &Keys, bundle: &str) -> Vec<Leaver> {
    let (base, actor) = (transaction.base, transaction.actor);
    let mut leavers = Vec::new();
    for (kind, key) in base.records.keys(Kind::Ownership).filter_map(entry_in) {
        if listed.has(kind, key) {
            continue;
        }
        let mut record = ownership::of_entry(base, kind, key);
        if record.listing_by(bundle).is_none() {
            continue;
        }
        match base.records.item(kind, key) {
            Some(entry) if actor.may_see(&entry) => leavers.push(Leaver { kind, key: key.to_owned(), record }),
            None if actor.agents.is_empty() && may_forget(actor, kind) => {
                record.unlist(bundle);
                ownership::store(transaction, record);
            }
            Some(_) | None => {}
        }
    }
    leavers
}

fn take_all_unlisted(transaction: &mut Transaction<'_>, listed: &Keys, bundle: &str, going: &mut Going) {
    let base = transaction.base;
    for kind in KINDS {
        for key in base.records.keys(kind).filter(|key| !listed.has(kind, key)) {
            if kind != Kind::Capability || !capability::is_read_only(key) {
                going.add(kind, key);
            }
        }
    }
    // Other bundles' listings stay, so to them this is a deletion that stands.
    for (kind, key) in base.records.keys(Kind::Ownership).filter_map(entry_in) {
        if !listed.has(kind, key) && may_keep_record(transaction.actor, kind) && transaction.actor.agents.is_empty() {
            let mut record = ownership::of_entry(base, kind, key);
            record.owner.clear();
            record.unlist(bundle);
            record.unlist("");
            ownership::store(transaction, record);
        }
    }
}

fn refusal(bundle: &str, leavers: &[Leaver]) -> Error {
    let advice = format!(
        "the bundle {} no longer lists what follows; give --prune to delete that, or --keep to leave it in force with \
         no owner",
        quoted(bundle)
    );
    naming(advice, leavers)
}

fn naming(advice: String, leavers: &[Leaver]) -> Error {
    let mut problems = vec![Problem { place: "bundle".into(), message: advice }];
    for leaver in leavers.iter().take(NAMED_IN_REFUSAL) {
        let also = leaver.record.others().next().map(|other| format!(", which the bundle {} lists too", quoted(other)));
        let message = format!("the {}{}", leaver.named(), also.unwrap_or_default());
        problems.push(Problem { place: "no longer listed".into(), message });
    }
    if leavers.len() > NAMED_IN_REFUSAL {
        let message = format!("{} more; `remit apply --dry-run --prune` shows all", leavers.len() - NAMED_IN_REFUSAL);
        problems.push(Problem { place: "no longer listed".into(), message });
    }
    Error { kind: ErrorKind::Precondition, problems }
}

/// Deletes those of these capabilities that nothing needs. Naming one in a grant, a tool or a dependency is a way to
/// list it.
pub(crate) fn delete_unneeded(candidates: &[&str], transaction: &mut Transaction<'_>) {
    if candidates.is_empty() {
        return;
    }
    let draft = &transaction.draft;
    let is_candidate: HashSet<_> = candidates.iter().copied().collect();
    let is_used = |symbol| draft.holders.count(symbol) + draft.requirers.count(symbol) > 0;
    let roots = draft
        .records
        .keys(Kind::Capability)
        .filter_map(|id| draft.symbols.find(id).filter(|symbol| !is_candidate.contains(id) || is_used(*symbol)));
    let needed: HashSet<_> = draft.catalog.closure(roots).into_iter().collect();
    let is_unneeded = |id: &&&str| draft.symbols.find(id).is_some_and(|symbol| !needed.contains(&symbol));
    let unneeded: Vec<_> = candidates.iter().filter(is_unneeded).collect();
    for id in unneeded {
        transaction.remove(Kind::Capability, id);
    }
}

/// A capability that something still names cannot go. What it brought with it does, as a grant that left would.
pub(crate) fn drop_dependencies(ids: &[&str], transaction: &mut Transaction<'_>) {
    for id in ids {
        if let Some(entry) = transaction.draft.records.get::<pb::Capability>(id) {
            transaction.stage(pb::Capability { dependencies: Vec::new(), ..entry });
        }
    }
}
