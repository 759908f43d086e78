//! The embedded store, and the safeguards that sled 0.34 needs to be durable.

use std::{
    fs::{self, File},
    io,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use bytes::{Buf, BufMut};
use parking_lot::Mutex;

use super::{Build, Commit, Delta, FORMAT, Head, Store, check_format};
use crate::{
    model::{Error, Result, error::Doing},
    storage::files,
};

/// Larger values make pages spill into `blobs/`, which sled never syncs.
const CHUNK_BYTES: usize = 4096;
/// Only writes and audit queries read through the cache.
const CACHE_BYTES: u64 = 8 << 20;
/// While this file exists the store has never been usable, and may be started again from nothing.
const UNFINISHED: &str = "unfinished";

const HEAD_KEY: &[u8] = b"h";
const RECORD_PREFIX: u8 = b'r';
const EVENT_PREFIX: u8 = b'e';

pub struct SledStore {
    db: sled::Db,
    dir: PathBuf,
    /// sled's `flush` calls `sync_file_range`, which is no fsync, so we sync its file ourselves.
    data_file: File,
    /// Held while writing. After a failed flush sled serves uncommitted data, so the failure is final.
    failure: Mutex<Option<Error>>,
    _lock: File,
}

impl SledStore {
    /// Opens the store in `dir`, or creates it if `dir` does not exist.
    pub fn open(dir: &Path) -> Result<Self> {
        let opening = format!("open the store in {}", dir.display());
        files::create_private_dir(files::parent(dir))?;
        let lock = files::lock(&dir.with_extension("lock"))?;
        let is_new = prepare(dir).doing(&opening)?;
        let db =
            sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).flush_every_ms(None).open().doing(&opening)?;
        let data_file = File::open(dir.join("db")).doing(&opening)?;
        let store = Self { db, dir: dir.to_owned(), data_file, failure: Mutex::new(None), _lock: lock };
        if is_new {
            store.commit(&Commit::default()).doing(&opening)?;
        }
        // sled syncs neither its small files nor the directory.
        sync_all_in(dir).doing(&opening)?;
        if is_new {
            fs::remove_file(dir.join(UNFINISHED)).and_then(|()| files::sync_dir(dir)).doing(&opening)?;
        }
        store.head()?;
        Ok(store)
    }

    fn head(&self) -> Result<Head> {
        let stored = self.db.get(HEAD_KEY).doing(self.reading())?;
        let mut bytes = stored.as_deref().unwrap_or_default();
        let damaged = || Error::unavailable(format!("{} is damaged, or is not a Remit store", self.dir.display()));
        check_format(self.dir.display(), bytes.try_get_u32().map_err(|_| damaged())?, FORMAT)?;
        let (revision, events) = bytes.try_get_u64().ok().zip(bytes.try_get_u64().ok()).ok_or_else(damaged)?;
        Ok(Head { revision, events, hash: bytes.try_into().map_err(|_| damaged())?, stamp: 0 })
    }

    fn reading(&self) -> String {
        format!("read the store in {}", self.dir.display())
    }

    fn commit(&self, commit: &Commit) -> sled::Result<()> {
        let mut batch = sled::Batch::default();
        for (key, value) in &commit.records {
            let name = [&[RECORD_PREFIX], key.as_bytes(), &[0]].concat();
            for old_chunk in self.db.scan_prefix(&name).keys() {
                batch.remove(old_chunk?);
            }
            value.iter().for_each(|value| insert_chunks(&mut batch, &name, value));
        }
        for (number, event) in commit.numbered_events() {
            insert_chunks(&mut batch, &event_name(number), event);
        }
        let mut head = FORMAT.to_be_bytes().to_vec();
        head.put_u64(commit.head.revision);
        head.put_u64(commit.head.events);
        head.put_slice(&commit.head.hash);
        batch.insert(HEAD_KEY, head);

        self.db.apply_batch(batch)?;
        self.db.flush()?;
        Ok(self.data_file.sync_all()?)
    }

    /// Joins chunks into values, each under its key less the one-byte prefix and the chunk's number.
    fn values(&self, chunks: sled::Iter) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let mut values: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
        for chunk in chunks {
            let (key, chunk) = chunk.doing(self.reading())?;
            let name = key.get(1..key.len().saturating_sub(4)).unwrap_or_default();
            match values.last_mut() {
                Some((last, value)) if last == name => value.extend_from_slice(&chunk),
                _ => values.push((name.to_vec(), chunk.to_vec())),
            }
        }
        Ok(values)
    }
}

impl Store for SledStore {
    fn load(&self) -> Result<Delta> {
        let _no_writes = self.failure.lock();
        let records = self.values(self.db.scan_prefix([RECORD_PREFIX]))?.into_iter().map(|(mut key, value)| {
            key.pop();
            Ok((String::from_utf8(key).doing(self.reading())?, Some(value)))
        });
        Ok(Delta { head: self.head()?, whole: true, records: records.collect::<Result<_>>()? })
    }

    fn write(&self, _known: Head, build: Build<'_>) -> Result<()> {
        let mut failure = self.failure.lock();
        failure.clone().map_or(Ok(()), Err)?;
        let Some(commit) = build(None)? else { return Ok(()) };
        self.commit(&commit).map_err(|error| {
            let message = format!(
                "cannot write to the store in {}: {error}. Nothing acknowledged is lost; fix the disk and restart Remit",
                self.dir.display()
            );
            failure.insert(Error::unavailable(message)).clone()
        })
    }

    fn events(&self, numbers: RangeInclusive<u64>) -> Result<Vec<(u64, Vec<u8>)>> {
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        let events = self.values(self.db.range(event_name(*numbers.start())..event_name(numbers.end() + 1)))?;
        Ok(events.into_iter().filter_map(|(name, event)| Some((name.as_slice().try_get_u64().ok()?, event))).collect())
    }
}

fn event_name(number: u64) -> Vec<u8> {
    [[EVENT_PREFIX].as_slice(), &number.to_be_bytes()].concat()
}

fn insert_chunks(batch: &mut sled::Batch, name: &[u8], value: &[u8]) {
    for (index, chunk) in (0u32..).zip(value.chunks(CHUNK_BYTES).chain(value.is_empty().then_some(value))) {
        batch.insert([name, &index.to_be_bytes()].concat(), chunk);
    }
}

/// Clears what a kill during an earlier start left behind, and says whether the store is new.
fn prepare(dir: &Path) -> io::Result<bool> {
    if !dir.try_exists()? {
        // The directory appears with its marker in it, so a store without one is never taken for new.
        let staging = dir.with_extension("new");
        fs::create_dir_all(&staging)?;
        File::create(staging.join(UNFINISHED))?;
        files::sync_dir(&staging)?;
        fs::rename(&staging, dir)?;
        files::sync_dir(files::parent(dir))?;
    }
    let is_new = dir.join(UNFINISHED).try_exists()?;
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        // A half-written `snap.*.generating` makes the next open report corruption.
        let half_written = path.extension().is_some_and(|extension| extension == "generating");
        if half_written || (is_new && path.is_file() && !path.ends_with(UNFINISHED)) {
            fs::remove_file(path)?;
        }
    }
    if !is_new {
        // sled would create a missing file, and open as empty.
        fs::metadata(dir.join("db")).map_err(|error| io::Error::other(format!("its file db: {error}")))?;
    }
    Ok(is_new)
}

fn sync_all_in(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        File::open(entry?.path())?.sync_all()?;
    }
    files::sync_dir(dir)
}
