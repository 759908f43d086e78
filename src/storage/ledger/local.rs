//! The ledger of a server that has its store to itself.
//!
//! Memory is the truth, so a job runs at once on the caller's thread. One thread commits whatever has changed,
//! again and again: every job that ran during one commit shares the next.

use std::{
    sync::{Arc, mpsc},
    thread,
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Job, Ledger, Tell, next_commit};
use crate::{
    engine::state::State,
    model::{Error, Result, error::Doing},
    storage::{
        priority::give_way_to_decisions,
        store::{Head, Store},
    },
};

/// Jobs, and how the commit that they waited for went.
type Committed = (Vec<Box<dyn Job>>, Result<()>);

#[derive(Default)]
struct Inner {
    state: State,
    /// Jobs whose answers wait for the next commit.
    waiting: Vec<Box<dyn Job>>,
    committing: bool,
    /// Memory is then ahead of the disk for good, so nothing more may be read from it.
    failure: Option<Error>,
    closing: bool,
}

#[derive(Default)]
struct Shared {
    inner: Mutex<Inner>,
    work: Condvar,
}

pub struct LocalLedger {
    shared: Arc<Shared>,
    thread: Mutex<Option<thread::JoinHandle<()>>>,
}

impl LocalLedger {
    pub fn open(store: Box<dyn Store>) -> Result<Self> {
        let (stored, shared) = (store.load()?, Arc::new(Shared::default()));
        shared.inner.lock().state.load(stored.records).doing("load the ledger")?;
        let (committed, to_tell) = mpsc::channel::<Committed>();
        let tell = move || {
            for (jobs, outcome) in to_tell {
                jobs.into_iter().for_each(|job| job.finish(outcome.clone()));
            }
        };
        // Apart from the thread that commits, which gives way, and so would be interrupted after each answer.
        let teller =
            thread::Builder::new().name("remit-answers".into()).spawn(tell).doing("start the ledger's thread")?;
        let thread = thread::Builder::new().name("remit-ledger".into()).spawn({
            let shared = shared.clone();
            move || {
                give_way_to_decisions();
                shared.commit_until_closed(&*store, stored.head, &committed);
                drop(committed);
                drop(teller.join());
            }
        });
        Ok(Self { shared, thread: Mutex::new(Some(thread.doing("start the ledger's thread")?)) })
    }
}

impl Ledger for LocalLedger {
    fn submit(&self, mut job: Box<dyn Job>) {
        let mut inner = self.shared.inner.lock();
        let outcome = inner.failure.clone().map_or(Ok(()), Err);
        if outcome.is_ok() {
            let tell = job.run(&mut inner.state);
            let has_changes = inner.state.has_changes();
            if has_changes && !inner.committing {
                self.shared.work.notify_one();
            }
            if tell == Tell::WhenDurable && (has_changes || inner.committing) {
                return inner.waiting.push(job);
            }
        }
        drop(inner);
        job.finish(outcome);
    }

    fn is_failing(&self) -> bool {
        self.shared.inner.lock().failure.is_some()
    }

    fn close(&self) {
        self.shared.inner.lock().closing = true;
        self.shared.work.notify_one();
        self.thread.lock().take().map(thread::JoinHandle::join);
    }
}

impl Drop for LocalLedger {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn commit_until_closed(&self, store: &dyn Store, mut head: Head, committed: &mpsc::Sender<Committed>) {
        let mut inner = self.inner.lock();
        while inner.failure.is_none() {
            let known = head;
            let (mut commit, waiting) = (next_commit(&mut inner.state, &mut head), std::mem::take(&mut inner.waiting));
            if commit.is_none() && waiting.is_empty() {
                if inner.closing {
                    inner.failure = Some(Error::unavailable("Remit is shutting down"));
                } else {
                    self.work.wait(&mut inner);
                }
                continue;
            }
            inner.committing = true;
            let outcome = MutexGuard::unlocked(&mut inner, || {
                let outcome = store.write(known, &mut |_| Ok(commit.take()));
                drop(committed.send((waiting, outcome.clone())));
                outcome
            });
            inner.committing = false;
            if let Err(error) = outcome {
                tracing::error!(%error, "calls that need the ledger are UNAVAILABLE");
                inner.waiting.drain(..).for_each(|job| job.finish(Err(error.clone())));
                inner.failure = Some(error);
            }
        }
    }
}
