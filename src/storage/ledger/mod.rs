//! Makes the engine's [`State`] durable, and lets calls use it one at a time, in the order that they came.

pub(crate) mod local;
pub(crate) mod shared;

use tokio::sync::oneshot;

use self::{local::LocalLedger, shared::SharedLedger};
use super::store::{Commit, Head, Store};
use crate::{
    engine::state::State,
    model::{Error, Result, error::Doing},
};

/// When a job's caller may be given its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acknowledge {
    AtOnce,
    /// Once everything that it changed or relied on is on disk.
    WhenDurable,
}

pub trait Job: Send {
    /// Called at most once, with no other job running anywhere.
    fn run(&mut self, state: &mut State) -> Acknowledge;

    /// About how much memory it holds while it waits to run.
    fn size(&self) -> usize {
        256
    }

    /// Called exactly once. After an error, what `run` did may or may not stand.
    fn finish(self: Box<Self>, outcome: Result<()>);
}

pub trait Ledger: Send + Sync {
    /// Never waits for a disk or a network. A job submitted later sees what this one did.
    fn submit(&self, job: Box<dyn Job>);

    fn is_failing(&self) -> bool;

    /// Blocks until every job has finished.
    fn close(&self);
}

/// Loads the ledger that `store` holds.
pub(crate) fn open(store: Box<dyn Store>) -> Result<Box<dyn Ledger>> {
    if store.is_shared() { Ok(Box::new(SharedLedger::open(store)?)) } else { Ok(Box::new(LocalLedger::open(store)?)) }
}

impl dyn Ledger {
    /// Submits `run` now, and returns a future of its result.
    pub fn transact<T: Send + 'static, F: FnOnce(&mut State) -> (T, Acknowledge) + Send + 'static>(
        &self,
        run: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let (answer, result) = oneshot::channel();
        self.submit(Box::new(Transaction { run: Some(run), value: None, answer }));
        async { result.await.doing("use the ledger")? }
    }

    /// Reads the state as the jobs before this one left it, which may not be on disk yet.
    pub fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&State) -> T + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.transact(|state| (read(state), Acknowledge::AtOnce))
    }

    /// Makes a change that a crash may undo: the result does not wait for the disk.
    pub fn change_without_waiting<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.transact(|state| (change(state), Acknowledge::AtOnce))
    }
}

struct Transaction<T, F> {
    run: Option<F>,
    value: Option<T>,
    answer: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnOnce(&mut State) -> (T, Acknowledge) + Send> Job for Transaction<T, F> {
    fn run(&mut self, state: &mut State) -> Acknowledge {
        let Some(run) = self.run.take() else { return Acknowledge::AtOnce };
        let (value, acknowledge) = run(state);
        self.value = Some(value);
        acknowledge
    }

    fn finish(self: Box<Self>, outcome: Result<()>) {
        let result = match (outcome, self.value) {
            (Ok(()), Some(value)) => Ok(value),
            (Ok(()), None) => Err(Error::unavailable("the ledger did not run the job")),
            (Err(error), _) => Err(error),
        };
        // The caller may have stopped waiting.
        let _ = self.answer.send(result);
    }
}

fn finish_all(jobs: Vec<Box<dyn Job>>, outcome: &Result<()>) {
    for job in jobs {
        job.finish(outcome.clone());
    }
}

/// What has changed in `state`, as the commit that follows `head`.
fn next_commit(state: &mut State, head: Head) -> Option<Commit> {
    if !state.has_changes() {
        return None;
    }
    Some(Commit { head: head.at(head.revision + 1), records: state.take_changes(), events: Vec::new() })
}
