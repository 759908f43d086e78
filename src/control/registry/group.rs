//! Writes that are committed together.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use super::Written;
use crate::{
    clock::now,
    control::{Caller, audit::chain},
    engine::Snapshot,
    model::{Error, Result},
    policy::transaction::{Outcome, Transaction},
    storage::store::{Commit, Head},
};

/// Clearing shares the queue with writes, so it does a little at a time.
const MAX_CLEARED: usize = 5000;

/// The writes of one commit, so far.
pub(crate) struct Group {
    snapshot: Snapshot,
    head: Head,
    records: BTreeMap<String, Option<Vec<u8>>>,
    events: Vec<Vec<u8>>,
}

impl Group {
    pub(crate) fn on(snapshot: Snapshot, head: Head) -> Self {
        Self { snapshot, head, records: BTreeMap::new(), events: Vec::new() }
    }

    /// What to store, and the snapshot that goes with it, unless nothing changed.
    pub(crate) fn finish(self) -> Option<(Commit, Snapshot)> {
        let Self { snapshot, head, records, events } = self;
        if records.is_empty() && events.is_empty() {
            return None;
        }
        let commit = Commit { head: head.at(snapshot.revision), records: records.into_iter().collect(), events };
        Some((commit, snapshot))
    }

    /// A write that fails leaves the group as it was.
    pub(crate) fn run<T>(
        &mut self,
        caller: &Caller,
        operation: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<Written<T>> {
        let time = now();
        let actor = caller.current(&self.snapshot, time)?.clone();
        // A bug in one operation must not take the only writer with it. It worked on a copy.
        let ran = catch_unwind(AssertUnwindSafe(|| Transaction::run(&self.snapshot, &actor, time, operation)));
        let bug = |_| Error::unavailable("the write failed through a bug in Remit, and changed nothing");
        let (value, Outcome { snapshot, changes, events, warnings, notes }) = ran.map_err(bug)??;
        if !(changes.is_empty() && events.is_empty()) {
            self.head.revision = snapshot.revision;
            for change in changes {
                let bytes = snapshot.records.bytes(change.kind, &change.key).map(|bytes| bytes.to_vec());
                self.records.insert(change.kind.record_name(&change.key), bytes);
                if let Some(event) = chain::describe(change) {
                    self.events.push(chain::seal(event, &actor, time, &mut self.head));
                }
            }
            for event in events {
                self.events.push(chain::seal(event, &actor, time, &mut self.head));
            }
            self.snapshot = snapshot;
        }
        Ok(Written { value, revision: self.head.revision, warnings: [warnings, notes].concat() })
    }
}

pub(crate) fn clear_expired(transaction: &mut Transaction<'_>) -> Result<()> {
    for (kind, key) in transaction.base.records.due(transaction.now).take(MAX_CLEARED) {
        transaction.remove(kind, key);
    }
    Ok(())
}
