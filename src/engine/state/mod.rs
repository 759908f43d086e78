//! What Remit remembers across calls. This is plain data: the ledger makes it durable.

pub mod approvals;
pub(crate) mod budget;
pub(crate) mod marks;
pub(crate) mod table;
pub(crate) mod usage;

use std::time::Duration;

use self::table::{Row, Stored, Table, Visit};
use super::Snapshot;
use crate::model::{names::ids::Name, text::quoted, time::Millis};

/// A key in a store, and its value unless it was deleted. Keys are short and hold no NUL.
pub type Record = (String, Option<Vec<u8>>);

/// A clock that was further ahead than this is taken to have been wrong then, rather than now.
const LARGEST_STEP_BACK: Duration = Duration::from_hours(26);

/// A challenge that has earned its passport, kept until it would have expired anyway.
#[derive(prost::Message)]
pub struct Spent {
    #[prost(int64, tag = "1")]
    pub expires: i64,
}

impl Row for Spent {
    const TABLE: &'static str = "challenge";

    fn expires(&self) -> Millis {
        Millis(self.expires)
    }
}

/// Budgets, marks and approvals: what earlier calls have left. Call [`State::sweep`] now and then.
#[derive(Default)]
pub struct State {
    #[doc(hidden)]
    pub challenges: Table<Spent>,
    /// By `<limit id>/<digest of its per values>`.
    pub(crate) usage: Table<usage::Usage>,
    /// By `<agent id>/<mark>/<session id>`.
    pub(crate) marks: Table<marks::Mark>,
    /// By id.
    pub(crate) approvals: Table<approvals::Approval>,
    /// By `<agent id>/<digest of the call>`.
    pub(crate) bindings: Table<approvals::Binding>,
    /// By approval id.
    pub(crate) announcements: Table<approvals::Announcement>,
    /// The latest time of any charge, so that one made while the clock is set back does not expire early.
    latest: Millis,
}

/// What one answer changes. It is worked out first and applied whole, so a call is charged to all its limits or none.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    pub(crate) charges: Vec<usage::Entry>,
    pub(crate) marks: Vec<(Name, marks::Mark)>,
    pub(crate) approval: Option<approvals::Step>,
}

impl Effects {
    pub(crate) fn is_empty(&self) -> bool {
        self.charges.is_empty() && self.marks.is_empty() && self.approval.is_none()
    }
}

impl State {
    pub(crate) fn apply(&mut self, effects: Effects, now: Millis) {
        self.latest = if self.latest > now + LARGEST_STEP_BACK { now } else { self.latest.max(now) };
        let Effects { charges, marks, approval } = effects;
        for entry in charges {
            entry.add_to(&mut self.usage, now, self.latest);
        }
        for (key, mark) in marks {
            self.marks.put(key, mark);
        }
        if let Some(step) = approval {
            step.apply(self);
        }
    }

    /// Forgets some of what has expired, and says whether there is more. The snapshot is asked, since a window
    /// may have been lengthened or a session extended.
    pub fn sweep(&mut self, snapshot: &Snapshot, now: Millis) -> bool {
        self.challenges.sweep(now, |_, _| {})
            | self.usage.sweep(now, |key, usage| usage.renew(key, snapshot))
            | self.marks.sweep(now, |key, mark| mark.renew(key, snapshot, now))
            | self.approvals.sweep(now, |_, _| {})
            | self.bindings.sweep(now, |_, _| {})
            | self.announcements.sweep(now, |_, _| {})
    }

    fn tables(&mut self) -> [&mut dyn Stored; 6] {
        [
            &mut self.challenges,
            &mut self.usage,
            &mut self.marks,
            &mut self.approvals,
            &mut self.bindings,
            &mut self.announcements,
        ]
    }

    /// Takes in changes that are already stored.
    #[doc(hidden)]
    pub fn load(&mut self, records: Vec<Record>) -> Result<(), String> {
        records.iter().try_for_each(|(name, bytes)| {
            let loaded = name.split_once('/').and_then(|(table, key)| {
                self.tables().into_iter().find(|it| it.name() == table)?.load(key, bytes.as_deref())?;
                self.latest = self.usage.get(key).map_or(self.latest, |usage| usage.last_charge().max(self.latest));
                Some(())
            });
            loaded.ok_or_else(|| format!("the entry {} is damaged", quoted(name)))
        })
    }

    pub(crate) fn has_changes(&mut self) -> bool {
        self.tables().iter().any(|table| table.has_changes())
    }

    /// What has changed since this was last called.
    pub(crate) fn take_changes(&mut self) -> Vec<Record> {
        self.collect(|table, visit| table.take_changes(visit))
    }

    #[doc(hidden)]
    pub fn records(&mut self) -> Vec<Record> {
        self.collect(|table, visit| table.each(visit))
    }

    fn collect(&mut self, read: fn(&mut dyn Stored, Visit<'_>)) -> Vec<Record> {
        let mut records = Vec::new();
        for table in self.tables() {
            let name = table.name();
            read(table, &mut |key, bytes| records.push((format!("{name}/{key}"), bytes)));
        }
        records
    }
}
