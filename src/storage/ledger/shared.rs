//! The ledger of a replica whose store others write to.
//!
//! The store is the truth, and memory only a copy. One thread takes every job that is waiting and, holding the
//! store's lock, catches up, runs them and commits. So jobs run one at a time across all replicas, and none is
//! answered from a state that is not the latest.

use std::{sync::Arc, thread};

use parking_lot::{Condvar, Mutex};

use super::{Job, Ledger, finish_all, next_commit};
use crate::{
    engine::State,
    model::{Error, Result, error::Doing},
    storage::store::{Delta, Head, Store},
};

/// Past this much waiting, as when the database has gone silent, jobs are refused at once.
const MAX_WAITING_BYTES: usize = 128 << 20;
/// Other replicas wait while a batch runs.
const MAX_BATCH: usize = 4096;

#[derive(Default)]
struct Queue {
    jobs: Vec<Box<dyn Job>>,
    bytes: usize,
    failing: bool,
    closing: bool,
}

#[derive(Default)]
struct Inbox {
    queue: Mutex<Queue>,
    work: Condvar,
}

pub struct SharedLedger {
    inbox: Arc<Inbox>,
    thread: Mutex<Option<thread::JoinHandle<()>>>,
}

impl SharedLedger {
    pub fn open(store: Box<dyn Store>) -> Result<Self> {
        let (mut copy, inbox) = (LocalCopy::default(), Arc::new(Inbox::default()));
        copy.catch_up(store.load()?)?;
        let thread = thread::Builder::new().name("remit-ledger".into()).spawn({
            let inbox = inbox.clone();
            move || inbox.work_until_closed(&*store, copy)
        });
        Ok(Self { inbox, thread: Mutex::new(Some(thread.doing("start the ledger's thread")?)) })
    }
}

impl Ledger for SharedLedger {
    fn submit(&self, job: Box<dyn Job>) {
        let mut queue = self.inbox.queue.lock();
        if queue.closing || queue.bytes > MAX_WAITING_BYTES {
            drop(queue);
            return job.finish(Err(Error::unavailable("too many calls are waiting for the database")));
        }
        queue.bytes += job.size();
        queue.jobs.push(job);
        self.inbox.work.notify_one();
    }

    fn is_failing(&self) -> bool {
        self.inbox.queue.lock().failing
    }

    fn close(&self) {
        self.inbox.queue.lock().closing = true;
        self.inbox.work.notify_one();
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }
}

impl Drop for SharedLedger {
    fn drop(&mut self) {
        self.close();
    }
}

impl Inbox {
    fn work_until_closed(&self, store: &dyn Store, mut copy: LocalCopy) {
        while let Some(mut jobs) = self.next_batch() {
            let outcome = copy.run(store, &mut jobs).map_err(|error| Error::unavailable(error.to_string()));
            let mut queue = self.queue.lock();
            let was_failing = std::mem::replace(&mut queue.failing, outcome.is_err());
            match (&outcome, was_failing) {
                (Err(error), false) => tracing::error!(%error, "calls that need the ledger are UNAVAILABLE"),
                (Ok(()), true) => tracing::info!("the ledger is available again"),
                _ => {}
            }
            // Those behind would only wait out the same timeout.
            if outcome.is_err() {
                jobs.append(&mut queue.jobs);
                queue.bytes = 0;
            }
            drop(queue);
            finish_all(jobs, &outcome);
        }
    }

    /// Waits for jobs. `None` once the ledger is closing and has none left.
    fn next_batch(&self) -> Option<Vec<Box<dyn Job>>> {
        let mut queue = self.queue.lock();
        self.work.wait_while(&mut queue, |queue| queue.jobs.is_empty() && !queue.closing);
        let count = queue.jobs.len().min(MAX_BATCH);
        let jobs: Vec<_> = queue.jobs.drain(..count).collect();
        queue.bytes -= jobs.iter().map(|job| job.size()).sum::<usize>();
        Some(jobs).filter(|jobs| !jobs.is_empty())
    }
}

#[derive(Default)]
struct LocalCopy {
    state: State,
    /// The last head that the store is known to have had.
    head: Head,
    /// A commit failed, so `state` may hold what the store does not.
    in_doubt: bool,
}

impl LocalCopy {
    fn catch_up(&mut self, delta: Delta) -> Result<()> {
        if delta.whole {
            self.state = State::default();
        }
        self.in_doubt = true;
        self.state.load(delta.records).doing("load the ledger")?;
        (self.head, self.in_doubt) = (delta.head, false);
        Ok(())
    }

    fn run(&mut self, store: &dyn Store, jobs: &mut [Box<dyn Job>]) -> Result<()> {
        if self.in_doubt {
            // Loading alone would not notice that the store had gone back.
            store.changes(self.head)?;
            self.catch_up(store.load()?)?;
        }
        let mut next = self.head;
        store.write(self.head, &mut |missed| {
            if let Some(delta) = missed {
                self.catch_up(delta)?;
            }
            // Every job waits for the commit, whenever it asks to be acknowledged.
            for job in jobs.iter_mut() {
                job.run(&mut self.state);
            }
            let commit = next_commit(&mut self.state, self.head);
            next = commit.as_ref().map_or(self.head, |commit| commit.head);
            self.in_doubt = commit.is_some();
            Ok(commit)
        })?;
        (self.head, self.in_doubt) = (next, false);
        Ok(())
    }
}
