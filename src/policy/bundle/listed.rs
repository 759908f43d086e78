//! Putting a bundle's entries into a write, and remembering how the bundle had them.

use foldhash::HashSet;

use super::{
    drift::{Merge, Surroundings, Written},
    entry::{Entry, Keys, named},
    leavers::{may_forget, may_keep_record},
    options::{Drift, Options},
    ownership,
    parts::Layout,
};
use crate::{
    model::{ErrorKind, pb, report::Placed, schema::resource::Kind, text::quoted},
    policy::transaction::{Transaction, is_visible},
};

/// What one apply knows as it goes through a bundle's lists.
pub(crate) struct Staging<'a> {
    pub options: &'a Options,
    pub listed: &'a Keys,
    pub going: &'a Keys,
    /// What the bundle lists, and stays deleted.
    pub absent: Keys,
    /// The capabilities that someone has deleted. Each is staged, and goes again unless something needs it.
    pub deleted_capabilities: Vec<String>,
    pub drift: Vec<String>,
    pub adopted: Vec<String>,
}

/// One of a bundle's lists as staged, each entry with its place in the list.
pub(crate) struct Staged<T>(Vec<(usize, T)>);

impl<T: Entry> Staged<T> {
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, entry)| entry.key())
    }

    pub(crate) fn link(&self, transaction: &mut Transaction<'_>) {
        for (index, entry) in &self.0 {
            transaction.item(T::LIST, *index, |transaction| {
                if !transaction.draft.has(T::KIND, entry.key()) {
                    transaction
                        .report
                        .error("", "would be deleted with its MCP server; list that too, or take this out");
                }
                entry.link(transaction);
            });
        }
    }
}

impl<'a> Staging<'a> {
    pub(crate) fn new(options: &'a Options, listed: &'a Keys, going: &'a Keys) -> Self {
        let (absent, deleted_capabilities, drift, adopted) = Default::default();
        Self { options, listed, going, absent, deleted_capabilities, drift, adopted }
    }

    pub(crate) fn stage<T: Entry>(&mut self, entries: Vec<T>, transaction: &mut Transaction<'_>) -> Staged<T> {
        let layout = Layout::of::<T>();
        // First, since an entry may name a later one of the same list.
        for entry in &entries {
            self.leave_deleted(entry, &layout, transaction);
        }
        let (mut staged, mut seen) = (Vec::new(), HashSet::default());
        for (index, entry) in entries.into_iter().enumerate() {
            transaction.item(T::LIST, index, |transaction| {
                if !seen.insert(entry.key().to_owned()) && !entry.key().is_empty() {
                    let message =
                        format!("{} is in the bundle twice; merge the two, or rename one", quoted(entry.key()));
                    transaction.report.error(T::KEY_FIELD, message);
                }
                if !self.absent.has(T::KIND, entry.key()) {
                    staged.push((index, self.stage_one(entry, &layout, transaction)));
                }
            });
        }
        Staged(staged)
    }

    /// Notes an entry that someone has deleted since the bundle listed it. Only a restriction comes back by being
    /// edited: to anything else, a change of its description would undo a revocation. A restriction also comes
    /// back if it is only inferred that the bundle listed it.
    fn leave_deleted<T: Entry>(&mut self, entry: &T, layout: &Layout, transaction: &mut Transaction<'_>) {
        let (Some(bundle), Drift::Stands) = (&self.options.owner, self.options.drift) else { return };
        if transaction.base.has(T::KIND, entry.key()) {
            return;
        }
        let record = ownership::of_entry(transaction.base, T::KIND, entry.key());
        let has_lost_its_server = T::KIND == Kind::Tool && self.absent.has_tool_or_its_server(entry.key());
        if !record.expects_entry(bundle) && !has_lost_its_server {
            return;
        }
        if entry.restricts() && !record.earlier(bundle).was(&Written::tried(entry, None, layout, transaction).digests())
        {
            return;
        }
        if T::KIND == Kind::Capability {
            self.deleted_capabilities.push(entry.key().to_owned());
        } else {
            self.absent.insert(T::KIND, entry.key());
            self.drift.push(was_deleted(T::KIND, entry.key()));
        }
    }

    fn stage_one<T: Entry>(&mut self, entry: T, layout: &Layout, transaction: &mut Transaction<'_>) -> T {
        let live = transaction.base.records.get::<T>(entry.key());
        let is_hidden = live.as_ref().is_some_and(|live| !is_visible(transaction.actor, live));
        let Some(bundle) = self.options.owner.as_ref().filter(|_| entry.can_be_owned() && !is_hidden) else {
            return self.stage_as_written(entry, transaction);
        };
        let mut record = ownership::of_entry(transaction.base, T::KIND, entry.key());
        let (staged, written) = match &live {
            Some(live) => {
                let written = Written::tried(&entry, Some(live), layout, transaction);
                let merge = Existing { live, written: &written, record: &record, bundle, layout };
                (self.stage_over(entry, &merge, transaction), written)
            }
            None => {
                let staged = self.stage_as_written(entry.clone(), transaction);
                let written = Written::new(&entry, Some(&staged), layout, transaction);
                (staged, written)
            }
        };
        if may_keep_record(transaction.actor, T::KIND) {
            let mut digests = written.digests();
            if let Some(live) = live.as_ref().filter(|_| !may_forget(transaction.actor, T::KIND)) {
                let cut = |entry: &T| layout.cut(&entry.portable(&transaction.draft));
                digests.extend(record.earlier(bundle).of_untouched(&cut(live), &cut(&staged)));
            }
            let is_changed = live.as_ref() != Some(&staged);
            if record.owner != *bundle && (record.owner.is_empty() || is_changed) {
                self.adopted.extend(live.is_some().then(|| adoption(T::KIND, staged.key(), &record.owner)));
                record.unlist("");
                record.owner.clone_from(bundle);
            }
            record.list(bundle, digests);
            ownership::store(transaction, record);
        }
        staged
    }

    fn stage_as_written<T: Entry>(&self, mut entry: T, transaction: &mut Transaction<'_>) -> T {
        entry.make_portable(&transaction.draft);
        entry.forget(&self.absent);
        entry.inherit(transaction.base);
        transaction.stage(entry)
    }

    fn stage_over<T: Entry>(
        &mut self,
        mut entry: T,
        existing: &Existing<'_, T>,
        transaction: &mut Transaction<'_>,
    ) -> T {
        let Existing { live, written, record, bundle, layout } = *existing;
        if self.options.drift == Drift::IsOverwritten {
            entry.switch_on(live);
            return self.stage_as_written(entry, transaction);
        }
        let subject = || format!("The {}", named(T::KIND, live.key()));
        if let Some(state) = live.switched_off().filter(|_| entry.clone().switch_on(live)) {
            self.drift.push(format!("{} is {state}.", subject()));
        }
        let around = Surroundings { listed: self.listed, going: self.going, absent: &self.absent };
        let portable = live.portable(&transaction.draft);
        let merge = Merge { written, earlier: record.earlier(bundle), live: &portable, around: &around };
        let merged = match merge.run(layout, transaction) {
            Ok(Some(merged)) => merged,
            Ok(None) => return self.stage_as_written(entry, transaction),
            Err(fault) => {
                let message = format!("cannot be merged with what was changed outside the bundle: {fault}");
                transaction.report.error("", message);
                return live.clone();
            }
        };

        self.drift.extend(merged.drift.iter().map(|what| format!("{} {what}.", subject())));
        if !merged.undone.is_empty() {
            let parts = merged.undone.join(", ");
            transaction.report.note("", format!("replaces what was changed outside the bundle: {parts}"));
        }
        if merged.has_no_destination_left {
            let message = "has none but those that someone has since taken off the tool; list one that it still has, \
                           or give --force to restore these";
            transaction.report.refuse(ErrorKind::Precondition, "destinations", message);
        }
        match merged.entry {
            Some(merged) => transaction.stage(merged),
            None => self.stage_as_written(entry, transaction),
        }
    }
}

/// An entry that is stored already, and what is known of it.
struct Existing<'a, T> {
    live: &'a T,
    written: &'a Written<T>,
    record: &'a pb::Ownership,
    bundle: &'a str,
    layout: &'a Layout,
}

pub(crate) fn was_deleted(kind: Kind, key: &str) -> String {
    format!("The {} was deleted.", named(kind, key))
}

fn adoption(kind: Kind, key: &str, owner: &str) -> String {
    match owner {
        "" => format!("This bundle adopts the {}, which had no owner.", named(kind, key)),
        owner => format!("This bundle adopts the {} from the bundle {}.", named(kind, key), quoted(owner)),
    }
}

/// Makes `bundle` the owner of these entries as it has them, and changes none of them.
pub(crate) fn claim<T: Entry>(entries: &[T], bundle: &str, transaction: &mut Transaction<'_>) {
    let layout = Layout::of::<T>();
    for entry in entries.iter().filter(|entry| entry.can_be_owned()) {
        let live = transaction.base.records.get::<T>(entry.key());
        let written = Written::tried(entry, live.as_ref(), &layout, transaction);
        let mut record = ownership::of_entry(transaction.base, T::KIND, entry.key());
        record.unlist("");
        record.list(bundle, written.digests());
        if record.owner.is_empty() {
            record.owner = bundle.to_owned();
        }
        ownership::store(transaction, record);
    }
}
