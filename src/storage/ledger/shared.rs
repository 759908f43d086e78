//! The ledger of a replica whose store others write to.
//!
//! The store is the truth, and memory only a copy. One thread takes every job that is waiting and, holding the
//! store's lock, catches up, runs them and commits. So jobs run one at a time across all replicas, and none is
//! answered from a state that is not the latest.

use std::{sync::Arc, thread};

use parking_lot::{Condvar, Mutex};

use super::{Job, Ledger, next_commit};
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
struct Shared {
    queue: Mutex<Queue>,
    work: Condvar,
}

pub struct SharedLedger {
    shared: Arc<Shared>,
    thread: Mutex<Option<thread::JoinHandle<()>>>,
}

impl SharedLedger {
    pub fn open(store: Box<dyn Store>) -> Result<Self> {
        let (mut copy, shared) = (LocalCopy::default(), Arc::new(Shared::default()));
        copy.catch_up(store.load()?)?;
        let thread = thread::Builder::new().name("remit-ledger".into()).spawn({
            let shared = shared.clone();
            move || shared.work_until_closed(&*store, copy)
        });
        Ok(Self { shared, thread: Mutex::new(Some(thread.doing("start the ledger's thread")?)) })
    }
}

impl Ledger for SharedLedger {
    fn submit(&self, job: Box<dyn Job>) {
        let mut queue = self.shared.queue.lock();
        if queue.closing || queue.bytes > MAX_WAITING_BYTES {
            drop(queue);
            return job.finish(Err(Error::unavailable("too many calls are waiting for the database")));
        }
        queue.bytes += job.size();
        queue.jobs.push(job);
        self.shared.work.notify_one();
    }

    fn is_failing(&self) -> bool {
        self.shared.queue.lock().failing
    }

    fn close(&self) {
        self.shared.queue.lock().closing = true;
        self.shared.work.notify_one();
        self.thread.lock().take().map(thread::JoinHandle::join);
    }
}

impl Drop for SharedLedger {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn work_until_closed(&self, store: &dyn Store, mut copy: LocalCopy) {
        while let Some(mut jobs) = self.take() {
            let outcome = copy.run(store, &mut jobs).map_err(|error| Error::unavailable(error.to_string()));
            let mut queue = self.queue.lock();
            match (&outcome, std::mem::replace(&mut queue.failing, outcome.is_err())) {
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
            jobs.into_iter().for_each(|job| job.finish(outcome.clone()));
        }
    }

    fn take(&self) -> Option<Vec<Box<dyn Job>>> {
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
            missed.map(|delta| self.catch_up(delta)).transpose()?;
            jobs.iter_mut().for_each(|job| {
                job.run(&mut self.state);
            });
            next = self.head;
            let commit = next_commit(&mut self.state, &mut next);
            self.in_doubt = commit.is_some();
            Ok(commit)
        })?;
        (self.head, self.in_doubt) = (next, false);
        Ok(())
    }
}
