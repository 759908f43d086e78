//! A store's folder: whether sled may be let at it, and opening it.

use std::{
    fs::{self, File, TryLockError},
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::{
    database::{DATA_FILE, Database, Records, Summary},
    log_scan::LogScan,
    trial::{TrialCopy, without_panic},
};
use crate::{
    model::Error,
    storage::{
        files,
        layout::witness_of,
        store::{
            Commit, Record,
            fault::Fault,
            witness::{Progress, Witness},
        },
    },
};

/// While this file exists the store has never been usable, and may be started again from nothing.
const UNFINISHED: &str = "unfinished";
/// This file says that the store has had a witness. One of format 1 gets both when it is first opened.
const WITNESSED: &str = "witnessed";
pub(crate) const EVENTS_AT_ONCE: u64 = 1000;
/// sled's threads let go of its own lock a little after it is closed.
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// What to do if there is neither a folder nor a witness.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    Create,
    Refuse,
}

/// A store's place, held against other processes.
pub(crate) struct Folder {
    dir: PathBuf,
    _lock: File,
}

/// What an inspection that passed has found.
pub(crate) enum Findings {
    New,
    /// Of format 1, and not opened since.
    NeverWitnessed,
    Witnessed {
        witness: Witness,
        /// The parts of the data file that were written after the last commit that the witness knows.
        unwitnessed: Vec<Range<u64>>,
    },
}

pub(crate) struct Opened {
    pub database: Database,
    pub witness: Witness,
    pub records: Vec<Record>,
}

pub(crate) fn is_finished(dir: &Path) -> bool {
    dir.exists() && !dir.join(UNFINISHED).exists()
}

/// A kill while sled opens leaves a `snap.*.generating`, which makes the next open report corruption.
pub(crate) fn is_half_written(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "generating")
}

impl Folder {
    pub(crate) fn lock(dir: &Path) -> Result<Self, Error> {
        files::create_private_dir(files::parent(dir))?;
        Ok(Self { _lock: files::lock(&dir.with_extension("lock"))?, dir: dir.to_owned() })
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// Changes none of the store's files.
    pub(crate) fn inspect(&self, if_missing: IfMissing) -> Result<Findings, Fault> {
        if self.dir.join(UNFINISHED).try_exists()? {
            return Ok(Findings::New);
        }
        let witness = Witness::open(&witness_of(&self.dir))?;
        if !self.dir.try_exists()? {
            let is_new = witness.is_none() && if_missing == IfMissing::Create;
            return if is_new { Ok(Findings::New) } else { Err(Fault::damaged("the folder is missing")) };
        }
        if !self.dir.join(DATA_FILE).try_exists()? {
            return Err(Fault::Damaged(format!("its file {DATA_FILE} is missing")));
        }
        self.wait_until_closed()?;
        let scan = LogScan::of(&self.dir)?;
        match witness {
            Some(witness) => self.inspect_against(witness, scan),
            None => self.inspect_without_witness(scan),
        }
    }

    fn inspect_against(&self, witness: Witness, scan: LogScan) -> Result<Findings, Fault> {
        let witnessed = witness.progress();
        if scan.end < witnessed.extent.log_end {
            return Err(Fault::Damaged(format!(
                "its file {DATA_FILE} is damaged, cut short or out of date, and ends before revision {} does",
                witnessed.head.revision
            )));
        }
        let unwitnessed = scan.file_ranges_from(witnessed.extent.log_end);
        // sled also shortens the file by itself, when its last segments are free.
        let has_shrunk = scan.file_bytes < witnessed.extent.file_bytes;
        let doubt = scan.doubt.or(has_shrunk.then(|| format!("its file {DATA_FILE} is shorter than it was")));
        if let Some(doubt) = doubt {
            let dir = self.dir.clone();
            match TrialCopy::of(&self.dir, |_| true)?.run(move |copy| read_everything(copy, &dir, witnessed)) {
                Ok(()) => {
                    let path = &*self.dir.to_string_lossy();
                    tracing::warn!(path, doubt, "the store was checked on a copy, and nothing is lost");
                }
                Err(Fault::Damaged(_)) => return Err(Fault::Damaged(doubt)),
                Err(other) => return Err(other),
            }
        }
        Ok(Findings::Witnessed { witness, unwitnessed })
    }

    /// Nothing says what such a store should hold, so no trial could settle a doubt.
    fn inspect_without_witness(&self, scan: LogScan) -> Result<Findings, Fault> {
        if self.dir.join(WITNESSED).try_exists()? {
            return Err(missing_witness(&self.dir));
        }
        if scan.goes_on_after_its_end() {
            return Err(Fault::Damaged(format!(
                "its file {DATA_FILE} is damaged, and later commits follow the damage"
            )));
        }
        scan.doubt.map_or(Ok(Findings::NeverWitnessed), |doubt| Err(Fault::Damaged(doubt)))
    }

    fn wait_until_closed(&self) -> io::Result<()> {
        let (data_file, give_up) = (File::open(self.dir.join(DATA_FILE))?, Instant::now() + CLOSING_TIME);
        loop {
            match data_file.try_lock() {
                Ok(()) => return data_file.unlock(),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if Instant::now() < give_up => thread::sleep(Duration::from_millis(2)),
                Err(TryLockError::WouldBlock) => return Err(io::Error::other("its data file is still in use")),
            }
        }
    }

    /// Lets sled write. What it then holds is checked again, and is all durable before the witness says so.
    pub(crate) fn open(&self, findings: Findings) -> Result<Opened, Fault> {
        let witness = match findings {
            Findings::New => return self.create(),
            Findings::NeverWitnessed => None,
            Findings::Witnessed { witness, unwitnessed } => {
                self.write_again(&unwitnessed)?;
                Some(witness)
            }
        };
        self.remove_files(is_half_written)?;
        let (database, progress, records) = without_panic(|| {
            let database = Database::open(&self.dir)?;
            let (summary, records) = (database.summary(&self.dir)?, database.records()?);
            let progress = check(summary, &records, witness.as_ref().map(Witness::progress), &self.dir)?;
            Ok((database, progress, records.list))
        })?;
        let progress = Progress { extent: database.sync()?, ..progress };
        self.secure_small_files()?;
        let witness = match witness {
            Some(mut witness) => witness.advance(progress).map(|()| witness)?,
            None => Witness::create(&witness_of(&self.dir), progress)?,
        };
        self.mark_witnessed()?;
        Ok(Opened { database, witness, records })
    }

    fn create(&self) -> Result<Opened, Fault> {
        if !self.dir.try_exists()? {
            // The folder appears with its marker in it, so a store without one is never taken for new.
            let staging = self.dir.with_extension("new");
            files::create_private_dir(&staging)?;
            files::create_empty(&staging.join(UNFINISHED))?;
            files::sync_dir(&staging)?;
            fs::rename(&staging, &self.dir)?;
        }
        self.remove_files(|path| path.is_file() && !path.ends_with(UNFINISHED))?;
        let database = Database::open(&self.dir)?;
        let progress =
            database.commit(&Commit::default(), Progress { store_id: rand::random(), ..Progress::default() })?;
        self.secure_small_files()?;
        // This syncs the data directory, and with it the folder's name.
        let witness = Witness::create(&witness_of(&self.dir), progress)?;
        fs::rename(self.dir.join(UNFINISHED), self.dir.join(WITNESSED))?;
        files::sync_dir(&self.dir)?;
        Ok(Opened { database, witness, records: Vec::new() })
    }

    /// After a failed fsync, the kernel may show bytes that are not on the disk, and no later fsync writes them.
    fn write_again(&self, ranges: &[Range<u64>]) -> io::Result<()> {
        let data_file = File::options().read(true).write(true).open(self.dir.join(DATA_FILE))?;
        for range in ranges {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            data_file.read_exact_at(&mut bytes, range.start)?;
            data_file.write_all_at(&bytes, range.start)?;
        }
        Ok(())
    }

    fn remove_files(&self, is_unwanted: impl Fn(&Path) -> bool) -> io::Result<()> {
        for entry in fs::read_dir(&self.dir)? {
            let path = entry?.path();
            if is_unwanted(&path) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// sled syncs neither `conf` nor the folder, and leaves its files' modes to the umask.
    fn secure_small_files(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.dir)? {
            let path = entry?.path();
            // Another user may own it. The folder's own mode is what keeps others out.
            let _ = files::make_private(&path);
            if !path.ends_with(DATA_FILE) {
                File::open(path)?.sync_all()?;
            }
        }
        files::sync_dir(&self.dir)
    }

    /// This needs no sync: if it is lost, it is made again.
    fn mark_witnessed(&self) -> io::Result<()> {
        files::create_empty(&self.dir.join(WITNESSED)).map(drop)
    }

    /// Fails if the data file could not grow by `bytes`. A nameless file is written where that would grow, so that a
    /// quota, a limit on a file's size and a volume that has become read-only are met too.
    pub(crate) fn try_room(&self, bytes: usize) -> Result<(), Fault> {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let write = || {
            let offset = fs::metadata(self.dir.join(DATA_FILE))?.len();
            tempfile::tempfile_in(&self.dir)?.write_all_at(&vec![1; bytes], offset)
        };
        match write() {
            Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem) => {
                Err(error.into())
            }
            // Another failure, such as a lack of file descriptors, says nothing about the file that is open.
            Ok(()) | Err(_) => Ok(()),
        }
    }
}

fn missing_witness(dir: &Path) -> Fault {
    Fault::Damaged(format!("its witness {} is missing, so nothing shows that it is whole", witness_of(dir).display()))
}

/// Passes if the store in `dir` holds all that its witness says, and returns its progress, less the extent.
fn check(summary: Summary, records: &Records, witnessed: Option<Progress>, dir: &Path) -> Result<Progress, Fault> {
    let found = Progress { head: summary.head(), digest: records.digest, ..Progress::default() };
    let Some(witnessed) = witnessed else {
        return match summary {
            Summary::Format1 { .. } => Ok(Progress { store_id: rand::random(), ..found }),
            Summary::Format2 { .. } => Err(missing_witness(dir)),
        };
    };
    let (revision, acknowledged) = (found.head.revision, witnessed.head.revision);
    let expected_digest = match summary {
        Summary::Format2 { store_id, .. } if store_id != witnessed.store_id => {
            return Err(Fault::damaged("it is not the store that its witness is for"));
        }
        Summary::Format2 { digest, .. } => Some(digest),
        Summary::Format1 { head } => (head == witnessed.head).then_some(witnessed.digest),
    };
    if revision < acknowledged {
        return Err(Fault::Damaged(format!("it is at revision {revision}, and had reached {acknowledged}")));
    }
    // A restore writes many commits at revision 0.
    if revision == acknowledged && revision > 0 && found.head != witnessed.head {
        return Err(Fault::Damaged(format!("its revision {revision} is not the one that was acknowledged")));
    }
    if expected_digest.is_some_and(|digest| digest != found.digest) {
        return Err(Fault::damaged("some of its records are missing or out of date"));
    }
    Ok(Progress { store_id: witnessed.store_id, ..found })
}

/// Passes if `copy`, which is of the store in `dir`, is shown to have every record and every event.
fn read_everything(copy: &Path, dir: &Path, witnessed: Progress) -> Result<(), Fault> {
    let database = Database::open(copy)?;
    let summary = database.summary(dir)?;
    if matches!(summary, Summary::Format1 { head } if head != witnessed.head) {
        return Err(Fault::damaged("it has no digest of its records"));
    }
    let last = check(summary, &database.records()?, Some(witnessed), dir)?.head.events;
    for first in (1..=last).step_by(EVENTS_AT_ONCE as usize) {
        let numbers = first..=last.min(first + EVENTS_AT_ONCE - 1);
        if database.events(numbers.clone())?.len() != numbers.count() {
            return Err(Fault::damaged("some of its audit events are missing"));
        }
    }
    Ok(())
}
