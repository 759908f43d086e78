//! The snapshot in force, and how it keeps up with a store that other replicas write to.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    engine::{Settings, Snapshot},
    model::{Error, ErrorKind, Report, Result, schema::resource::Kind, text::quoted},
    storage::store::{Delta, Head, Store},
};

/// A notification only hurries this up, so one that is lost costs at most this long.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const STALE: &str = "This replica cannot confirm with its database that it is current.";
const REWOUND: &str = "The database has gone back to an earlier state; this replica's log says how to go on.";

pub(crate) struct Published {
    pub store: Box<dyn Store>,
    pub snapshot: ArcSwap<Snapshot>,
    pub head: watch::Sender<Head>,
    /// Set by the writer. A database that answers reads may still refuse commits.
    pub cannot_commit: AtomicBool,
    /// Set by the follower.
    cannot_follow: AtomicBool,
    /// The writer and the follower both publish.
    publishing: Mutex<()>,
    /// Set if the store is shared.
    pub max_staleness: Option<Duration>,
    opened: Instant,
    /// When the last successful look at the store began, in milliseconds since `opened`.
    confirmed: AtomicU64,
    rewound: AtomicBool,
}

impl Published {
    pub(crate) fn load(store: Box<dyn Store>, settings: Settings, max_staleness: Duration) -> Result<Self> {
        let (opened, delta) = (Instant::now(), store.load()?);
        if delta.head.revision == 0 && delta.head.events > 0 {
            return Err(Error::unavailable("the store holds a restore that did not finish; run `remit restore` again"));
        }
        Ok(Self {
            head: watch::Sender::new(delta.head),
            snapshot: ArcSwap::from_pointee(caught_up(&Snapshot::new(settings), delta)?),
            max_staleness: store.is_shared().then_some(max_staleness),
            store,
            opened,
            cannot_commit: AtomicBool::new(false),
            cannot_follow: AtomicBool::new(false),
            publishing: Mutex::new(()),
            confirmed: AtomicU64::new(0),
            rewound: AtomicBool::new(false),
        })
    }

    pub(crate) fn snapshot_at_head(&self) -> (Arc<Snapshot>, Head) {
        let _none_publishing = self.publishing.lock();
        (self.snapshot.load_full(), *self.head.borrow())
    }

    pub(crate) fn writes_are_failing(&self) -> bool {
        self.cannot_commit.load(Ordering::Relaxed) || self.cannot_follow.load(Ordering::Relaxed)
    }

    /// Why the snapshot must not be answered from, if it must not.
    #[inline]
    pub(crate) fn why_stale(&self) -> Option<&'static str> {
        let bound = self.max_staleness?;
        if self.rewound.load(Ordering::Acquire) {
            return Some(REWOUND);
        }
        let confirmed = Duration::from_millis(self.confirmed.load(Ordering::Acquire));
        (self.opened.elapsed() > confirmed + bound).then_some(STALE)
    }

    /// Looks at the store once, and then waits for a reason to look again.
    pub(crate) fn follow(&self) {
        let (began, known) = (self.opened.elapsed(), *self.head.borrow());
        let result = self.store.changes(known).and_then(|delta| delta.map_or(Ok(()), |delta| self.catch_up(delta)));
        let was_failing = self.cannot_follow.swap(result.is_err(), Ordering::Relaxed);
        match result {
            Ok(()) => {
                self.confirmed.store(began.as_millis() as u64, Ordering::Release);
                if was_failing {
                    tracing::info!("the database answers again");
                }
            }
            Err(error) => {
                if self.notice_rewind(&error) || !was_failing {
                    tracing::error!(%error, "cannot confirm that this replica is current");
                }
            }
        }
        self.store.wait_for_change(self.max_staleness.map_or(LOOK_EVERY, |bound| LOOK_EVERY.min(bound / 4)));
    }

    /// Following a restored database would bring revoked grants back with nobody having said so. Says whether
    /// this is news.
    pub(crate) fn notice_rewind(&self, error: &Error) -> bool {
        error.kind == ErrorKind::Conflict && !self.rewound.swap(true, Ordering::AcqRel)
    }

    /// A delta holds the latest of everything that changed since an earlier head, so it fits any later one.
    pub(crate) fn catch_up(&self, delta: Delta) -> Result<()> {
        self.publish(delta.head, |current| caught_up(current, delta))
    }

    pub(crate) fn publish(&self, head: Head, next: impl FnOnce(&Snapshot) -> Result<Snapshot>) -> Result<()> {
        let _only_one = self.publishing.lock();
        // Freeing the old snapshot can take a while, and falls to its last holder: let that be this thread.
        let old = self.snapshot.load_full();
        if head.revision > old.revision {
            self.snapshot.store(Arc::new(next(&old)?));
            self.head.send_replace(head);
        }
        Ok(())
    }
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
