//! Rows that expire, and that remember which of them changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use foldhash::{HashMap, HashSet};

use crate::model::{names::ids::Name, time::Millis};

/// Calls wait while a table is swept.
const SWEPT_AT_ONCE: usize = 500;

/// Rows are protobuf messages, so that later versions can add to them.
pub trait Row: prost::Message + Default {
    /// Starts the row's key in a store, so it never changes.
    const TABLE: &'static str;

    fn expires(&self) -> Millis;

    /// What it counts for, against a bound on the whole table.
    fn weight(&self) -> usize {
        0
    }

    /// The groups in which it is counted.
    fn groups(&self, _key: &str) -> [Option<Name>; 2] {
        [None, None]
    }
}

#[derive(Debug)]
pub struct Table<R> {
    rows: BTreeMap<Name, R>,
    expiring: BTreeSet<(Millis, Name)>,
    changed: HashSet<Name>,
    /// See [`Row::groups`].
    groups: HashMap<Name, usize>,
    weight: usize,
    /// Goes up with every change.
    version: u64,
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self {
            rows: BTreeMap::new(),
            expiring: BTreeSet::new(),
            changed: HashSet::default(),
            groups: HashMap::default(),
            weight: 0,
            version: 0,
        }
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
        for group in row.groups(&key).into_iter().flatten() {
            *self.groups.entry(group).or_default() += 1;
        }
        self.weight += row.weight();
        self.version += 1;
        self.rows.insert(key, row);
    }

    pub(crate) fn take(&mut self, key: &str) -> Option<R> {
        let (key, row) = self.rows.remove_entry(key)?;
        self.expiring.remove(&(row.expires(), key.clone()));
        for group in row.groups(&key).into_iter().flatten() {
            match self.groups.get_mut(&group) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.groups.remove(&group)),
            }
        }
        self.weight -= row.weight();
        self.version += 1;
        self.changed.insert(key);
        Some(row)
    }

    pub(crate) fn edit(&mut self, key: &str, edit: impl FnOnce(&mut R)) {
        if let Some(mut row) = self.take(key) {
            edit(&mut row);
            self.put(key.into(), row);
        }
    }

    /// The rows whose keys start with `prefix`, in order, from the key `first` on.
    pub(crate) fn from<'a, 'p>(
        &'a self,
        prefix: &'p str,
        first: &str,
    ) -> impl Iterator<Item = (&'a str, &'a R)> + use<'a, 'p, R> {
        let rows = self.rows.range::<str, _>((Bound::Included(first.max(prefix)), Bound::Unbounded));
        rows.map(|(key, row)| (key.as_str(), row)).take_while(move |(key, _)| key.starts_with(prefix))
    }

    pub(crate) fn count_in(&self, group: &str) -> usize {
        self.groups.get(group).copied().unwrap_or(0)
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    /// Removes some expired rows, but for those that `renew` gives more time. Says whether more are due.
    pub(crate) fn sweep(&mut self, now: Millis, renew: impl Fn(&str, &mut R)) -> bool {
        let due = self.expiring.iter().take_while(|(time, _)| *time <= now).take(SWEPT_AT_ONCE);
        let due: Vec<_> = due.map(|(_, key)| key.clone()).collect();
        for key in &due {
            let renewed = self.take(key).map(|mut row| {
                renew(key, &mut row);
                row
            });
            renewed.filter(|row| row.expires() > now).into_iter().for_each(|row| self.put(key.clone(), row));
        }
        due.len() == SWEPT_AT_ONCE
    }
}

/// Takes a key, and its row unless that was deleted.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&str, Option<Vec<u8>>);

/// A table as the ledger sees it: keys and bytes.
pub(crate) trait Stored {
    fn name(&self) -> &'static str;
    /// Takes in a change that is already stored. `None` if the bytes are no row.
    fn load(&mut self, key: &str, bytes: Option<&[u8]>) -> Option<()>;
    fn has_changes(&self) -> bool;
    fn take_changes(&mut self, visit: Visit<'_>);
    fn each(&self, visit: Visit<'_>);
}

impl<R: Row> Stored for Table<R> {
    fn name(&self) -> &'static str {
        R::TABLE
    }

    fn load(&mut self, key: &str, bytes: Option<&[u8]>) -> Option<()> {
        match bytes {
            Some(bytes) => self.put(key.into(), R::decode(bytes).ok()?),
            None => drop(self.take(key)),
        }
        self.changed.remove(key);
        Some(())
    }

    fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    fn take_changes(&mut self, visit: Visit<'_>) {
        std::mem::take(&mut self.changed).iter().for_each(|key| visit(key, self.rows.get(key).map(R::encode_to_vec)));
    }

    fn each(&self, visit: Visit<'_>) {
        self.rows.iter().for_each(|(key, row)| visit(key, Some(row.encode_to_vec())));
    }
}
