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
    model::{Error, ErrorKind, Problem, Result, pb, schema::resource::Kind, text::quoted},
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
    let writers = match kind {
        Kind::Agent => pb::Agent::WRITERS,
        _ if !actor.agents.is_empty() => &[],
        Kind::Capability => pb::Capability::WRITERS,
        Kind::Tool => pb::Tool::WRITERS,
        Kind::McpServer => pb::McpServer::WRITERS,
        Kind::Rule => pb::Rule::WRITERS,
        Kind::Limit => pb::Limit::WRITERS,
        _ => &[],
    };
    writers.iter().any(|scope| actor.scopes.has(*scope))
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
        exceptions::take_out_of_lifts(&self.of(Kind::Rule), transaction);
        self.delete_each::<pb::Rule>(transaction);
        self.delete_each::<pb::Agent>(transaction);
        // All at once, since each revocation looks at every agent.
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

    /// Deleting a restriction widens, so it is not done on the strength of a guess at what the bundle once listed.
    /// Nor is deleting a capability, which the bundle may only have implied.
    fn is_spared(&self, snapshot: &Snapshot) -> bool {
        let takes_certainty = match self.kind {
            Kind::Rule => snapshot.records.get::<pb::Rule>(&self.key).is_some_and(|rule| rule.restricts()),
            kind => matches!(kind, Kind::Limit | Kind::Capability),
        };
        takes_certainty && self.is_inferred()
    }

    fn is_inferred(&self) -> bool {
        self.record.listing_by(&self.record.owner).is_some_and(|listing| listing.inferred)
    }

    fn disown(mut self, transaction: &mut Transaction<'_>, said: &mut Vec<String>) -> Result<()> {
        if !may_keep_record(transaction.actor, self.kind) {
            return Err(Error::denied(format!("only a key that may change the {} may disown it", self.named())));
        }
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
    let (own, others): (Vec<_>, Vec<_>) =
        find(transaction, listed, bundle).into_iter().partition(|leaver| leaver.record.owner == *bundle);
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
        said.extend(own.iter().map(|it| format!("The {} is not in this bundle, and stays in force.", it.named())));
        return Ok(going);
    }
    for leaver in own {
        if options.leavers == Leavers::Disown || leaver.is_spared(transaction.base) {
            leaver.disown(transaction, said)?;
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
            None if actor.agents.is_empty() && may_keep_record(actor, kind) => {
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
