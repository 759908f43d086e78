//! The snapshot in force, and the one thread that writes.
//!
//! The thread takes every write that is waiting, runs them in order, commits them together, publishes the
//! result and only then answers them. Readers never take a lock that it holds.

mod group;
mod published;
mod writer;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use arc_swap::Guard;
use tokio::sync::{oneshot, watch};

use self::{
    group::Group,
    published::Published,
    writer::{Job, Writer},
};
use super::Caller;
use crate::{
    engine::{Settings, Snapshot},
    model::{Error, ErrorKind, Problem, Result, error::Doing},
    policy::transaction::Transaction,
    storage::store::{Head, Store},
};

const MAX_WAITING_WRITES: usize = 4096;
/// How long a call's `min_revision` may keep it waiting.
const CATCH_UP_WAIT: Duration = Duration::from_secs(1);

pub struct Registry {
    published: Arc<Published>,
    jobs: mpsc::SyncSender<Job>,
    index_dir: PathBuf,
}

/// What a write returned, and what it came to.
pub struct Written<T> {
    pub value: T,
    pub revision: u64,
    pub warnings: Vec<Problem>,
}

impl Registry {
    /// With a shared store, the snapshot is trusted for `max_staleness` after it was last known to be current.
    pub fn open(store: Box<dyn Store>, settings: Settings, max_staleness: Duration) -> Result<Self> {
        let published = Arc::new(Published::load(store, settings, max_staleness)?);
        let (jobs, queue) = mpsc::sync_channel(MAX_WAITING_WRITES);
        let thread = |name: &str| thread::Builder::new().name(name.into());
        let writer = Writer::new(published.clone());
        thread("remit-writer").spawn(move || writer.run(&queue)).doing("start the writer's thread")?;
        if published.store.is_shared() {
            let while_open = Arc::downgrade(&published);
            let follow = move || {
                while let Some(published) = while_open.upgrade() {
                    published.follow();
                }
            };
            thread("remit-follower").spawn(follow).doing("start the follower's thread")?;
        }
        Ok(Self { published, jobs, index_dir: PathBuf::new() })
    }

    /// For a registry whose audit events will be searched.
    pub fn with_index_dir(self, index_dir: PathBuf) -> Self {
        Self { index_dir, ..self }
    }

    /// Where the index of audit events is kept. The folder may not exist yet.
    pub fn index_dir(&self) -> &Path {
        &self.index_dir
    }

    #[inline]
    pub fn why_stale(&self) -> Option<&'static str> {
        self.published.why_stale()
    }

    /// Waits briefly for a revision that another replica has acknowledged, and says whether it is in force.
    pub async fn reach(&self, revision: u64) -> bool {
        if self.published.max_staleness.is_some() && self.current().revision < revision {
            self.published.store.hurry();
            let _ = tokio::time::timeout(CATCH_UP_WAIT, self.head().wait_for(|head| head.revision >= revision)).await;
        }
        self.current().revision >= revision
    }

    /// Cheaper than [`Self::snapshot`], for use that does not span an `await`.
    #[inline]
    pub fn current(&self) -> Guard<Arc<Snapshot>> {
        self.published.snapshot.load()
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.published.snapshot.load_full()
    }

    /// Changes just after each new snapshot is in force.
    pub fn head(&self) -> watch::Receiver<Head> {
        self.published.head.subscribe()
    }

    /// The snapshot in force, and the head that goes with it.
    pub fn snapshot_at_head(&self) -> (Arc<Snapshot>, Head) {
        self.published.snapshot_at_head()
    }

    pub fn store(&self) -> &dyn Store {
        &*self.published.store
    }

    /// Whether a revocation would fail just now. It clears by itself once the store takes a commit.
    pub fn writes_are_failing(&self) -> bool {
        self.published.writes_are_failing()
    }

    /// Runs `operation` as one atomic write, and returns once that is durable and in force.
    pub async fn write<T: Send + 'static>(
        &self,
        caller: Caller,
        operation: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<Written<T>> {
        let ((ran, result), (committed, commit)) = (oneshot::channel(), oneshot::channel());
        let run = Box::new(move |group: &mut Group| drop(ran.send(group.run(&caller, operation))));
        self.jobs.try_send(Job { run, committed }).map_err(|error| match error {
            mpsc::TrySendError::Full(_) => Error::new(ErrorKind::Exhausted, "", "too many writes are waiting; retry"),
            mpsc::TrySendError::Disconnected(_) => Error::unavailable("the writer has stopped; restart Remit"),
        })?;
        commit.await.doing("finish the write")??;
        result.await.doing("finish the write")?
    }
}
