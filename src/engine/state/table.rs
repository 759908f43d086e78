//! Rows that expire, and that remember which of them changed.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use crate::model::{ids::Name, time::Millis};

pub trait Row: Sized {
    /// Starts the row's key in a store, so it never changes.
    const TABLE: &'static str;

    fn encode(&self) -> Vec<u8>;
    fn decode(bytes: &[u8]) -> Option<Self>;
    fn expires(&self) -> Millis;
}

#[derive(Debug)]
pub struct Table<R> {
    rows: BTreeMap<Name, R>,
    expiring: BTreeSet<(Millis, Name)>,
    changed: HashSet<Name>,
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), expiring: BTreeSet::new(), changed: HashSet::default() }
    }
}

impl<R: Row> Table<R> {
    /// A row that has expired may still be here.
    pub fn get(&self, key: &str) -> Option<&R> {
        self.rows.get(key)
    }

    pub fn put(&mut self, key: Name, row: R) {
        self.take(&key);
        self.expiring.insert((row.expires(), key.clone()));
        self.changed.insert(key.clone());
        self.rows.insert(key, row);
    }

    pub fn take(&mut self, key: &str) -> Option<R> {
        let (key, row) = self.rows.remove_entry(key)?;
        self.expiring.remove(&(row.expires(), key.clone()));
        self.changed.insert(key);
        Some(row)
    }
}

/// Takes a key, and its row unless that was deleted.
pub type Visit<'a> = &'a mut dyn FnMut(&str, Option<Vec<u8>>);

/// A table as the ledger sees it: keys and bytes.
pub trait Stored {
    fn name(&self) -> &'static str;
    /// Takes in a change that is already stored. `None` if the bytes are no row.
    fn load(&mut self, key: &str, bytes: Option<&[u8]>) -> Option<()>;
    fn has_changes(&self) -> bool;
    fn take_changes(&mut self, visit: Visit<'_>);
    fn each(&self, visit: Visit<'_>);
    fn next_expiry(&self) -> Millis;
    /// Removes up to `limit` rows that have expired.
    fn sweep(&mut self, now: Millis, limit: usize);
}

impl<R: Row> Stored for Table<R> {
    fn name(&self) -> &'static str {
        R::TABLE
    }

    fn load(&mut self, key: &str, bytes: Option<&[u8]>) -> Option<()> {
        match bytes {
            Some(bytes) => self.put(key.into(), R::decode(bytes)?),
            None => drop(self.take(key)),
        }
        self.changed.remove(key);
        Some(())
    }

    fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    fn take_changes(&mut self, visit: Visit<'_>) {
        std::mem::take(&mut self.changed).iter().for_each(|key| visit(key, self.rows.get(key).map(R::encode)));
    }

    fn each(&self, visit: Visit<'_>) {
        self.rows.iter().for_each(|(key, row)| visit(key, Some(row.encode())));
    }

    fn next_expiry(&self) -> Millis {
        self.expiring.first().map_or(Millis::NEVER, |(time, _)| *time)
    }

    fn sweep(&mut self, now: Millis, limit: usize) {
        let due = self.expiring.iter().take_while(|(time, _)| *time <= now).take(limit).map(|(_, key)| key.clone());
        for key in due.collect::<Vec<_>>() {
            self.take(&key);
        }
    }
}
