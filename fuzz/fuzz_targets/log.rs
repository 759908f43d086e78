//! Stored decisions. The input's first byte says whether the rest is a record, or damage to a log or a backup.

#![no_main]

use std::{fs, ops::ControlFlow, path::Path, sync::LazyLock};

use prost::Message;
use remit::{
    Json,
    internals::{
        control::{Part, format},
        model::ids,
        storage::{DecisionLog, Entries, Link, Logged, Order, Retention, Stamp, query, segment, verify},
    },
    pb,
};
use remit_fuzz::{call_with, decide};

const RETENTION: Retention = Retention { max_bytes: 1 << 20, segment_bytes: 600 };
const DECISION_ID: &str = "dec_01Q3Y4G0G00000000000000000";
const BLOCKS: usize = 5;

type Records = Vec<(u64, pb::DecisionRecord)>;

struct Original {
    /// By the number of their first record.
    segments: Vec<(u64, Vec<u8>)>,
    records: Records,
    head: Link,
}

static ORIGINAL: LazyLock<Original> = LazyLock::new(|| {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    let last = append(dir, BLOCKS).unwrap();
    let read = |first| (first, fs::read(segment::path(dir, first)).unwrap());
    let segments: Vec<_> = segment::list(dir).unwrap().into_iter().map(read).collect();
    assert!(segments.len() > 1);
    Original { segments, records: scan(dir, "", last).unwrap(), head: verify(dir, last, None).end }
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match bytes {
        [b'r', rest @ ..] => record(rest),
        [b'l', edits @ ..] => log(edits),
        [b'b', edits @ ..] => backup(edits),
        _ => {}
    }
});

fn record(bytes: &[u8]) {
    let Some(logged) = Logged::read(bytes) else { return };
    let call = logged.call();
    decide(&call);
    assert_eq!(logged.to_message().time, Some(logged.time.into()));
    if let Ok(expected) = pb::DecisionRecord::decode(bytes) {
        assert_eq!((call.agent, call.tool, logged.code), (&*expected.agent, &*expected.tool, expected.code()));
    }
}

fn log(edits: &[u8]) {
    let Original { segments, records, head } = &*ORIGINAL;
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    let mut files: Vec<_> = segments.iter().map(|(_, bytes)| bytes.clone()).collect();
    damage(&mut files, edits);
    for ((first, _), bytes) in segments.iter().zip(&files) {
        fs::write(segment::path(dir, *first), bytes).unwrap();
    }

    let found = ["", "a"].map(|agent| scan(dir, agent, head.number).ok());
    match verify(dir, head.number, Some(*head)).fault {
        None => found.iter().for_each(|found| assert_eq!(found.as_ref(), Some(records))),
        Some(fault) => assert!(segments.iter().map(|(_, bytes)| bytes).ne(&files), "{fault}"),
    }

    // A server that agrees to start on these files must be able to find what it logs next.
    if let Ok(last) = append(dir, 1) {
        let mut newest = None;
        let query = pb::AuditQuery::default();
        let visit = |number, _: &Logged<'_>| {
            newest = Some(number);
            ControlFlow::Break(())
        };
        query::scan(dir, &query, last..=last, Order::NewestFirst, visit).unwrap();
        assert_eq!(newest, Some(last));
    }
}

fn backup(edits: &[u8]) {
    let frames = [(Part::Revision, "", "1"), (Part::Record, "rule/cap", "a rule"), (Part::Segment, "1", "")];
    let mut files = [Vec::new()];
    let mut writer = format::Writer::new(&mut files[0]).unwrap();
    frames.iter().for_each(|(part, name, value)| writer.frame(*part, name, value.as_bytes()).unwrap());
    writer.finish().unwrap();
    let original = files.clone();
    damage(&mut files, edits);

    let mut found = Vec::new();
    let visit = |part, name, value| {
        found.push((part, name, value));
        Ok(())
    };
    match format::read(files[0].as_slice(), visit) {
        Ok(()) => assert_eq!(found, frames.map(|(part, name, value)| (part, name.to_owned(), Vec::from(value)))),
        Err(error) => assert_ne!(files, original, "{error}"),
    }
}

/// Each edit is five bytes: what to do, in which file, at which offset, and an operand.
fn damage(files: &mut [Vec<u8>], edits: &[u8]) {
    for &[kind, file, high, low, operand] in edits.as_chunks().0 {
        let file = &mut files[usize::from(file) % files.len()];
        let at = usize::from(u16::from_be_bytes([high, low])) % (file.len() + 1);
        let span = at..file.len().min(at + usize::from(operand));
        match kind % 7 {
            0 => file.get_mut(at).into_iter().for_each(|byte| *byte = operand),
            1 => file.insert(at, operand),
            2 => file.truncate(at),
            3 => file[span].fill(0),
            4 => drop(file.drain(span)),
            5 => file.extend_from_within(span),
            _ => forge_header_checksum(&mut file[at..]),
        }
    }
}

/// Without this, no altered block header would be believed.
fn forge_header_checksum(block: &mut [u8]) {
    if let Some((fields, checksum)) = block.get_mut(..28).map(|header| header.split_at_mut(24)) {
        checksum.copy_from_slice(&(xxhash_rust::xxh3::xxh3_64(fields) as u32).to_be_bytes());
    }
}

/// Logs blocks of two records, and returns the last number.
fn append(dir: &Path, blocks: usize) -> remit::Result<u64> {
    let log = DecisionLog::open(dir, RETENTION, None)?;
    let time = ids::time_of(ids::DECISION, DECISION_ID).unwrap();
    let mut entries = Entries::default();
    for arguments in [r#"{"amount": 5}"#, r#"{"amount": 900, "to": {"name": "x"}}"#] {
        let call = call_with(Json::Text(arguments));
        entries.push(Stamp { decision_id: DECISION_ID, time, revision: 1 }, &call, &decide(&call));
    }
    for _ in 0..blocks {
        log.append(&entries);
        log.flush();
    }
    let last = log.flush();
    log.close().map(|()| last)
}

fn scan(dir: &Path, agent: &str, last: u64) -> remit::Result<Records> {
    let mut records = Vec::new();
    let query = pb::AuditQuery { agent: agent.into(), ..Default::default() };
    query::scan(dir, &query, 1..=last, Order::OldestFirst, |number, logged| {
        records.push((number, logged.to_message()));
        ControlFlow::Continue(())
    })?;
    Ok(records)
}
