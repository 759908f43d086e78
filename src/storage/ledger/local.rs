//! The ledger of a server that has its store to itself.
//!
//! Memory is the truth, so a job runs at once on the caller's thread. One thread commits whatever has changed,
//! again and again: every job that ran during one commit shares the next. When a commit fails, memory is ahead of the
//! disk, so jobs are refused until the state has been loaded again from a store that can be written.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Acknowledge, Job, Ledger, finish_all, next_commit};
use crate::{
    engine::state::State,
    model::{Error, Result, error::Doing},
    storage::{
        priority::give_way_to_decisions,
        store::{Commit, Head, Store},
    },
};

const RETRY_EVERY: Duration = Duration::from_millis(500);

/// Jobs, and how the commit that they waited for went.
type Committed = (Vec<Box<dyn Job>>, Result<()>);

#[derive(Default)]
struct Memory {
    state: State,
    /// Jobs whose results wait for the next commit.
    waiting: Vec<Box<dyn Job>>,
    committing: bool,
    /// While this is set, no job runs.
    refusal: Option<Error>,
    closing: bool,
}

/// What callers and the committing thread both use.
#[derive(Default)]
struct Live {
    memory: Mutex<Memory>,
    work: Condvar,
}

pub struct LocalLedger {
    live: Arc<Live>,
    thread: Mutex<Option<thread::JoinHandle<()>>>,
}

impl LocalLedger {
    pub fn open(store: Box<dyn Store>) -> Result<Self> {
        let (state, head) = load(&*store)?;
        let live = Arc::new(Live { memory: Mutex::new(Memory { state, ..Memory::default() }), ..Live::default() });
        let (committed, to_finish) = mpsc::channel::<Committed>();
        // Apart from the thread that commits, which gives way, and so would be interrupted after each answer.
        let finisher = spawn("remit-answers", move || {
            for (jobs, outcome) in to_finish {
                finish_all(jobs, &outcome);
            }
        })?;
        let committer = Committer { live: live.clone(), store, head, committed };
        let thread = spawn("remit-ledger", move || {
            give_way_to_decisions();
            committer.run_until_closed();
            let _ = finisher.join();
        })?;
        Ok(Self { live, thread: Mutex::new(Some(thread)) })
    }
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<thread::JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(run).doing("start the ledger's thread")
}

fn load(store: &dyn Store) -> Result<(State, Head)> {
    let stored = store.load()?;
    let mut state = State::default();
    state.load(stored.records).doing("load the ledger")?;
    Ok((state, stored.head))
}

impl Ledger for LocalLedger {
    fn submit(&self, mut job: Box<dyn Job>) {
        let mut memory = self.live.memory.lock();
        if let Some(refusal) = memory.refusal.clone() {
            drop(memory);
            return job.finish(Err(refusal));
        }
        let acknowledge = job.run(&mut memory.state);
        let has_changes = memory.state.has_changes();
        if has_changes && !memory.committing {
            self.live.work.notify_one();
        }
        // A job that changed nothing may still have relied on another's change.
        let is_ahead_of_disk = has_changes || memory.committing;
        if acknowledge == Acknowledge::WhenDurable && is_ahead_of_disk {
            return memory.waiting.push(job);
        }
        drop(memory);
        job.finish(Ok(()));
    }

    fn is_failing(&self) -> bool {
        self.live.memory.lock().refusal.is_some()
    }

    fn close(&self) {
        self.live.memory.lock().closing = true;
        self.live.work.notify_one();
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }
}

impl Drop for LocalLedger {
    fn drop(&mut self) {
        self.close();
    }
}

struct Committer {
    live: Arc<Live>,
    store: Box<dyn Store>,
    head: Head,
    committed: mpsc::Sender<Committed>,
}

impl Committer {
    fn run_until_closed(mut self) {
        let live = self.live.clone();
        let mut memory = live.memory.lock();
        loop {
            let is_failing = memory.refusal.is_some();
            if !is_failing && (memory.state.has_changes() || !memory.waiting.is_empty()) {
                self.commit(&mut memory);
            } else if memory.closing {
                memory.refusal = Some(Error::unavailable("Remit is shutting down"));
                return;
            } else if is_failing {
                live.work.wait_for(&mut memory, RETRY_EVERY);
                self.try_to_recover(&mut memory);
            } else {
                live.work.wait(&mut memory);
            }
        }
    }

    /// Jobs go on running while the store writes.
    fn commit(&mut self, memory: &mut MutexGuard<'_, Memory>) {
        let mut commit = next_commit(&mut memory.state, self.head);
        let next_head = commit.as_ref().map_or(self.head, |commit| commit.head);
        let waiting = std::mem::take(&mut memory.waiting);
        memory.committing = true;
        let outcome = MutexGuard::unlocked(memory, || {
            let outcome = self.store.write(self.head, &mut |_| Ok(commit.take()));
            let _ = self.committed.send((waiting, outcome.clone()));
            outcome
        });
        memory.committing = false;
        match outcome {
            Ok(()) => self.head = next_head,
            Err(error) => {
                tracing::error!(%error, "calls that need the ledger are UNAVAILABLE");
                let _ = self.committed.send((std::mem::take(&mut memory.waiting), Err(error.clone())));
                memory.refusal = Some(error);
            }
        }
    }

    /// Starts again from what the store holds, as a restart would.
    fn try_to_recover(&mut self, memory: &mut MutexGuard<'_, Memory>) {
        let reloaded = MutexGuard::unlocked(memory, || {
            let (state, head) = load(&*self.store)?;
            self.store.write(head, &mut |_| Ok(Some(Commit::staying_at(head))))?;
            Ok::<_, Error>((state, head))
        });
        match reloaded {
            Ok((state, head)) => {
                tracing::info!("the ledger is available again");
                memory.state = state;
                memory.refusal = None;
                self.head = head;
            }
            Err(error) => memory.refusal = Some(Error::unavailable(error.to_string())),
        }
    }
}
