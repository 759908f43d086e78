//! One write in progress: a private copy of the snapshot, and a list of what changed in it.

use foldhash::HashMap;

pub(crate) use super::change::Change;
use super::{api::Api, lint, scopes, warnings, widening};
use crate::{
    engine::{Snapshot, registry::compiled::api_key::ApiKey},
    model::{
        Error, ErrorKind, Problem, Report, Result,
        names::scope::Scope,
        pb,
        report::Placed,
        schema::resource::{Item, Kind, Stored},
        text::quoted,
        time::Millis,
    },
};

/// What is particular to one kind of stored thing. Each kind's is in `kinds`.
pub trait Managed: Stored + Api {
    /// A caller needs one of these even to try a write, since one that changes nothing still gets a reply.
    const WRITERS: &'static [Scope];

    /// Fills in what Remit sets or keeps, and brings the rest to one spelling.
    fn prepare(&mut self, existing: Option<&Self>, transaction: &mut Transaction<'_>);

    /// In a bundle: keeps what would widen or lock out if a file that does not mention it took it away.
    fn inherit(&mut self, _snapshot: &Snapshot) {}

    /// Checks what it refers to, and warns of what looks wrong.
    fn link(&self, _transaction: &mut Transaction<'_>) {}

    /// Before it is deleted: refuses, or removes what refers to it.
    fn unlink(&self, _transaction: &mut Transaction<'_>) {}
}

pub struct Transaction<'a> {
    pub base: &'a Snapshot,
    pub draft: Snapshot,
    pub actor: &'a ApiKey,
    pub now: Millis,
    /// A fault recorded here fails the write, so an operation can go on and find the others.
    pub report: Report,
    /// Audit events for what this write does outside the registry.
    pub events: Vec<pb::AuditEvent>,
    /// What lint has gathered from the draft.
    pub lint: lint::Memo,
    changes: Vec<Change>,
    /// Where each changed thing is in `changes`.
    positions: HashMap<(Kind, String), usize>,
    /// Whether the `widenings` of `changes` are up to date.
    is_examined: bool,
}

/// What compiling a bundle comes to, or any other valid write that has not been committed.
pub struct Outcome {
    /// The policy after it.
    pub snapshot: Snapshot,
    #[doc(hidden)]
    pub changes: Vec<Change>,
    pub(crate) events: Vec<pb::AuditEvent>,
    /// What was accepted, but looks wrong.
    pub warnings: Vec<Problem>,
    /// What was done beside what was asked, such as adding a capability to the catalog.
    pub notes: Vec<Problem>,
}

impl Placed for Transaction<'_> {
    fn report(&mut self) -> &mut Report {
        &mut self.report
    }
}

impl lint::Write for Transaction<'_> {
    fn parts(&mut self) -> lint::Parts<'_> {
        lint::Parts {
            base: self.base,
            draft: &self.draft,
            actor: self.actor,
            memo: &self.lint,
            report: &mut self.report,
        }
    }
}

impl<'a> Transaction<'a> {
    /// Runs `operation` as `actor`, works out what it widens, and refuses it unless `actor` may make every change.
    pub fn run<T>(
        base: &'a Snapshot,
        actor: &'a ApiKey,
        now: Millis,
        operation: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<(T, Outcome)> {
        let mut transaction = Self::begin(base, actor, now);
        let value = operation(&mut transaction)?;
        transaction.examine();
        let mut outcome = transaction.finish()?;
        scopes::check(actor, base, &outcome.changes)?;
        for change in &mut outcome.changes {
            change.flag_widenings();
        }
        Ok((value, outcome))
    }

    /// Runs `operation` for a snapshot that is never committed, as when a bundle is compiled or tested. Nobody is
    /// asking and nobody is told, so no scope is checked, and the changes do not say what they widen.
    pub fn simulate<T>(
        base: &Snapshot,
        now: Millis,
        operation: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<(T, Outcome)> {
        let system = ApiKey::system();
        let mut transaction = Transaction::begin(base, &system, now);
        let value = operation(&mut transaction)?;
        Ok((value, transaction.finish()?))
    }

    fn begin(base: &'a Snapshot, actor: &'a ApiKey, now: Millis) -> Self {
        let mut draft = base.clone();
        draft.revision += 1;
        Self {
            base,
            draft,
            actor,
            now,
            report: Report::default(),
            events: Vec::new(),
            lint: Default::default(),
            changes: Vec::new(),
            positions: HashMap::default(),
            is_examined: false,
        }
    }

    fn finish(self) -> Result<Outcome> {
        let Self { draft, report, events, mut changes, .. } = self;
        report.result()?;
        changes.retain(|change| change.before != change.after);
        Ok(Outcome { snapshot: draft, changes, events, warnings: report.warnings, notes: report.notes })
    }

    /// Each way in which the changes so far widen access, for a reply or a log.
    pub fn widens(&mut self) -> Vec<String> {
        self.examine();
        widening::for_reply(&self.changes)
    }

    fn examine(&mut self) {
        // A write with a fault is never committed, and its draft may not hold together.
        if !self.is_examined && self.report.error_count() == 0 {
            widening::examine(self.base, &self.draft, self.now, &mut self.changes);
            self.is_examined = true;
        }
    }

    /// "; did you mean ...?", or nothing.
    pub fn hint(&self, kind: Kind, word: &str) -> String {
        warnings::hint_in(&self.draft, kind, word, &self.report)
    }

    /// Adds a flag to the audit event of each change so far.
    pub fn flag_changes(&mut self, flag: &str) {
        for change in &mut self.changes {
            change.flags.push(flag.into());
        }
    }

    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The thing that the request field `place` names.
    pub fn find<T: Stored>(&self, place: &str, key_or_id: &str) -> Result<T> {
        find(&self.draft, self.actor, place, key_or_id)
    }

    /// Creates or replaces one thing, checks what it refers to, and returns it as stored.
    pub fn save<T: Managed>(&mut self, item: T) -> T {
        let item = self.stage(item);
        item.link(self);
        item
    }

    /// [`Self::save`] without [`Managed::link`], which the caller runs once all its things are in.
    pub fn stage<T: Managed>(&mut self, mut item: T) -> T {
        let existing = self.draft.records.get::<T>(item.key());
        item.prepare(existing.as_ref(), self);
        item.set_version(existing.as_ref().map_or(0, T::version));
        if existing.as_ref() != Some(&item) {
            item = self.put(item, false);
        }
        item
    }

    /// Stores a thing as it is.
    pub fn put<T: Stored>(&mut self, mut item: T, implied: bool) -> T {
        item.set_version(self.draft.revision);
        let stored: Item = item.clone().into();
        self.draft.put(&stored, &mut self.report);
        self.record(T::KIND, item.key(), Some(stored), implied);
        item
    }

    /// Deletes a thing with whatever must go with it, unless something still needs it.
    pub fn delete<T: Managed>(&mut self, item: &T) {
        item.unlink(self);
        self.remove(T::KIND, item.key());
        // Only ids that Remit made are sure to name nothing of another kind.
        let can_own = matches!(T::KIND, Kind::Agent | Kind::Delegation);
        let mut orphans = if can_own { self.draft.records.owned_by(item.id()) } else { Vec::new() };
        while let Some((kind, key)) = orphans.pop() {
            self.draft.remove(kind, &key);
            self.record(kind, &key, None, true);
            orphans.extend(self.draft.records.owned_by(&key));
        }
    }

    pub fn remove(&mut self, kind: Kind, key: &str) {
        self.draft.remove(kind, key);
        self.record(kind, key, None, false);
    }

    fn record(&mut self, kind: Kind, key: &str, after: Option<Item>, implied: bool) {
        // A receipt is stored after the reply that it holds has been made, and bears on nothing.
        if kind != Kind::Receipt {
            self.is_examined = false;
        }
        let position = *self.positions.entry((kind, key.to_owned())).or_insert(self.changes.len());
        if let Some(change) = self.changes.get_mut(position) {
            change.after = after;
            change.implied &= implied;
            return;
        }
        let before = self.base.records.item(kind, key);
        let (key, flags, widenings) = (key.to_owned(), Vec::new(), Vec::new());
        self.changes.push(Change { kind, key, before, after, implied, flags, widenings });
    }
}

/// The thing that the request field `place` names, if `actor` may know of it.
pub(crate) fn find<T: Stored>(snapshot: &Snapshot, actor: &ApiKey, place: &str, key_or_id: &str) -> Result<T> {
    if key_or_id.is_empty() {
        return Err(Error::invalid(place, "is required"));
    }
    snapshot.get::<T>(key_or_id).filter(|item| is_visible(actor, item)).ok_or_else(|| {
        let may_list = actor.agents.is_empty() && actor.scopes.has(Scope::AdminRead);
        let hint =
            if may_list { warnings::hint_in(snapshot, T::KIND, key_or_id, &Report::default()) } else { String::new() };
        Error::new(ErrorKind::NotFound, place, format!("there is no {} {}{hint}", T::KIND.name(), quoted(key_or_id)))
    })
}

/// [`ApiKey::may_see`], with no copy made for a key that sees everything.
pub(crate) fn is_visible<T: Stored>(actor: &ApiKey, item: &T) -> bool {
    actor.agents.is_empty() || actor.may_see(&item.clone().into())
}

pub(crate) fn check_version(place: &str, expected: Option<u64>, actual: u64) -> Result<()> {
    match expected {
        Some(expected) if expected != actual => Err(Error::new(
            ErrorKind::Conflict,
            place,
            format!("expected {expected}, but it is {actual}; read it again, and retry"),
        )),
        _ => Ok(()),
    }
}
