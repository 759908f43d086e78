//! What every `Store` and `Ledger` must do.

use std::{fs::File, thread};

use futures_executor::block_on;
use futures_util::future::join_all;
use remit::{
    Error, State,
    internals::{
        engine::Spent,
        storage::{Acknowledge, Commit, Head, Ledger, LocalLedger, Record, SharedLedger, SledStore, Store},
    },
};
use tempfile::TempDir;

/// Opens the same store each time, which is empty at first.
pub type Open<'a> = &'a dyn Fn() -> Box<dyn Store>;

pub const CASES: [fn(Open<'_>); 7] = [
    commits_outlive_the_store,
    a_write_that_declines_or_fails_changes_nothing,
    large_commits_come_back_whole,
    events_are_read_by_range,
    jobs_run_in_the_order_that_they_came,
    jobs_from_many_threads_run_one_at_a_time,
    a_closed_ledger_has_finished_its_jobs_and_takes_no_more,
];

#[test]
fn sled_conforms() {
    for case in CASES {
        let parent = TempDir::new().unwrap();
        let dir = parent.path().join("store");
        case(&|| {
            // sled's threads let go of its lock a little after the drop.
            File::open(dir.join("db")).iter().for_each(|file| file.lock().unwrap());
            Box::new(SledStore::open(&dir).unwrap())
        });
    }
}

pub fn put(key: &str, value: impl Into<Vec<u8>>) -> Record {
    (key.into(), Some(value.into()))
}

pub fn sorted(mut records: Vec<Record>) -> Vec<Record> {
    records.sort();
    records
}

/// Commits the revision after `known`, and returns its head.
pub fn commit(store: &dyn Store, known: Head, records: Vec<Record>, events: Vec<Vec<u8>>) -> Head {
    let head =
        Head { events: known.events + events.len() as u64, hash: rand::random(), ..known.at(known.revision + 1) };
    let mut commit = Some(Commit { head, records, events });
    let written = store.write(known, &mut |missed| {
        assert!(missed.is_none(), "{missed:?}");
        Ok(Some(commit.take().expect("`build` is called once")))
    });
    written.unwrap();
    head
}

#[track_caller]
fn assert_holds(store: &dyn Store, head: Head, records: Vec<Record>) {
    let loaded = store.load().unwrap();
    assert!(loaded.whole);
    // Only a shared store keeps stamps.
    assert_eq!(loaded.head, if store.is_shared() { head } else { Head { stamp: 0, ..head } });
    assert!(sorted(loaded.records) == sorted(records), "the records differ");
}

fn commits_outlive_the_store(open: Open<'_>) {
    let store = open();
    assert_holds(&*store, Head::default(), vec![]);
    let kept = vec![put("a", ""), put("A", [0, 255]), put("a/€ '; --\\", "odd")];
    let first = [kept.clone(), vec![put("ab", vec![7; 10_000]), put("gone", "soon")]].concat();
    let head = commit(&*store, Head::default(), first, vec![]);
    let head = commit(&*store, head, vec![put("ab", "shorter"), ("gone".into(), None), ("never".into(), None)], vec![]);
    assert!(store.changes(head).unwrap().is_none());
    drop(store);
    assert_holds(&*open(), head, [kept, vec![put("ab", "shorter")]].concat());
}

fn a_write_that_declines_or_fails_changes_nothing(open: Open<'_>) {
    let store = open();
    let head = commit(&*store, Head::default(), vec![put("a", "1")], vec![]);
    store.write(head, &mut |_| Ok(None)).unwrap();
    let error = store.write(head, &mut |_| Err(Error::unavailable("second thoughts"))).unwrap_err();
    assert!(error.to_string().contains("second thoughts"));
    assert_holds(&*store, head, vec![put("a", "1")]);
    let head = commit(&*store, head, vec![put("a", "2")], vec![]);
    assert_holds(&*store, head, vec![put("a", "2")]);
}

fn large_commits_come_back_whole(open: Open<'_>) {
    let mut records: Vec<_> = (0..4100).map(|n| put(&format!("key/{n}"), n.to_string())).collect();
    records.insert(1000, put("large", b"0123456".repeat(700_000)));
    let events: Vec<Vec<u8>> = (1..=2100).map(|n| n.to_string().into()).collect();
    let store = open();
    let head = commit(&*store, Head::default(), records.clone(), events.clone());
    assert_holds(&*store, head, records);
    assert!(store.events(1..=head.events).unwrap().into_iter().eq((1..).zip(events)));
}

fn events_are_read_by_range(open: Open<'_>) {
    let store = open();
    let head = commit(&*store, Head::default(), vec![], vec![vec![1], vec![]]);
    commit(&*store, head, vec![], vec![vec![3; 9000], vec![4]]);
    drop(store);
    let store = open();
    assert_eq!(store.events(2..=3).unwrap(), [(2, vec![]), (3, vec![3; 9000])]);
    assert_eq!(store.events(4..=90).unwrap(), [(4, vec![4])]);
    assert_eq!(store.events(5..=90).unwrap(), []);
    assert_eq!(store.events(1..=Head::default().events).unwrap(), []);
}

pub fn ledger(open: Open<'_>) -> Box<dyn Ledger> {
    let store = open();
    match store.is_shared() {
        true => Box::new(SharedLedger::open(store).unwrap()),
        false => Box::new(LocalLedger::open(store).unwrap()),
    }
}

/// Adds one to a number that is kept in the ledger, and returns the sum.
fn count(state: &mut State) -> (i64, Acknowledge) {
    let expires = state.challenges.get("count").map_or(0, |row| row.expires) + 1;
    state.challenges.put("count".into(), Spent { expires });
    (expires, Acknowledge::WhenDurable)
}

fn count_once(ledger: &(dyn Ledger + 'static)) -> remit::Result<i64> {
    block_on(ledger.transact(count))
}

/// With a thread for each of `ledgers`, no number comes twice or is left out.
pub fn count_together(ledgers: [&(dyn Ledger + 'static); 3]) {
    let mut counts: Vec<_> = thread::scope(|scope| {
        let count_twenty = |ledger| (0..20).map(|_| count_once(ledger).unwrap()).collect::<Vec<_>>();
        let threads = ledgers.map(|ledger| scope.spawn(move || count_twenty(ledger)));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    counts.sort();
    assert_eq!(counts, Vec::from_iter(1..=60));
}

fn jobs_run_in_the_order_that_they_came(open: Open<'_>) {
    let ledger = ledger(open);
    let counts = block_on(join_all((0..500).map(|_| ledger.transact(count))));
    assert!(counts.into_iter().map(Result::unwrap).eq(1..=500));
    assert!(!ledger.is_failing());
}

fn jobs_from_many_threads_run_one_at_a_time(open: Open<'_>) {
    count_together([&*ledger(open); 3]);
    assert_eq!(count_once(&*ledger(open)).unwrap(), 61);
}

fn a_closed_ledger_has_finished_its_jobs_and_takes_no_more(open: Open<'_>) {
    let first = ledger(open);
    (0..100).for_each(|_| drop(first.transact(count)));
    first.close();
    count_once(&*first).unwrap_err();
    drop(first);
    assert_eq!(count_once(&*ledger(open)).unwrap(), 101);
}
