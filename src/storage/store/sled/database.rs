//! One open sled database, and how a store is laid out in it. All numbers are big-endian.
//!
//! ```text
//! "h"                      -> format:u32 revision:u64 events:u64 hash:32 store_id:u64 digest:u64
//! "r" key 0 chunk:u32      -> a part of a record
//! "e" number:u64 chunk:u32 -> a part of an audit event
//! ```
//!
//! Format 1 has no `store_id` and no `digest`. The digest is the sum of a hash of each chunk of each record. It shows
//! that none is missing or out of date, which the head alone does not: sled skips damage in the middle of its log.

use std::{
    fs::File,
    io,
    ops::RangeInclusive,
    path::Path,
    sync::mpsc,
    thread::{self, JoinHandle},
    time::Duration,
};

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::storage::{
    format::check_format,
    store::{
        Commit, FORMAT, Head, Record,
        fault::Fault,
        witness::{Extent, Progress},
    },
};

pub(crate) const DATA_FILE: &str = "db";
/// Larger values make pages spill into `blobs/`, which sled never syncs.
const CHUNK_BYTES: usize = 4096;
/// Only writes and audit queries read through the cache.
const CACHE_BYTES: u64 = 8 << 20;
const WAKE_EVERY: Duration = Duration::from_millis(500);

const HEAD_KEY: &[u8] = b"h";
const RECORD_PREFIX: u8 = b'r';
const EVENT_PREFIX: u8 = b'e';

pub(crate) struct Database {
    _waker: Waker,
    db: sled::Db,
    /// sled's `flush` calls `sync_file_range`, which is no fsync, so we sync its file ourselves.
    data_file: File,
}

/// What a store says of itself.
#[derive(Clone, Copy)]
pub(crate) enum Summary {
    Format1 { head: Head },
    Format2 { head: Head, store_id: u64, digest: u64 },
}

impl Summary {
    pub(crate) fn head(self) -> Head {
        let (Self::Format1 { head } | Self::Format2 { head, .. }) = self;
        head
    }
}

/// Every record, as read.
pub(crate) struct Records {
    pub list: Vec<Record>,
    pub digest: u64,
}

impl Database {
    /// sled writes as it opens.
    pub(crate) fn open(dir: &Path) -> Result<Self, Fault> {
        let db = sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?;
        Ok(Self { _waker: Waker::start(db.clone())?, db, data_file: File::open(dir.join(DATA_FILE))? })
    }

    /// `dir` is for messages.
    pub(crate) fn summary(&self, dir: &Path) -> Result<Summary, Fault> {
        let not_ours = || Fault::damaged("it is damaged, or is not a Remit store");
        let stored = self.db.get(HEAD_KEY)?.ok_or_else(not_ours)?;
        let mut fields = &*stored;
        let format = fields.try_get_u32().map_err(|_| not_ours())?;
        check_format(dir.display(), format, FORMAT)?;
        decode_summary(format, fields).ok_or_else(not_ours)
    }

    pub(crate) fn records(&self) -> Result<Records, Fault> {
        let (mut values, mut digest) = (Values::default(), 0u64);
        for chunk in self.db.scan_prefix([RECORD_PREFIX]) {
            let (key, chunk) = chunk?;
            digest = digest.wrapping_add(hash(&key, &chunk));
            values.add(&key, &chunk);
        }
        let mut list = Vec::with_capacity(values.0.len());
        for (mut name, value) in values.0 {
            name.pop();
            let key = String::from_utf8(name).map_err(|_| Fault::damaged("a record's key is not text"))?;
            list.push((key, Some(value)));
        }
        Ok(Records { list, digest })
    }

    pub(crate) fn events(&self, numbers: RangeInclusive<u64>) -> Result<Vec<(u64, Vec<u8>)>, Fault> {
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        let mut values = Values::default();
        for chunk in self.db.range(event_name(*numbers.start())..event_name(numbers.end().saturating_add(1))) {
            let (key, chunk) = chunk?;
            values.add(&key, &chunk);
        }
        let numbered = |(name, event): (Vec<u8>, _)| Some((name.as_slice().try_get_u64().ok()?, event));
        Ok(values.0.into_iter().filter_map(numbered).collect())
    }

    /// Makes `commit` durable, and says how far that has brought the store from `before`.
    pub(crate) fn commit(&self, commit: &Commit, before: Progress) -> Result<Progress, Fault> {
        let (mut batch, mut digest) = (sled::Batch::default(), before.digest);
        for (key, value) in &commit.records {
            let name = [&[RECORD_PREFIX], key.as_bytes(), &[0]].concat();
            for old in self.db.scan_prefix(&name) {
                let (key, chunk) = old?;
                digest = digest.wrapping_sub(hash(&key, &chunk));
                batch.remove(key);
            }
            for (key, chunk) in value.iter().flat_map(|value| chunks(&name, value)) {
                digest = digest.wrapping_add(hash(&key, chunk));
                batch.insert(key, chunk);
            }
        }
        for (number, event) in commit.numbered_events() {
            for (key, chunk) in chunks(&event_name(number), event) {
                batch.insert(key, chunk);
            }
        }
        let head = Head { stamp: 0, ..commit.head };
        batch.insert(HEAD_KEY, encode_summary(head, before.store_id, digest));

        self.db.apply_batch(batch)?;
        self.db.flush()?;
        Ok(Progress { head, store_id: before.store_id, digest, extent: self.sync()? })
    }

    /// Makes durable what sled has written, and says how much that is.
    pub(crate) fn sync(&self) -> io::Result<Extent> {
        // Measured first, since a read on another thread can make sled write more.
        let log_end = (self.db.context.pagecache.log.stable_offset() + 1).cast_unsigned();
        let extent = Extent { log_end, file_bytes: self.data_file.metadata()?.len() };
        self.data_file.sync_all()?;
        Ok(extent)
    }
}

fn encode_summary(head: Head, store_id: u64, digest: u64) -> Vec<u8> {
    let mut fields = FORMAT.to_be_bytes().to_vec();
    fields.put_u64(head.revision);
    fields.put_u64(head.events);
    fields.put_slice(&head.hash);
    fields.put_u64(store_id);
    fields.put_u64(digest);
    fields
}

fn decode_summary(format: u32, mut fields: &[u8]) -> Option<Summary> {
    let (revision, events) = (fields.try_get_u64().ok()?, fields.try_get_u64().ok()?);
    let (hash, mut fields) = fields.split_first_chunk()?;
    let head = Head { revision, events, hash: *hash, stamp: 0 };
    if format == 1 {
        return Some(Summary::Format1 { head });
    }
    Some(Summary::Format2 { head, store_id: fields.try_get_u64().ok()?, digest: fields.try_get_u64().ok()? })
}

fn hash(key: &[u8], chunk: &[u8]) -> u64 {
    xxh3_64_with_seed(chunk, xxh3_64(key))
}

fn event_name(number: u64) -> Vec<u8> {
    [[EVENT_PREFIX].as_slice(), &number.to_be_bytes()].concat()
}

/// Each chunk of `value` with its key. An empty value has one empty chunk.
fn chunks<'a>(name: &'a [u8], value: &'a [u8]) -> impl Iterator<Item = (Vec<u8>, &'a [u8])> {
    let chunks = value.chunks(CHUNK_BYTES).chain(value.is_empty().then_some(value));
    (0u32..).zip(chunks).map(move |(index, chunk)| ([name, &index.to_be_bytes()].concat(), chunk))
}

/// Chunks joined into values, each under its key less the one-byte prefix and the chunk's number.
#[derive(Default)]
struct Values(Vec<(Vec<u8>, Vec<u8>)>);

impl Values {
    fn add(&mut self, key: &[u8], chunk: &[u8]) {
        let name = key.get(1..key.len().saturating_sub(size_of::<u32>())).unwrap_or_default();
        match self.0.last_mut() {
            Some((last, value)) if last == name => value.extend_from_slice(chunk),
            _ => self.0.push((name.to_vec(), chunk.to_vec())),
        }
    }
}

/// When sled fails to write the start of a batch, it does not wake the thread that waits in `flush`, which can then
/// wait for ever. Another thread that asks the log to wait meets the error, and wakes it.
struct Waker {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Waker {
    fn start(db: sled::Db) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("remit-sled-waker".into()).spawn(move || {
            while stopped.recv_timeout(WAKE_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
                if db.context.global_error().is_err() {
                    let _ = db.context.pagecache.log.make_stable(i64::MAX);
                }
            }
        })?;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Waker {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
