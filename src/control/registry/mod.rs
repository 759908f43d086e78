//! The snapshot in force, and the one thread that writes.
//!
//! The thread takes every write that is waiting, runs them in order, commits them together, publishes the
//! result and only then answers them. Readers never take a lock that it holds.

mod group;
mod published;

use std::{
    sync::{Arc, atomic::Ordering, mpsc},
    thread,
    time::{Duration, Instant},
};

use arc_swap::Guard;
use tokio::sync::{oneshot, watch};

use self::{
    group::{Group, clear_expired},
    published::Published,
};
use super::Caller;
use crate::{
    clock::now,
    engine::{Settings, Snapshot},
    model::{Error, ErrorKind, Problem, Result, error::Doing},
    policy::transaction::Transaction,
    storage::{
        priority::give_way_to_decisions,
        store::{Head, Store},
    },
};

const MAX_WAITING_WRITES: usize = 4096;
const MAX_GROUP: usize = 256;
const CLEAR_EVERY: Duration = Duration::from_secs(10);
/// How long a call's `min_revision` may keep it waiting.
const CATCH_UP_WAIT: Duration = Duration::from_secs(1);

struct Job {
    run: Box<dyn FnOnce(&mut Group) + Send>,
    committed: oneshot::Sender<Result<()>>,
}

pub struct Registry {
    shared: Arc<Published>,
    jobs: mpsc::SyncSender<Job>,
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
        let shared = Arc::new(Published::load(store, settings, max_staleness)?);
        let (jobs, queue) = mpsc::sync_channel(MAX_WAITING_WRITES);
        let (writer, follower) = (shared.clone(), Arc::downgrade(&shared));
        let thread = |name: &str| thread::Builder::new().name(name.into());
        thread("remit-writer").spawn(move || write_all(&writer, &queue)).doing("start the writer's thread")?;
        if shared.store.is_shared() {
            let follow = move || {
                let mut was_failing = false;
                std::iter::from_fn(|| follower.upgrade()).for_each(|published| published.follow(&mut was_failing));
            };
            thread("remit-follower").spawn(follow).doing("start the follower's thread")?;
        }
        Ok(Self { shared, jobs })
    }

    #[inline]
    pub fn why_stale(&self) -> Option<&'static str> {
        self.shared.why_stale()
    }

    /// Waits briefly for a revision that another replica has acknowledged, and says whether it is in force.
    pub async fn reach(&self, revision: u64) -> bool {
        if self.shared.max_staleness.is_some() && self.current().revision < revision {
            self.shared.store.hurry();
            let _ = tokio::time::timeout(CATCH_UP_WAIT, self.head().wait_for(|head| head.revision >= revision)).await;
        }
        self.current().revision >= revision
    }

    /// Cheaper than [`Self::snapshot`], for use that does not span an `await`.
    #[inline]
    pub fn current(&self) -> Guard<Arc<Snapshot>> {
        self.shared.snapshot.load()
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.shared.snapshot.load_full()
    }

    /// Changes just after each new snapshot is in force.
    pub fn head(&self) -> watch::Receiver<Head> {
        self.shared.head.subscribe()
    }

    /// The snapshot in force, and the head that goes with it.
    pub fn snapshot_at_head(&self) -> (Arc<Snapshot>, Head) {
        self.shared.snapshot_at_head()
    }

    pub fn store(&self) -> &dyn Store {
        &*self.shared.store
    }

    pub fn writes_are_failing(&self) -> bool {
        self.shared.writes_failing.load(Ordering::Relaxed)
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

fn write_all(shared: &Published, queue: &mpsc::Receiver<Job>) {
    // On a shared store, other replicas wait for this thread's lock.
    if !shared.store.is_shared() {
        give_way_to_decisions();
    }
    let mut cleared = Instant::now();
    let is_any_due = || shared.snapshot.load().records.due(now()).next().is_some();
    loop {
        match queue.recv_timeout(CLEAR_EVERY) {
            Ok(first) => write_group(shared, [first].into_iter().chain(queue.try_iter()).take(MAX_GROUP).collect()),
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
        }
        if cleared.elapsed() >= CLEAR_EVERY && is_any_due() {
            let run = Box::new(|group: &mut Group| drop(group.run(&Caller::system(), clear_expired)));
            write_group(shared, vec![Job { run, committed: oneshot::channel().0 }]);
            if shared.writes_failing.load(Ordering::Relaxed) || !is_any_due() {
                cleared = Instant::now();
            }
        }
    }
}

fn write_group(shared: &Published, jobs: Vec<Job>) {
    let (mut runs, answers): (Vec<_>, Vec<_>) = jobs.into_iter().map(|job| (job.run, job.committed)).unzip();
    let (mut written, known) = (None, *shared.head.borrow());
    let result = shared.store.write(known, &mut |missed| {
        missed.map(|delta| shared.catch_up(delta)).transpose()?;
        let (snapshot, head) = shared.snapshot_at_head();
        let mut group = Group::on(Snapshot::clone(&snapshot), head);
        runs.drain(..).for_each(|run| run(&mut group));
        let (commit, snapshot) = group.finish().unzip();
        written = commit.as_ref().map(|commit| commit.head).zip(snapshot);
        Ok(commit)
    });
    let result =
        result.and_then(|()| written.map_or(Ok(()), |(head, snapshot)| shared.publish(head, |_| Ok(snapshot))));
    let was_failing = shared.writes_failing.swap(result.is_err(), Ordering::Relaxed);
    let result = result.map_err(|error| {
        if shared.notice_rewind(&error) || !was_failing {
            tracing::error!(%error, "writes are failing");
        }
        Error { kind: ErrorKind::Unavailable, ..error }
    });
    answers.into_iter().for_each(|answer| drop(answer.send(result.clone())));
}
