//! Every stored thing in its stored form. Admin reads come from here, and so never from a disk.

use std::{ops::Bound, sync::Arc};

use imbl::{OrdMap, OrdSet, ordmap::DiffItem};

use crate::model::{
    names::ids::Name,
    schema::resource::{Item, Kind, Stored},
    time::Millis,
};

type Table = OrdMap<Name, Arc<[u8]>>;

#[derive(Clone, Debug, Default)]
pub struct Records {
    tables: [Table; Kind::ALL.len()],
    /// What does not last, by when it is cleared away.
    clearing: OrdSet<(Millis, Kind, Name)>,
    /// By the id of an owner. See [`Item::owners`].
    owned: OrdSet<(Name, Kind, Name)>,
}

#[expect(clippy::indexing_slicing, reason = "there is one table for each kind")]
impl Records {
    pub(crate) fn insert(&mut self, item: &Item) {
        let key = Name::from(item.key());
        self.clearing.extend(item.cleared_at().map(|time| (time, item.kind(), key.clone())));
        self.owned.extend(item.owners().map(|owner| (Name::from(owner), item.kind(), key.clone())));
        self.tables[item.kind() as usize].insert(key, item.to_bytes().into());
    }

    pub(crate) fn remove(&mut self, kind: Kind, key: &str) -> Option<Item> {
        let item = self.item(kind, key)?;
        self.tables[kind as usize].remove(key);
        if let Some(time) = item.cleared_at() {
            self.clearing.remove(&(time, kind, key.into()));
        }
        for owner in item.owners() {
            self.owned.remove(&(Name::from(owner), kind, Name::from(key)));
        }
        Some(item)
    }

    fn table(&self, kind: Kind) -> &Table {
        &self.tables[kind as usize]
    }
}

impl Records {
    pub(crate) fn bytes(&self, kind: Kind, key: &str) -> Option<&Arc<[u8]>> {
        self.table(kind).get(key)
    }

    pub fn item(&self, kind: Kind, key: &str) -> Option<Item> {
        kind.decode(self.bytes(kind, key)?).ok()
    }

    pub fn get<T: Stored>(&self, key: &str) -> Option<T> {
        T::decode(&**self.bytes(T::KIND, key)?).ok()
    }

    pub(crate) fn count(&self, kind: Kind) -> usize {
        self.table(kind).len()
    }

    pub fn keys(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.table(kind).keys().map(Name::as_str)
    }

    pub fn all<T: Stored>(&self) -> impl Iterator<Item = T> {
        self.after("")
    }

    /// In order of key.
    pub(crate) fn after<T: Stored>(&self, key: &str) -> impl Iterator<Item = T> + use<'_, T> {
        let later = self.table(T::KIND).range((Bound::Excluded(Name::from(key)), Bound::Unbounded));
        later.filter_map(|(_, bytes)| T::decode(&**bytes).ok())
    }

    /// Each record under the name that it has in a store.
    pub(crate) fn stored(&self) -> impl Iterator<Item = (String, &[u8])> {
        let table =
            |kind: &'static Kind| self.table(*kind).iter().map(|(key, bytes)| (kind.record_name(key), &**bytes));
        Kind::ALL.iter().flat_map(table)
    }

    pub(crate) fn owned_by(&self, owner: &str) -> Vec<(Kind, Name)> {
        let from = self.owned.range((Name::from(owner), Kind::Capability, Name::default())..);
        from.take_while(|(it, ..)| it == owner).map(|(_, kind, key)| (*kind, key.clone())).collect()
    }

    /// The key of each record that differs from `earlier`. What the two share is skipped unread.
    pub(crate) fn changed_since(&self, earlier: &Self) -> Vec<(Kind, Name)> {
        let mut changed = Vec::new();
        for kind in Kind::ALL.iter().copied() {
            for difference in earlier.table(kind).diff(self.table(kind)) {
                let (DiffItem::Add(key, _) | DiffItem::Remove(key, _) | DiffItem::Update { new: (key, _), .. }) =
                    difference;
                changed.push((kind, key.clone()));
            }
        }
        changed
    }

    /// What is due to be cleared away, oldest first.
    pub(crate) fn due(&self, now: Millis) -> impl Iterator<Item = (Kind, &str)> {
        self.clearing.iter().take_while(move |(time, ..)| *time <= now).map(|(_, kind, key)| (*kind, key.as_str()))
    }
}
