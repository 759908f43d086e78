//! The conformance suite on PostgreSQL, and what only a shared store must do.

use remit::{
    ErrorKind,
    internals::storage::{Commit, Database, Head, PostgresStore, Store, Target},
};

use super::cluster::Cluster;
use crate::conformance::{CASES, Open, commit, count_together, ledger, put, sorted};

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_conforms() {
    let cluster = Cluster::start();
    let shared_cases: [fn(Open<'_>); 4] =
        [others_hear_what_changed, ledgers_take_turns, a_head_from_another_past_is_a_conflict, a_far_past_is_trimmed];
    for (number, case) in CASES.into_iter().chain(shared_cases).enumerate() {
        cluster.sql(&format!("CREATE SCHEMA case{number}"));
        let target = Target::parse(&format!("{}?options=-csearch_path%3Dcase{number}", cluster.url())).unwrap();
        case(&|| -> Box<dyn Store> { Box::new(PostgresStore::registry(&Database::open(&target, None).unwrap())) });
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_page_of_events_costs_about_a_page_of_reads() {
    crate::events::a_page_costs_about_a_page_of_reads(&Cluster::start().store());
}

fn others_hear_what_changed(open: Open<'_>) {
    let (writer, other) = (open(), open());
    let known = commit(&*writer, Head::default(), vec![put("a", "1"), put("b", "1"), put("c", "1")], vec![]);
    let head = commit(&*writer, known, vec![put("a", "2"), ("b".into(), None)], vec![]);
    let head = commit(&*writer, head, vec![put("a", "3")], vec![]);
    let mut missed = None;
    let written = other.write(known, &mut |delta| {
        missed = delta;
        Ok(None)
    });
    written.unwrap();
    for delta in [missed, other.changes(known).unwrap()].map(Option::unwrap) {
        assert_eq!((delta.head, delta.whole), (head, false));
        assert_eq!(sorted(delta.records), [put("a", "3"), ("b".into(), None)]);
    }
}

fn ledgers_take_turns(open: Open<'_>) {
    count_together([&*ledger(open), &*ledger(open), &*ledger(open)]);
}

fn a_head_from_another_past_is_a_conflict(open: Open<'_>) {
    let first = commit(&*open(), Head::default(), vec![put("a", "1")], vec![]);
    commit(&*open(), first, vec![put("a", "2")], vec![]);
    for lost in [first.at(1), first.at(2), first.at(3)] {
        assert_eq!(open().changes(lost).unwrap_err().kind, ErrorKind::Conflict);
        let written = open().write(lost, &mut |_| panic!("nothing may be built on it"));
        assert_eq!(written.unwrap_err().kind, ErrorKind::Conflict);
    }
}

/// The deletion is forgotten, so only loading everything again can tell of it.
fn a_far_past_is_trimmed(open: Open<'_>) {
    let store = open();
    let known = commit(&*store, Head::default(), vec![put("a", "1"), put("b", "1")], vec![]);
    let head = commit(&*store, known, vec![("b".into(), None)], vec![]);
    store.write(head, &mut |_| Ok(Some(Commit { head: head.at(200_000), ..Commit::default() }))).unwrap();
    let delta = store.changes(known).unwrap().unwrap();
    assert_eq!((delta.whole, delta.records), (true, vec![put("a", "1")]));
}
