//! Making a sound store from what can be read of a damaged one, which is kept as it is.

use std::{
    collections::BTreeMap,
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use super::{
    SledStore,
    database::{DATA_FILE, Database, Summary},
    folder::{EVENTS_AT_ONCE, Folder},
    trial::TrialCopy,
};
use crate::{
    model::{Error, Result},
    storage::{
        files,
        layout::witness_of,
        store::{Commit, Head, Record, Store, fault::Fault, witness::Witness},
    },
};

/// What could be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    /// Every record as it was at this revision.
    Revision(u64),
    /// Records up to this revision, of which some may be missing or out of date.
    PartOf(u64),
    Nothing,
}

/// A new store beside a damaged one. Dropping this removes it, unless it has been installed.
pub struct Salvage {
    folder: Folder,
    pub kept: Kept,
    /// The last revision that was acknowledged, unless the witness is lost too.
    pub acknowledged: Option<u64>,
}

impl Salvage {
    /// Of the records in `dir`, keeps those that `is_usable` passes.
    pub fn of(dir: &Path, is_usable: fn(&Record) -> bool) -> Result<Self> {
        let folder = Folder::lock(dir)?;
        let witness = Witness::open(&witness_of(dir)).ok().flatten();
        let acknowledged = witness.map(|witness| witness.progress().head.revision);
        let mut salvage = Self { folder, kept: Kept::Nothing, acknowledged };
        salvage.kept = salvage.rebuild(is_usable).map_err(|fault| fault.explain("salvage", dir))?;
        Ok(salvage)
    }

    /// The new store, so that it can be written before it is installed.
    pub fn open(&self) -> Result<SledStore> {
        SledStore::open(&self.new_store())
    }

    /// Puts the new store in the old one's place, and returns the folder that now holds the old one.
    pub fn install(self) -> Result<PathBuf> {
        let (dir, new) = (self.folder.dir(), self.new_store());
        let aside = dir.with_extension(format!("damaged-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ")));
        files::create_private_dir(&aside)?;
        let swap = || -> Result<(), Fault> {
            // A witness is there throughout, so a crash in between leaves a store that is refused, and not a new one.
            if witness_of(dir).try_exists()? {
                fs::copy(witness_of(dir), aside.join("witness.store"))?;
            }
            fs::rename(witness_of(&new), witness_of(dir))?;
            if dir.try_exists()? {
                fs::rename(dir, aside.join("store"))?;
            }
            fs::rename(&new, dir)?;
            files::sync_dir(&aside)?;
            Ok(files::sync_dir(files::parent(dir))?)
        };
        swap().map_err(|fault| fault.explain("replace", dir))?;
        Ok(aside)
    }

    fn staging(&self) -> PathBuf {
        self.folder.dir().with_extension("salvage")
    }

    fn new_store(&self) -> PathBuf {
        self.staging().join("store")
    }

    fn rebuild(&self, is_usable: fn(&Record) -> bool) -> Result<Kept, Fault> {
        let dir = self.folder.dir();
        // With no snapshot, sled reads its whole log again and skips what is damaged.
        let attempts: [fn(&str) -> bool; 2] = [|_| true, |name| name != "conf" && !name.starts_with("snap.")];
        if dir.join(DATA_FILE).try_exists()? {
            for wanted in attempts {
                files::remove_dir_if_there(&self.staging())?;
                let (new, dir) = (self.open()?, dir.to_owned());
                match TrialCopy::of(&dir, wanted)?.run(move |copy| copy_over(copy, &dir, &new, is_usable)) {
                    Err(Fault::Damaged(_)) => {}
                    result => return result,
                }
            }
        }
        files::remove_dir_if_there(&self.staging())?;
        self.open()?;
        Ok(Kept::Nothing)
    }
}

impl Drop for Salvage {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.staging());
    }
}

/// Fills `new` from `copy`, which is of the store in `dir`.
fn copy_over(copy: &Path, dir: &Path, new: &SledStore, is_usable: fn(&Record) -> bool) -> Result<Kept, Fault> {
    let database = Database::open(copy)?;
    let (summary, mut records) = (database.summary(dir)?, database.records()?);
    let head = summary.head();
    let mut known = Head::default();
    let mut write = |commit: Commit| -> Result<(), Error> {
        let before = std::mem::replace(&mut known, commit.head);
        let mut commit = Some(commit);
        new.write(before, &mut |_| Ok(commit.take()))
    };
    for first in (1..=head.events).step_by(EVENTS_AT_ONCE as usize) {
        let last = head.events.min(first + EVENTS_AT_ONCE - 1);
        let events = readable_events(&database, first..=last);
        write(Commit { head: Head { events: last, ..Head::default() }, records: Vec::new(), events })?;
    }
    let is_whole = matches!(summary, Summary::Format2 { digest, .. } if digest == records.digest);
    records.list.retain(is_usable);
    write(Commit { head, records: records.list, events: Vec::new() })?;
    Ok(match head.revision {
        0 => Kept::Nothing,
        revision if is_whole => Kept::Revision(revision),
        revision => Kept::PartOf(revision),
    })
}

/// An event that is lost keeps its place, empty, so that a check of the chain names it.
fn readable_events(database: &Database, numbers: RangeInclusive<u64>) -> Vec<Vec<u8>> {
    let one_by_one = |_| numbers.clone().flat_map(|it| database.events(it..=it).unwrap_or_default()).collect();
    let mut found: BTreeMap<_, _> = database.events(numbers.clone()).unwrap_or_else(one_by_one).into_iter().collect();
    numbers.map(|number| found.remove(&number).unwrap_or_default()).collect()
}
