//! Makes the engine's [`State`] durable, and lets calls use it one at a time, in the order that they came.

pub mod local;
pub mod shared;

use tokio::sync::oneshot;

use super::store::{Commit, Head};
use crate::{
    engine::state::State,
    model::{Result, error::Doing},
};

/// When a job's result may be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tell {
    AtOnce,
    /// Once everything that it changed or relied on is on disk.
    WhenDurable,
}

pub trait Job: Send {
    /// Called at most once, with no other job running anywhere.
    fn run(&mut self, state: &mut State) -> Tell;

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

impl dyn Ledger {
    /// Submits `run` now, and returns a future of its result.
    pub fn transact<T: Send + 'static, F: FnOnce(&mut State) -> (T, Tell) + Send + 'static>(
        &self,
        run: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let (answer, result) = oneshot::channel();
        self.submit(Box::new(Transaction { run: Some(run), value: None, answer }));
        async { result.await.doing("use the ledger")? }
    }

    /// [`Self::transact`] for what changes nothing, or nothing that a crash must not undo.
    pub fn look<T: Send + 'static>(
        &self,
        run: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.transact(|state| (run(state), Tell::AtOnce))
    }
}

struct Transaction<T, F> {
    run: Option<F>,
    value: Option<T>,
    answer: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnOnce(&mut State) -> (T, Tell) + Send> Job for Transaction<T, F> {
    fn run(&mut self, state: &mut State) -> Tell {
        let (value, tell) = self.run.take().map(|run| run(state)).unzip();
        self.value = value;
        tell.unwrap_or(Tell::AtOnce)
    }

    fn finish(self: Box<Self>, outcome: Result<()>) {
        let Self { value, answer, .. } = *self;
        if let Some(result) = outcome.map(|()| value).transpose() {
            let _ = answer.send(result);
        }
    }
}

/// What has changed in `state` as the next commit after `head`, which moves on to it.
fn next_commit(state: &mut State, head: &mut Head) -> Option<Commit> {
    state.has_changes().then(|| {
        *head = head.at(head.revision + 1);
        Commit { head: *head, records: state.take_changes(), events: Vec::new() }
    })
}
