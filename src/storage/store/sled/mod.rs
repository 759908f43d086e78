//! The embedded store, and the safeguards that sled 0.34 needs to be durable.
//!
//! sled takes damage for the end of its log, opens at an earlier state and erases the rest. So [`folder`] looks at the
//! files before sled may: [`log_scan`] reads the log as far as the [witness](super::witness) says that it went, and
//! any doubt is settled by a [`trial`] on a copy. Only then is the [`database`] opened. After a failed write the same
//! steps open it again. [`salvage`] makes a new store from what is left of a damaged one.

mod database;
mod folder;
mod log_scan;
mod salvage;
mod trial;

use std::{ops::RangeInclusive, path::Path};

use parking_lot::{Mutex, RwLock};

pub(crate) use self::folder::IfMissing;
pub use self::salvage::{Kept, Salvage};
use self::{
    database::Database,
    folder::{Findings, Folder},
};
use super::{Build, Commit, Delta, Head, Record, Store, fault::Fault, witness::Witness};
use crate::model::{Error, Result};

/// Enough for a revocation.
const ROOM_TO_WRITE: usize = 64 << 10;
/// sled fills a segment of its log and writes a snapshot as it opens.
const ROOM_TO_OPEN: usize = 1 << 20;

pub struct SledStore {
    /// `None` between closing a database that failed and opening it again.
    database: RwLock<Option<Database>>,
    writing: Mutex<Writing>,
    folder: Folder,
}

/// What only one writer at a time may use.
struct Writing {
    witness: Witness,
    condition: Condition,
    /// The records that were read to check them on opening, kept so that the first load need not read them again.
    just_read: Option<Vec<Record>>,
}

enum Condition {
    Sound,
    /// sled now serves what it never committed, and takes no writes until it is opened again.
    WriteFailed,
    /// Found on opening it again.
    Damaged(Error),
}

/// A store whose files have passed inspection, and have not been changed yet.
pub struct Inspected {
    folder: Folder,
    findings: Findings,
}

impl Inspected {
    pub fn open(self) -> Result<SledStore> {
        let Self { folder, findings } = self;
        let opened = folder.open(findings).map_err(|fault| fault.explain("open", folder.dir()))?;
        let writing = Writing { witness: opened.witness, condition: Condition::Sound, just_read: Some(opened.records) };
        Ok(SledStore { database: RwLock::new(Some(opened.database)), writing: Mutex::new(writing), folder })
    }
}

impl SledStore {
    /// Opens the store in `dir`, or creates it if there has never been one. Damage is an error of the kind `Conflict`.
    pub fn open(dir: &Path) -> Result<Self> {
        Self::inspect(dir, IfMissing::Create)?.open()
    }

    /// The first half of [`Self::open`], which changes none of the store's files.
    pub fn inspect(dir: &Path, if_missing: IfMissing) -> Result<Inspected> {
        let folder = Folder::lock(dir)?;
        let findings = folder.inspect(if_missing).map_err(|fault| fault.explain("open", dir))?;
        Ok(Inspected { folder, findings })
    }

    /// Whether `dir` holds a store that has been usable.
    pub fn exists(dir: &Path) -> bool {
        folder::is_finished(dir)
    }

    fn with_database<T>(&self, work: impl FnOnce(&Database) -> Result<T, Fault>) -> Result<T, Fault> {
        match &*self.database.read() {
            Some(database) => trial::without_panic(|| work(database)),
            None => Err(std::io::Error::other("it is closed until its disk can be written").into()),
        }
    }

    fn recover_if_failed(&self, writing: &mut Writing) -> Result<()> {
        match &writing.condition {
            Condition::Sound => return Ok(()),
            Condition::Damaged(error) => return Err(error.clone()),
            Condition::WriteFailed => {}
        }
        match self.reopen() {
            Ok(reopened) => {
                *writing = reopened;
                Ok(())
            }
            Err(damage @ Fault::Damaged(_)) => {
                let error = damage.explain("open", self.folder.dir());
                tracing::error!(%error, "the store is damaged");
                writing.condition = Condition::Damaged(error.clone());
                Err(error)
            }
            Err(fault) => Err(self.write_error(&fault)),
        }
    }

    fn reopen(&self) -> Result<Writing, Fault> {
        // Until there is room, the failed database is kept, since it can still give most of its events.
        self.folder.try_room(ROOM_TO_OPEN)?;
        let failed = self.database.write().take();
        // sled panics if the sync that it makes on closing fails.
        let _ = trial::without_panic(|| {
            drop(failed);
            Ok(())
        });
        let opened = self.folder.open(self.folder.inspect(IfMissing::Refuse)?)?;
        *self.database.write() = Some(opened.database);
        Ok(Writing { witness: opened.witness, condition: Condition::Sound, just_read: Some(opened.records) })
    }

    fn write_error(&self, fault: &Fault) -> Error {
        Error::unavailable(format!(
            "cannot write to the store in {}: {fault}. Remit keeps trying, so it needs no restart once the disk is mended",
            self.folder.dir().display()
        ))
    }

    fn read_all(&self, writing: &mut Writing) -> Result<Delta> {
        let records = match writing.just_read.take() {
            Some(records) => Ok(records),
            None => self.with_database(|database| Ok(database.records()?.list)),
        };
        let records = records.map_err(|fault| fault.explain("read", self.folder.dir()))?;
        Ok(Delta { head: writing.witness.progress().head, whole: true, records })
    }

    /// The witness is written last, so that it is never ahead of the disk.
    fn commit(&self, commit: &Commit, witness: &mut Witness) -> Result<(), Fault> {
        let progress = self.with_database(|database| database.commit(commit, witness.progress()))?;
        Ok(witness.advance(progress)?)
    }
}

impl Store for SledStore {
    fn load(&self) -> Result<Delta> {
        let mut writing = self.writing.lock();
        self.recover_if_failed(&mut writing)?;
        self.read_all(&mut writing)
    }

    fn write(&self, known: Head, build: Build<'_>) -> Result<()> {
        let mut writing = self.writing.lock();
        self.recover_if_failed(&mut writing)?;
        // They differ when a commit that was reported as failed has turned out to be there. sled keeps no stamps.
        let is_known = writing.witness.progress().head == Head { stamp: 0, ..known };
        let missed = if is_known { None } else { Some(self.read_all(&mut writing)?) };
        writing.just_read = None;
        let Some(commit) = build(missed)? else { return Ok(()) };
        if let Err(fault) = self.commit(&commit, &mut writing.witness) {
            writing.condition = Condition::WriteFailed;
            return Err(self.write_error(&fault));
        }
        Ok(())
    }

    fn check_room(&self) -> Result<()> {
        self.folder.try_room(ROOM_TO_WRITE).map_err(|fault| self.write_error(&fault))
    }

    fn events(&self, numbers: RangeInclusive<u64>) -> Result<Vec<(u64, Vec<u8>)>> {
        let events = self.with_database(|database| database.events(numbers));
        events.map_err(|fault| Error::unavailable(fault.explain("read", self.folder.dir()).to_string()))
    }
}
