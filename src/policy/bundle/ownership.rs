//! The stored record of which bundle owns an entry, and of how each bundle last had it.

use foldhash::HashSet;

use super::{
    entry::KINDS,
    parts::{Digest, PartName, Parts, digest_of_absence, name_in},
};
use crate::{
    engine::Snapshot,
    model::{pb, schema::resource::Kind},
    policy::transaction::Transaction,
};

/// The owner that `serve --bundle` is. No bundle's own name starts with a bracket.
pub const START_UP: &str = "(start-up)";

/// The owner of what an API key applies with no name. By the key's name, so that its replacement owns the same.
pub fn of_key(name: &str) -> String {
    format!("(key {name})")
}

/// The record of an entry. It is empty if no bundle has listed the entry.
pub fn of_entry(snapshot: &Snapshot, kind: Kind, key: &str) -> pb::Ownership {
    let id = kind.record_name(key);
    snapshot.records.get(&id).unwrap_or(pb::Ownership { id, ..Default::default() })
}

/// The entry that the record with this id is about, if it is about one.
pub fn entry_in(id: &str) -> Option<(Kind, &str)> {
    let (kind, key) = id.split_once('/')?;
    Some((KINDS.into_iter().find(|it| it.name() == kind)?, key))
}

/// Stores a record if it has changed, or removes it if it no longer says anything.
pub fn store(transaction: &mut Transaction<'_>, record: pb::Ownership) {
    let stored = transaction.draft.records.get::<pb::Ownership>(&record.id);
    if record.listings.is_empty() && record.origin.is_none() {
        if stored.is_some() {
            transaction.remove(Kind::Ownership, &record.id);
        }
    } else if stored.as_ref() != Some(&record) {
        transaction.put(record, true);
    }
}

fn bundle_id(bundle: &str) -> String {
    format!("bundle/{bundle}")
}

pub fn origin(snapshot: &Snapshot, bundle: &str) -> Option<pb::BundleOrigin> {
    snapshot.records.get::<pb::Ownership>(&bundle_id(bundle))?.origin
}

pub fn set_origin(transaction: &mut Transaction<'_>, bundle: &str, origin: pb::BundleOrigin) {
    if self::origin(&transaction.draft, bundle).as_ref() != Some(&origin) {
        transaction.put(pb::Ownership { id: bundle_id(bundle), origin: Some(origin), ..Default::default() }, true);
    }
}

impl pb::Ownership {
    pub(super) fn listing_by(&self, bundle: &str) -> Option<&pb::Listing> {
        self.listings.iter().find(|listing| listing.bundle == bundle)
    }

    /// The bundles, other than the owner, that list the entry.
    pub fn others(&self) -> impl Iterator<Item = &str> {
        self.listings.iter().map(|it| it.bundle.as_str()).filter(|it| !it.is_empty() && *it != self.owner)
    }

    /// Whether the entry was stored before there were owners, and has had none since.
    pub(super) fn predates_owners(&self) -> bool {
        self.listing_by("").is_some_and(|listing| listing.inferred)
    }

    /// Notes how `bundle` has the entry now.
    pub(super) fn list(&mut self, bundle: &str, mut parts: Vec<Digest>) {
        parts.sort_unstable();
        parts.dedup();
        let listing = pb::Listing { bundle: bundle.into(), parts, inferred: false };
        match self.listings.iter_mut().find(|it| it.bundle == bundle) {
            Some(earlier) => *earlier = listing,
            None => self.listings.push(listing),
        }
    }

    /// Notes that `bundle` lists the entry no more.
    pub(super) fn unlist(&mut self, bundle: &str) {
        self.listings.retain(|listing| listing.bundle != bundle);
        if self.owner == bundle {
            self.owner.clear();
        }
    }

    /// Leaves the entry with no owner. How the owner had it is kept, so that the next one undoes no revocation.
    pub(super) fn disown(&mut self) {
        let owner = std::mem::take(&mut self.owner);
        self.listings.retain(|listing| !listing.bundle.is_empty());
        for listing in self.listings.iter_mut().filter(|listing| listing.bundle == owner) {
            listing.bundle.clear();
        }
    }

    /// Whether the entry's absence is a deletion that `bundle` must leave standing. It is not if the bundle has
    /// never listed the entry, and the owner has let it go.
    pub(super) fn expects_entry(&self, bundle: &str) -> bool {
        !self.owner.is_empty() || self.listing_by(bundle).or(self.listing_by("")).is_some()
    }

    /// What to compare `bundle`'s version with. A bundle that is new to the entry may be a copy of any other.
    pub(super) fn earlier(&self, bundle: &str) -> Earlier<'_> {
        Earlier(self.listing_by(bundle).map_or(&self.listings, std::slice::from_ref))
    }
}

/// An entry as a bundle had it before. Where there are several versions, what any of them had is not new.
#[derive(Clone, Copy)]
pub struct Earlier<'a>(&'a [pb::Listing]);

impl Earlier<'_> {
    pub fn is_known(self) -> bool {
        !self.0.is_empty()
    }

    pub fn had_value(self, digest: Digest) -> bool {
        self.0.iter().any(|listing| listing.parts.binary_search(&digest).is_ok())
    }

    pub fn had(self, name: &PartName) -> bool {
        self.0.iter().any(|listing| has_name(listing, name.digest()))
    }

    pub fn lacked(self, name: &PartName) -> bool {
        self.0.iter().any(|listing| !has_name(listing, name.digest()))
            || self.had_value(digest_of_absence(name.digest()))
    }

    /// Whether the whole entry was certainly as these sorted digests have it.
    pub fn was(self, digests: &[Digest]) -> bool {
        self.0.iter().any(|listing| !listing.inferred && listing.parts == digests)
    }

    /// Whether it may hold values that no bundle had.
    pub fn is_inferred(self) -> bool {
        self.0.iter().any(|listing| listing.inferred)
    }

    /// What must still be remembered after a write that took the entry from `before` to `after`, if its actor may not
    /// make Remit forget: how each part was listed, unless the write changed that part, and so answers for it.
    pub(super) fn of_untouched(self, before: &Parts, after: &Parts) -> Vec<Digest> {
        let is_touched = |name: &&PartName| before.get(name) != after.get(name);
        let touched: HashSet<_> =
            before.names().chain(after.names()).filter(is_touched).map(PartName::digest).collect();
        let values = self.0.iter().flat_map(|listing| listing.parts.iter().copied());
        // A permission that someone else added goes at the next apply anyway.
        let added_by_others = before.names().filter(|name| !name.is_permission() && self.lacked(name));
        let absences = added_by_others.map(|name| digest_of_absence(name.digest()));
        values.chain(absences).filter(|digest| !touched.contains(&name_in(*digest))).collect()
    }
}

fn has_name(listing: &pb::Listing, name: u32) -> bool {
    listing.parts.binary_search_by_key(&name, |digest| name_in(*digest)).is_ok()
}
