//! The snapshot in force, and the one thread that replaces it.
//!
//! The thread takes every write that is waiting, runs them in order, commits them together, publishes the
//! result and only then answers them. Readers never take a lock that it holds.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use arc_swap::{ArcSwap, Guard};
use tokio::sync::{oneshot, watch};

use super::{
    Caller, audit, now,
    transaction::{Outcome, Transaction},
};
use crate::{
    engine::{Settings, Snapshot},
    model::{Error, ErrorKind, Problem, Report, Result, error::Doing, resource::Kind, text::quoted},
    store::{Commit, Delta, Head, Store},
};

const MAX_WAITING_WRITES: usize = 4096;
const MAX_GROUP: usize = 256;
const CLEAR_EVERY: Duration = Duration::from_secs(10);
/// Clearing shares the queue with writes, so it does a little at a time.
const MAX_CLEARED: usize = 5000;

struct Job {
    run: Box<dyn FnOnce(&mut Group) + Send>,
    committed: oneshot::Sender<Result<()>>,
}

struct Shared {
    store: Box<dyn Store>,
    snapshot: ArcSwap<Snapshot>,
    head: watch::Sender<Head>,
    writes_failing: AtomicBool,
}

pub struct Registry {
    shared: Arc<Shared>,
    jobs: mpsc::SyncSender<Job>,
}

/// What a write returned, and what it came to.
pub struct Written<T> {
    pub value: T,
    pub revision: u64,
    pub warnings: Vec<Problem>,
}

impl Registry {
    pub fn open(store: Box<dyn Store>, settings: Settings) -> Result<Self> {
        let delta = store.load()?;
        if delta.head.revision == 0 && delta.head.events > 0 {
            return Err(Error::unavailable("the store holds a restore that did not finish; run `remit restore` again"));
        }
        let head = watch::Sender::new(delta.head);
        let snapshot = ArcSwap::from_pointee(caught_up(&Snapshot::new(settings), delta)?);
        let shared = Arc::new(Shared { store, snapshot, head, writes_failing: AtomicBool::new(false) });
        let (jobs, queue) = mpsc::sync_channel(MAX_WAITING_WRITES);
        let writer = shared.clone();
        let thread = thread::Builder::new().name("remit-writer".into()).spawn(move || writer.write_all(&queue));
        thread.doing("start the writer's thread")?;
        Ok(Self { shared, jobs })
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
        loop {
            let (head, snapshot) = (*self.shared.head.borrow(), self.snapshot());
            if head.revision == snapshot.revision {
                return (snapshot, head);
            }
            thread::yield_now();
        }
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

impl Shared {
    fn write_all(&self, queue: &mpsc::Receiver<Job>) {
        let mut next_clearing = std::time::Instant::now();
        loop {
            match queue.recv_timeout(CLEAR_EVERY) {
                Ok(first) => self.write_group([first].into_iter().chain(queue.try_iter()).take(MAX_GROUP).collect()),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
            if next_clearing.elapsed() >= CLEAR_EVERY && self.snapshot.load().records.due(now()).next().is_some() {
                let run = Box::new(|group: &mut Group| drop(group.run(&Caller::system(), clear_expired)));
                self.write_group(vec![Job { run, committed: oneshot::channel().0 }]);
                if self.writes_failing.load(Ordering::Relaxed) || self.snapshot.load().records.due(now()).count() == 0 {
                    next_clearing = std::time::Instant::now();
                }
            }
        }
    }

    fn write_group(&self, jobs: Vec<Job>) {
        let (mut runs, answers): (Vec<_>, Vec<_>) = jobs.into_iter().map(|job| (job.run, job.committed)).unzip();
        let (mut written, known) = (None, *self.head.borrow());
        let result = self.store.write(known, &mut |missed| {
            missed.map(|delta| self.catch_up(delta)).transpose()?;
            let snapshot = Snapshot::clone(&self.snapshot.load());
            let mut group = Group { snapshot, head: *self.head.borrow(), records: BTreeMap::new(), events: Vec::new() };
            runs.drain(..).for_each(|run| run(&mut group));
            let Group { snapshot, head, records, events } = group;
            written = (head != *self.head.borrow()).then_some((snapshot, head));
            Ok(written.is_some().then(|| Commit { head, records: records.into_iter().collect(), events }))
        });
        let was_failing = self.writes_failing.swap(result.is_err(), Ordering::Relaxed);
        // Freeing the old snapshot can take a while, and falls to its last holder: let that be this thread.
        let _old = self.snapshot.load_full();
        match (&result, written) {
            (Ok(()), Some((snapshot, head))) => self.publish(snapshot, head),
            (Err(error), _) if !was_failing => tracing::error!(%error, "writes are failing"),
            _ => {}
        }
        answers.into_iter().for_each(|answer| drop(answer.send(result.clone())));
    }

    fn catch_up(&self, delta: Delta) -> Result<()> {
        let head = delta.head;
        caught_up(&self.snapshot.load_full(), delta).map(|snapshot| self.publish(snapshot, head))
    }

    fn publish(&self, snapshot: Snapshot, head: Head) {
        self.snapshot.store(Arc::new(snapshot));
        self.head.send_replace(head);
    }
}

/// The writes of one commit, so far.
struct Group {
    snapshot: Snapshot,
    head: Head,
    records: BTreeMap<String, Option<Vec<u8>>>,
    events: Vec<Vec<u8>>,
}

impl Group {
    /// A write that fails leaves the group as it was.
    fn run<T>(
        &mut self,
        caller: &Caller,
        operation: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<Written<T>> {
        let time = now();
        let actor = caller.current(&self.snapshot, time)?.clone();
        let (value, Outcome { snapshot, changes, events, warnings, notes }) =
            Transaction::run(&self.snapshot, &actor, time, operation)?;
        if !(changes.is_empty() && events.is_empty()) {
            self.head.revision = snapshot.revision;
            for change in changes {
                let bytes = snapshot.records.bytes(change.kind, &change.key).map(|bytes| bytes.to_vec());
                self.records.insert(change.kind.record_name(&change.key), bytes);
                self.events
                    .extend(audit::describe(change).map(|event| audit::seal(event, &actor, time, &mut self.head)));
            }
            self.events.extend(events.into_iter().map(|event| audit::seal(event, &actor, time, &mut self.head)));
            self.snapshot = snapshot;
        }
        Ok(Written { value, revision: self.head.revision, warnings: [warnings, notes].concat() })
    }
}

fn clear_expired(transaction: &mut Transaction<'_>) -> Result<()> {
    let due = transaction.base.records.due(transaction.now).take(MAX_CLEARED);
    due.for_each(|(kind, key)| transaction.remove(kind, key));
    Ok(())
}

/// `snapshot` with the store's changes. A record that does not compile is an error, never skipped:
/// it may be the rule that blocks.
fn caught_up(snapshot: &Snapshot, delta: Delta) -> Result<Snapshot> {
    let mut snapshot = if delta.whole { Snapshot::new(snapshot.settings.clone()) } else { snapshot.clone() };
    snapshot.revision = delta.head.revision;
    for (name, value) in delta.records {
        let mut apply = || -> Result<(), String> {
            let (kind, key) = name.split_once('/').ok_or("it has no kind")?;
            let kind = *Kind::ALL.iter().find(|it| it.name() == kind).ok_or("its kind is unknown")?;
            let mut report = Report::default();
            match &value {
                Some(bytes) => snapshot.put(&kind.decode(bytes).map_err(|error| error.to_string())?, &mut report),
                None => drop(snapshot.remove(kind, key)),
            }
            report.result().map_err(|error| error.to_string())
        };
        apply().map_err(|cause| Error::unavailable(format!("cannot load the stored {}: {cause}", quoted(&name))))?;
    }
    Ok(snapshot)
}
