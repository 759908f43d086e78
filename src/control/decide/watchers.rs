//! Wakes the watchers whose views a write may have changed, and no others.
//!
//! Each watcher names the records that its view is made from. One task compares each new snapshot with the last,
//! which costs in proportion to what changed, and looks those records up.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    control::Control,
    model::{names::ids::Name, schema::resource::Kind},
};

/// A replica goes stale with no write.
const CHECK_FRESHNESS_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    /// By the key that it is stored under. It need not exist.
    Record(Kind, Name),
    Any(Kind),
    /// The snapshot can no longer be answered from.
    Staleness,
}

#[derive(Default)]
struct Index {
    /// Changes up to this revision have been told.
    revision: u64,
    by_topic: HashMap<Topic, HashMap<u64, Arc<Notify>>>,
}

impl Index {
    fn wake(&self, topic: &Topic) {
        for watcher in self.by_topic.get(topic).into_iter().flat_map(HashMap::values) {
            watcher.notify_one();
        }
    }

    fn remove(&mut self, topic: &Topic, watcher: u64) {
        let Some(watchers) = self.by_topic.get_mut(topic) else { return };
        watchers.remove(&watcher);
        if watchers.is_empty() {
            self.by_topic.remove(topic);
        }
    }
}

#[derive(Default)]
pub(crate) struct Watchers {
    index: Mutex<Index>,
    next_id: AtomicU64,
    looks: AtomicU64,
}

impl Watchers {
    /// Follows the registry for as long as the server runs.
    pub(crate) async fn follow(&self, control: &Control) {
        let mut head = control.registry.head();
        let mut earlier = control.registry.snapshot();
        self.index.lock().revision = earlier.revision;
        loop {
            let _ = tokio::time::timeout(CHECK_FRESHNESS_EVERY, head.changed()).await;
            let latest = control.registry.snapshot();
            let changed = latest.records.changed_since(&earlier.records);
            earlier = latest;
            let kinds: HashSet<_> = changed.iter().map(|(kind, _)| *kind).collect();

            let mut index = self.index.lock();
            index.revision = earlier.revision;
            for (kind, key) in changed {
                index.wake(&Topic::Record(kind, key));
            }
            for kind in kinds {
                index.wake(&Topic::Any(kind));
            }
            if control.registry.why_stale().is_some() {
                index.wake(&Topic::Staleness);
            }
        }
    }

    pub(crate) fn subscribe(self: &Arc<Self>) -> Subscription {
        let id = self.next_id.fetch_add(1, Relaxed);
        Subscription { watchers: self.clone(), id, woken: Arc::default(), topics: Vec::new() }
    }

    /// How many views have been worked out for watchers.
    pub(crate) fn looks(&self) -> u64 {
        self.looks.load(Relaxed)
    }
}

pub(crate) struct Subscription {
    watchers: Arc<Watchers>,
    id: u64,
    woken: Arc<Notify>,
    topics: Vec<Topic>,
}

impl Subscription {
    /// Call this after each look, with what the view at `revision` was made from.
    pub(crate) fn renew(&mut self, topics: Vec<Topic>, revision: u64) {
        self.watchers.looks.fetch_add(1, Relaxed);
        if topics == self.topics {
            return;
        }
        let mut index = self.watchers.index.lock();
        for topic in &self.topics {
            index.remove(topic, self.id);
        }
        for topic in &topics {
            index.by_topic.entry(topic.clone()).or_default().insert(self.id, self.woken.clone());
        }
        self.topics = topics;
        // A later change to one of the new topics was told before this watcher had named it.
        if index.revision > revision {
            self.woken.notify_one();
        }
    }

    /// A change that came since the last wait counts too.
    pub(crate) async fn woken(&self) {
        self.woken.notified().await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut index = self.watchers.index.lock();
        for topic in &self.topics {
            index.remove(topic, self.id);
        }
    }
}
