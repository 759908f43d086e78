//! The decision log: every decision, hash-chained, in size-bounded segment files.
//!
//! Deciding threads append to a buffer, and one thread writes it out. A record is never dropped: when the
//! buffer is full, deciding waits, and while the disk refuses it, deciding stops.

pub(crate) mod logged;
mod open_segment;
pub mod query;
pub(crate) mod record;
mod reserve;
pub mod segment;
pub(crate) mod verify;
mod writer;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

pub use self::record::Entries;
use self::writer::Writer;
use crate::model::{Error, Result, error::Doing};

/// The longest that a record waits in memory, and so the most that a kill can lose.
const WRITE_EVERY: Duration = Duration::from_millis(20);
const RETRY_EVERY: Duration = Duration::from_millis(200);
/// Small enough to be written while it is still in the processor's cache.
const WRITE_AT_BYTES: usize = 256 << 10;
const FULL_AT_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// The oldest segments are deleted to stay within this.
    pub max_bytes: u64,
    pub segment_bytes: u64,
}

/// Adds a record's line to what goes to stdout. Stdout is then part of the log: deciding waits for it too.
pub(crate) type Mirror = Box<dyn Fn(&logged::Logged<'_>, &mut Vec<u8>) + Send>;

#[derive(Default)]
struct Queue {
    waiting: Entries,
    /// The number of the last record appended, and of the last one in a file.
    appended: u64,
    written: u64,
    failure: Option<Error>,
    closing: bool,
}

/// What deciding threads and the writing thread both use.
#[derive(Default)]
struct Handover {
    queue: Mutex<Queue>,
    work: Condvar,
    progress: Condvar,
    room: Notify,
    full: AtomicBool,
    failing: AtomicBool,
}

pub struct DecisionLog {
    dir: PathBuf,
    handover: Arc<Handover>,
    thread: Mutex<Option<JoinHandle<Result<()>>>>,
}

impl DecisionLog {
    pub fn open(dir: &Path, retention: Retention, mirror: Option<Mirror>) -> Result<Self> {
        let writer = Writer::open(dir, retention, mirror)?;
        let last = writer.last_number();
        let queue = Mutex::new(Queue { appended: last, written: last, ..Queue::default() });
        let handover = Arc::new(Handover { queue, ..Handover::default() });
        let thread = thread::Builder::new().name("remit-log".into()).spawn({
            let handover = handover.clone();
            move || handover.write_until_closed(writer)
        });
        Ok(Self { dir: dir.to_owned(), handover, thread: Mutex::new(Some(thread.doing("start the log's thread")?)) })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Waits until the log can take more, or is failing.
    pub async fn room(&self) {
        let must_wait = || self.handover.full.load(Ordering::Acquire) && !self.is_failing();
        while must_wait() {
            let freed = self.handover.room.notified();
            if must_wait() {
                freed.await;
            }
        }
    }

    #[inline]
    pub fn is_failing(&self) -> bool {
        self.handover.failing.load(Ordering::Acquire)
    }

    pub fn append(&self, entries: &Entries) {
        let mut queue = self.handover.queue.lock();
        queue.waiting.extend(entries);
        queue.appended += entries.count() as u64;
        if queue.waiting.size() >= WRITE_AT_BYTES {
            self.handover.full.store(queue.waiting.size() >= FULL_AT_BYTES, Ordering::Release);
            self.handover.work.notify_one();
        }
    }

    /// How many records are not in a file yet.
    pub fn lag(&self) -> u64 {
        let queue = self.handover.queue.lock();
        queue.appended - queue.written
    }

    /// Blocks until what was appended is in the files, or cannot be. Returns the last number there.
    pub fn flush(&self) -> u64 {
        let mut queue = self.handover.queue.lock();
        let wanted = queue.appended;
        while queue.written < wanted && queue.failure.is_none() && !queue.closing {
            self.handover.work.notify_one();
            self.handover.progress.wait(&mut queue);
        }
        queue.written
    }

    /// Writes and syncs what is left.
    pub fn close(&self) -> Result<()> {
        self.handover.queue.lock().closing = true;
        self.handover.work.notify_one();
        let joined = self.thread.lock().take().map_or(Ok(Ok(())), JoinHandle::join);
        joined.unwrap_or_else(|_| Err(Error::unavailable("the decision log's thread panicked")))
    }
}

impl Drop for DecisionLog {
    fn drop(&mut self) {
        // The thread has logged any failure.
        let _ = self.close();
    }
}

impl Handover {
    fn write_until_closed(&self, mut writer: Writer) -> Result<()> {
        let mut taken = Entries::default();
        loop {
            let closing = self.take(&mut taken);
            let written = writer.write(&mut taken);
            // What did get written is synced even when the rest did not.
            let synced = if closing { writer.sync() } else { writer.sync_if_due() };
            let result = written.and(synced);
            self.report(writer.last_number(), &result);
            if closing {
                let lost = |error| format!("{error}; the records of the last {} decisions are lost", taken.count());
                return result.map_err(|error| if taken.count() > 0 { Error::unavailable(lost(error)) } else { error });
            }
        }
    }

    /// Waits for work, adds it to `taken`, and says whether it is the last.
    fn take(&self, taken: &mut Entries) -> bool {
        let mut queue = self.queue.lock();
        if !queue.closing && (queue.failure.is_some() || queue.waiting.size() < WRITE_AT_BYTES) {
            let pause = if queue.failure.is_some() { RETRY_EVERY } else { WRITE_EVERY };
            self.work.wait_for(&mut queue, pause);
        }
        if taken.count() == 0 {
            std::mem::swap(taken, &mut queue.waiting);
        } else {
            taken.extend(&std::mem::take(&mut queue.waiting));
        }
        self.full.store(false, Ordering::Release);
        self.room.notify_waiters();
        queue.closing
    }

    fn report(&self, written: u64, result: &Result<()>) {
        let mut queue = self.queue.lock();
        queue.written = written;
        match (std::mem::replace(&mut queue.failure, result.clone().err()), result) {
            (None, Err(error)) => tracing::error!(%error, "decisions are UNAVAILABLE until the log can be written"),
            (Some(_), Ok(())) => tracing::info!("the decision log can be written again"),
            _ => {}
        }
        self.failing.store(result.is_err(), Ordering::Release);
        self.room.notify_waiters();
        self.progress.notify_all();
    }
}
