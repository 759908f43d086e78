//! The one thread that writes to the registry's store, and that finds out when it can and cannot.

use std::{
    sync::{Arc, atomic::Ordering, mpsc},
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use super::{
    group::{Group, clear_expired},
    published::Published,
};
use crate::{
    clock::now,
    control::Caller,
    engine::Snapshot,
    model::{Error, ErrorKind, Result},
    storage::{priority::give_way_to_decisions, store::Commit},
};

const MAX_GROUP: usize = 256;
const CLEAR_EVERY: Duration = Duration::from_secs(10);
/// How often an idle writer makes sure that it could write.
const CHECK_AFTER_IDLE: Duration = Duration::from_millis(500);

pub(crate) type Operation = Box<dyn FnOnce(&mut Group) + Send>;

pub(crate) struct Job {
    pub run: Operation,
    pub committed: oneshot::Sender<Result<()>>,
}

pub(crate) struct Writer {
    published: Arc<Published>,
    last_cleared: Instant,
}

impl Writer {
    pub(crate) fn new(published: Arc<Published>) -> Self {
        Self { published, last_cleared: Instant::now() }
    }

    /// Returns when the registry is dropped.
    pub(crate) fn run(mut self, queue: &mpsc::Receiver<Job>) {
        // On a shared store, other replicas wait for this thread's lock.
        if !self.published.store.is_shared() {
            give_way_to_decisions();
        }
        loop {
            match queue.recv_timeout(CHECK_AFTER_IDLE) {
                Ok(first) => self.write_jobs([first].into_iter().chain(queue.try_iter()).take(MAX_GROUP)),
                Err(mpsc::RecvTimeoutError::Timeout) => self.check_store(),
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
            self.clear_expired_if_due();
        }
    }

    fn write_jobs(&self, jobs: impl Iterator<Item = Job>) {
        let (operations, waiting): (Vec<_>, Vec<_>) = jobs.map(|job| (job.run, job.committed)).unzip();
        // Whatever the store's fault, it is not the caller's.
        let result = self.commit(operations).map_err(|error| Error { kind: ErrorKind::Unavailable, ..error });
        for committed in waiting {
            let _ = committed.send(result.clone());
        }
    }

    /// Notices a full disk before a revocation meets it, and a recovery although nobody writes.
    fn check_store(&self) {
        match self.published.store.check_room() {
            Err(error) => self.note_failure(&error),
            Ok(()) if self.is_failing() => drop(self.commit(Vec::new())),
            Ok(()) => {}
        }
    }

    fn clear_expired_if_due(&mut self) {
        if self.last_cleared.elapsed() < CLEAR_EVERY || !self.has_expired_records() {
            return;
        }
        let clear: Operation = Box::new(|group| drop(group.run(&Caller::system(), clear_expired)));
        if self.commit(vec![clear]).is_err() || !self.has_expired_records() {
            self.last_cleared = Instant::now();
        }
    }

    fn has_expired_records(&self) -> bool {
        self.published.snapshot.load().records.due(now()).next().is_some()
    }

    fn commit(&self, operations: Vec<Operation>) -> Result<()> {
        let result = self.commit_and_publish(operations);
        match &result {
            Ok(()) => self.note_success(),
            Err(error) => self.note_failure(error),
        }
        result
    }

    /// A snapshot comes into force only after its commit is durable.
    fn commit_and_publish(&self, mut operations: Vec<Operation>) -> Result<()> {
        let published = &*self.published;
        let known = *published.head.borrow();
        let mut to_publish = None;
        published.store.write(known, &mut |missed| {
            if let Some(delta) = missed {
                published.catch_up(delta)?;
            }
            let (snapshot, head) = published.snapshot_at_head();
            let mut group = Group::on(Snapshot::clone(&snapshot), head);
            for operation in operations.drain(..) {
                operation(&mut group);
            }
            let Some((commit, snapshot)) = group.finish() else {
                // Only a commit shows that a failure is over.
                return Ok(self.is_failing().then(|| Commit::staying_at(head)));
            };
            to_publish = Some((commit.head, snapshot));
            Ok(Some(commit))
        })?;
        match to_publish {
            Some((head, snapshot)) => published.publish(head, |_| Ok(snapshot)),
            None => Ok(()),
        }
    }

    fn is_failing(&self) -> bool {
        self.published.cannot_commit.load(Ordering::Relaxed)
    }

    fn note_success(&self) {
        // A small commit can fit into the last page of a file, on a disk that is still full.
        if self.is_failing() && self.published.store.check_room().is_ok() {
            self.published.cannot_commit.store(false, Ordering::Relaxed);
            tracing::info!("the store can be written again");
        }
    }

    fn note_failure(&self, error: &Error) {
        let was_failing = self.published.cannot_commit.swap(true, Ordering::Relaxed);
        if self.published.notice_rewind(error) || !was_failing {
            tracing::error!(%error, "writes are failing");
        }
    }
}
