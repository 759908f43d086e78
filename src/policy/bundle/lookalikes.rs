//! Bundles that may be mistaken for each other: two that share a name, and one that goes by two.

use std::{collections::BTreeMap, path::Path};

use super::{
    entry::{Keys, named},
    options::Options,
    ownership::{self, START_UP, entry_in},
};
use crate::{
    engine::Snapshot,
    model::{pb, schema::resource::Kind, text::quoted},
    policy::transaction::Transaction,
};

const NAMED_IN_WARNING: usize = 20;

/// How much of what one bundle owns is listed. Capabilities are not counted, since unrelated bundles often share them.
#[derive(Default)]
struct Overlap {
    listed: usize,
    unlisted: Vec<(Kind, String)>,
}

/// By owner. The empty name stands for the entries from before there were owners.
pub(crate) struct Overlaps(BTreeMap<String, Overlap>);

impl Overlaps {
    pub(crate) fn of(snapshot: &Snapshot, listed: &Keys) -> Self {
        let mut overlaps = BTreeMap::<String, Overlap>::new();
        for record in snapshot.records.all::<pb::Ownership>() {
            let Some((kind, key)) = entry_in(&record.id) else { continue };
            let is_tracked = !record.owner.is_empty() || record.predates_owners();
            if !is_tracked || kind == Kind::Capability {
                continue;
            }
            let overlap = overlaps.entry(record.owner.clone()).or_default();
            if listed.has(kind, key) {
                overlap.listed += 1;
            } else if snapshot.has(kind, key) {
                overlap.unlisted.push((kind, key.to_owned()));
            }
        }
        Self(overlaps)
    }

    /// Why this seems not to be the bundle that went by its name before, if so. One file of a folder, or another
    /// team's folder of the same name, would otherwise seem to have dropped all the rest.
    pub(crate) fn why_another_bundle(&self, snapshot: &Snapshot, options: &Options) -> Option<String> {
        let (bundle, source) = (options.owner.as_ref()?, options.source.as_ref()?);
        let before = ownership::origin(snapshot, bundle)?.path;
        if before == source.path {
            return None;
        }
        let name = quoted(bundle);
        if Path::new(&source.path).starts_with(&before) {
            return Some(format!(
                "this is only a part of the bundle {name}, and lacks what follows; apply the folder {before}"
            ));
        }
        let own = self.0.get(bundle)?;
        (source.gave_the_name && own.unlisted.len() > own.listed).then(|| {
            format!(
                "the bundle {name} came from {before}, and this lacks most of it. If this is another bundle, give it a \
                 top-level name of its own; if it is the same, give it `name: {name}`"
            )
        })
    }

    /// A renamed file, or the start-up bundle's file given to `remit apply`, owns nothing, so nothing can leave it.
    /// This names what its author may believe to be gone.
    pub(crate) fn warn_of_what_stays(&self, bundle: &str, transaction: &mut Transaction<'_>) {
        for (owner, Overlap { listed, unlisted }) in self.0.iter().filter(|(owner, _)| *owner != bundle) {
            let is_much_alike = *listed >= unlisted.len();
            let why = match owner.as_str() {
                "" if *listed > 0 => "has had no owner since the upgrade; delete any that was this bundle's".to_owned(),
                START_UP if is_much_alike => {
                    "is the start-up bundle's, most of which this lists; to delete it, restart with this bundle"
                        .to_owned()
                }
                owner if is_much_alike => {
                    let name = quoted(owner);
                    format!(
                        "belongs to the bundle {name}, most of which this lists; if this is that bundle, name it so"
                    )
                }
                _ => continue,
            };
            let is_visible = |(kind, key): &&(Kind, String)| {
                transaction.base.records.item(*kind, key).is_some_and(|entry| transaction.actor.may_see(&entry))
            };
            let mut names: Vec<_> = unlisted
                .iter()
                .filter(is_visible)
                .take(NAMED_IN_WARNING + 1)
                .map(|(kind, key)| named(*kind, key))
                .collect();
            let more = if names.len() > NAMED_IN_WARNING { ", and more" } else { "" };
            names.truncate(NAMED_IN_WARNING);
            if !names.is_empty() {
                let names = names.join(", the ");
                transaction
                    .report
                    .note("", format!("not listed, and still in force, are the {names}{more}. Each {why}"));
            }
        }
    }
}

/// Remembers where the bundle came from, in a write that changes something anyway.
pub(crate) fn note_source(transaction: &mut Transaction<'_>, options: &Options) {
    let (Some(bundle), Some(source)) = (&options.owner, &options.source) else { return };
    let before = ownership::origin(transaction.base, bundle);
    let is_within = before.is_some_and(|before| Path::new(&source.path).starts_with(before.path));
    if !is_within && transaction.changes().iter().any(|change| change.before != change.after) {
        ownership::set_origin(
            transaction,
            bundle,
            pb::BundleOrigin { path: source.path.clone(), ..Default::default() },
        );
    }
}
