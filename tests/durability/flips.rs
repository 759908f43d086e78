//! 300 seeded flips and truncations of a store's files: each leaves a store that opens whole, or is refused unharmed.

use std::{collections::BTreeMap, fs::File, path::Path, sync::LazyLock};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use remit::{
    ErrorKind,
    internals::storage::{Commit, Head, Kept, Record, Salvage, SledStore, Store},
};
use tempfile::TempDir;

use crate::tree::Tree;

const SEGMENT_BYTES: usize = 512 << 10;

struct Original {
    files: Tree,
    head: Head,
    records: Vec<Record>,
    events: Vec<(u64, Vec<u8>)>,
}

/// Written over two runs, so that it has a snapshot, a log after that, and pages that are out of date.
static ORIGINAL: LazyLock<Original> = LazyLock::new(|| {
    let (root, mut dice) = (TempDir::new().unwrap(), StdRng::seed_from_u64(1));
    let (mut head, mut records, mut events) = (Head::default(), BTreeMap::new(), Vec::new());
    for _run in 0..2 {
        let store = SledStore::open(&root.path().join("store")).unwrap();
        for _ in 0..120 {
            let key = format!("key/{}", dice.random_range(0..40));
            let value = dice.random_ratio(7, 8).then(|| vec![dice.random(); dice.random_range(0..5000)]);
            let next = Head { revision: head.revision + 1, events: head.events + 1, hash: dice.random(), stamp: 0 };
            events.push((next.events, next.hash.repeat(4)));
            records.insert(key.clone(), value.clone());
            let mut commit =
                Some(Commit { head: next, records: vec![(key, value)], events: vec![next.hash.repeat(4)] });
            store.write(head, &mut |_| Ok(commit.take())).unwrap();
            head = next;
        }
    }
    File::open(root.path().join("store/db")).unwrap().lock().unwrap();
    let mut files = Tree::read(root.path());
    assert!(files.file("store/db").len() > 2 * SEGMENT_BYTES, "damage must be able to fall in the middle of the log");
    Original { files, head, records: records.into_iter().filter(|(_, value)| value.is_some()).collect(), events }
});

fn damage(files: &mut Tree, dice: &mut StdRng) -> String {
    let others: Vec<_> = files.0.iter().filter(|(_, content)| !content.is_empty()).map(|(name, _)| name).collect();
    let other = others[dice.random_range(0..others.len())].to_str().unwrap().to_owned();
    let name = if dice.random_ratio(3, 4) { "store/db".into() } else { other };
    let file = files.file(&name);
    let anywhere = dice.random_range(0..file.len());
    let segment = anywhere - anywhere % SEGMENT_BYTES;
    let in_header = (segment + dice.random_range(0..20)).min(file.len() - 1);
    let at = [anywhere, anywhere, anywhere, segment, in_header][dice.random_range(0..5)];
    if dice.random_ratio(2, 3) {
        file[at] ^= 1 << dice.random_range(0..8);
        format!("a flip at {at} of {name}")
    } else {
        file.truncate(at);
        format!("a cut at {at} of {name}")
    }
}

/// Says whether it opened.
fn opens_whole_or_is_refused(files: &Tree, root: &Path, what: &str) -> bool {
    files.write(root);
    match SledStore::open(&root.join("store")) {
        Ok(store) => {
            let loaded = store.load().unwrap();
            assert_eq!(loaded.head, ORIGINAL.head, "{what}");
            assert!(loaded.records == ORIGINAL.records, "{what}: the records differ");
            assert!(store.events(1..=loaded.head.events).expect(what) == ORIGINAL.events, "{what}: the events differ");
            true
        }
        Err(error) => {
            assert_eq!(error.kind, ErrorKind::Conflict, "{what}: {error}");
            assert!(error.to_string().contains("remit restore"), "{what}: {error}");
            assert!(Tree::read(root) == *files, "{what}: the refusal changed a file ({error})");
            false
        }
    }
}

fn try_seeds(seeds: std::ops::Range<u64>) {
    let mut opened = 0;
    for seed in seeds.clone() {
        let mut files = ORIGINAL.files.clone();
        let what = format!("seed {seed}, {}", damage(&mut files, &mut StdRng::seed_from_u64(seed)));
        opened += usize::from(opens_whole_or_is_refused(&files, &TempDir::new().unwrap().path().join("data"), &what));
    }
    println!("{opened} of {} opened whole", seeds.clone().count());
    assert!((1..seeds.count()).contains(&opened), "both outcomes are tried");
}

#[test]
fn the_first_150() {
    try_seeds(0..150);
}

#[test]
fn the_second_150() {
    try_seeds(150..300);
}

#[test]
fn what_is_salvaged_opens_and_is_what_it_is_said_to_be() {
    let mut kinds = std::collections::HashSet::new();
    for seed in 0..20 {
        let (mut files, root) = (ORIGINAL.files.clone(), TempDir::new().unwrap());
        let what = damage(&mut files, &mut StdRng::seed_from_u64(seed));
        files.write(root.path());
        let dir = root.path().join("store");
        let salvage = Salvage::of(&dir, |_| true).expect(&what);
        let kept = salvage.kept;
        let aside = salvage.install().unwrap();
        assert!(std::fs::read(aside.join("store/db")).unwrap() == *files.file("store/db"), "{what}");
        let loaded = SledStore::open(&dir).expect(&what).load().unwrap();
        match kept {
            Kept::Revision(_) if loaded.head == ORIGINAL.head => assert!(loaded.records == ORIGINAL.records, "{what}"),
            Kept::Revision(revision) | Kept::PartOf(revision) => assert_eq!(loaded.head.revision, revision, "{what}"),
            Kept::Nothing => assert!(loaded.records.is_empty(), "{what}"),
        }
        println!("{what}: {kept:?}");
        kinds.insert(std::mem::discriminant(&kept));
    }
    assert!(kinds.len() > 1);
}

/// It looks like a segment that is free, so only the digest of the records shows it.
#[test]
fn a_segment_of_zeros_never_hides_a_change() {
    for segment in 0..ORIGINAL.files.clone().file("store/db").len() / SEGMENT_BYTES {
        let (mut files, root) = (ORIGINAL.files.clone(), TempDir::new().unwrap());
        files.file("store/db")[segment * SEGMENT_BYTES..][..SEGMENT_BYTES].fill(0);
        files.write(root.path());
        match SledStore::open(&root.path().join("store")) {
            Ok(store) => assert!(store.load().unwrap().records == ORIGINAL.records, "segment {segment}"),
            Err(error) => assert_eq!(error.kind, ErrorKind::Conflict, "{error}"),
        }
    }
}
