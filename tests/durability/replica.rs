//! A replica, on a shared store in memory that can go back, go silent, or refuse commits.

use std::{
    ops::RangeInclusive,
    sync::{Arc, Mutex},
    time::Duration,
};

use prost::Message;
use remit::{
    Error, ErrorKind, Result, Settings,
    internals::{
        control::{Caller, Control, Observer, Parts, Registry, loss, upkeep},
        engine::Spent,
        storage::{Build, Commit, Delta, Head, Record, Store, Stores},
    },
    pb,
};
use tempfile::TempDir;

use crate::support::{assert_mentions, eventually};

const LONG: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Content {
    commits: Vec<Commit>,
    is_silent: bool,
    is_read_only: bool,
}

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<Content>>);

impl Content {
    fn all(&self) -> Delta {
        let records: std::collections::BTreeMap<_, _> = self.commits.iter().flat_map(|it| it.records.clone()).collect();
        let records: Vec<Record> = records.into_iter().filter(|(_, value)| value.is_some()).collect();
        Delta { head: self.commits.last().map(|commit| commit.head).unwrap_or_default(), whole: true, records }
    }

    fn since(&self, known: Head) -> Result<Option<Delta>> {
        if self.is_silent {
            return Err(Error::unavailable("silence"));
        }
        if known.revision > 0 && !self.commits.iter().any(|commit| commit.head == known) {
            return Err(Error::new(ErrorKind::Conflict, "", "it has gone back"));
        }
        Ok(Some(self.all()).filter(|all| all.head != known))
    }
}

impl Store for Memory {
    fn load(&self) -> Result<Delta> {
        Ok(self.0.lock().unwrap().all())
    }

    fn write(&self, known: Head, build: Build<'_>) -> Result<()> {
        let mut content = self.0.lock().unwrap();
        let commit = build(content.since(known)?)?;
        if commit.is_some() && content.is_read_only {
            return Err(Error::unavailable("read only"));
        }
        content.commits.extend(commit);
        Ok(())
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn changes(&self, known: Head) -> Result<Option<Delta>> {
        self.0.lock().unwrap().since(known)
    }

    fn wait_for_change(&self, _: Duration) {
        std::thread::sleep(Duration::from_millis(10));
    }

    fn events(&self, _: RangeInclusive<u64>) -> Result<Vec<(u64, Vec<u8>)>> {
        Ok(Vec::new())
    }
}

#[derive(Default)]
struct Database {
    registry: Memory,
    ledger: Memory,
}

impl Database {
    fn stores(&self) -> Stores {
        Stores { registry: Box::new(self.registry.clone()), ledger: Box::new(self.ledger.clone()) }
    }
}

fn add(store: &dyn Store, records: Vec<Record>) {
    let known = store.load().unwrap().head;
    let mut commit = Some(Commit { head: known.at(known.revision + 1), records, events: Vec::new() });
    store.write(known, &mut |_| Ok(commit.take())).unwrap();
}

#[tokio::test]
async fn a_database_that_went_back_while_the_replica_was_stopped_is_refused_until_that_is_accepted() {
    for name in ["store", "ledger"] {
        let (database, dir) = (Database::default(), TempDir::new().unwrap());
        let start = || database.stores().witnessed_in(dir.path());
        let stores = start().unwrap();
        for _ in 0..2 {
            [&stores.registry, &stores.ledger].into_iter().for_each(|store| add(&**store, Vec::new()));
        }
        start().unwrap();
        // Another replica has since written the same revision anew.
        let restored = if name == "store" { &database.registry } else { &database.ledger };
        restored.0.lock().unwrap().commits.pop();
        add(restored, Vec::new());
        assert_mentions(&start().err().unwrap().to_string(), &[&format!("witness.{name}"), "remit accept-loss"]);

        let losses = loss::accept_in_replica(dir.path(), || Ok(database.stores()), Settings::default()).await.unwrap();
        assert_eq!(losses.iter().map(|loss| loss.store).collect::<Vec<_>>(), [name]);
        let stored = database.registry.0.lock().unwrap().commits.last().unwrap().events[0].clone();
        let event = pb::AuditEvent::decode(&stored[32..]).unwrap();
        assert_eq!([event.action, event.target], ["store.accept_loss", name]);
        start().unwrap();
    }
}

#[tokio::test]
async fn writes_are_failing_until_a_commit_succeeds_although_reads_work() {
    let store = Memory::default();
    let registry = Registry::open(Box::new(store.clone()), Settings::default(), LONG).unwrap();
    store.0.lock().unwrap().is_read_only = true;
    let write = registry.write(Caller::system(), |transaction| {
        transaction.events.push(pb::AuditEvent::default());
        Ok(())
    });
    assert!(write.await.is_err());
    // Time for both the follower and the writer to look again.
    tokio::time::sleep(Duration::from_millis(700)).await;
    assert!(registry.writes_are_failing());
    store.0.lock().unwrap().is_read_only = false;
    eventually("it recovers", async || !registry.writes_are_failing()).await;
}

/// It may not know that a window has been lengthened, and would forget usage that still counts.
#[tokio::test]
async fn a_stale_replica_sweeps_no_ledger() {
    let (database, dir) = (Database::default(), TempDir::new().unwrap());
    add(&database.ledger, vec![("challenge/expired".into(), Some(Spent { expires: 1 }.encode_to_vec()))]);
    database.registry.0.lock().unwrap().is_silent = true;
    let parts = Parts {
        stores: database.stores(),
        log: None,
        index_dir: dir.path().into(),
        settings: Settings::default(),
        max_staleness: Duration::from_millis(200),
        replica: "stale".into(),
        observer: Observer::new(None),
    };
    let control = Control::open(parts).unwrap();
    let is_swept = || database.ledger.load().unwrap().records.is_empty();
    let watch = async {
        // Upkeep comes round every second.
        tokio::time::sleep(Duration::from_millis(2500)).await;
        assert!(!is_swept());
        database.registry.0.lock().unwrap().is_silent = false;
        eventually("it sweeps once it is current", async || is_swept()).await;
    };
    tokio::select! {
        () = upkeep::run(&control, LONG) => unreachable!(),
        () = watch => {}
    }
}
