//! Checks the decision log's hash chain.

use std::path::Path;

pub use super::segment::Link;
use super::{
    record::short_hash,
    segment::{self, Content, Segment, Tail},
};
use crate::model::{Error, Result};

/// What a check of one chain found.
#[derive(Debug, Default)]
pub struct Checked {
    pub count: u64,
    /// As far as the chain is whole.
    pub end: Link,
    pub notes: Vec<String>,
    /// The first altered record.
    pub fault: Option<String>,
}

/// Checks the chain as far as record `last`, which must be there, and that it passes through `kept`.
pub fn verify(dir: &Path, last: u64, kept: Option<Link>) -> Checked {
    let mut checked = Checked::default();
    checked.fault = walk(dir, last, kept, &mut checked).err().map(|fault| format!("decision log: {fault}"));
    checked
}

fn walk(dir: &Path, last: u64, mut kept: Option<Link>, checked: &mut Checked) -> Result<()> {
    let fault = |message| Err(Error::unavailable(message));
    let mut started = false;
    for first in segment::list(dir)? {
        let Some(segment) = Segment::open(dir, first)? else {
            started = false;
            continue;
        };
        let file = segment.path.display();
        if !std::mem::replace(&mut started, true) {
            checked.end = segment.start;
            if kept.take_if(|kept| kept.number < segment.start.number).is_some_and(|kept| kept.number > 0) {
                checked.notes.push(format!("the log now starts at record {first}, after the given head"));
            } else if first > 1 {
                checked.notes.push(format!("the log starts at record {first}; the earlier ones have been deleted"));
            }
        } else if segment.start != checked.end {
            return fault(format!(
                "record {} is missing or altered: {file} does not follow on",
                checked.end.number + 1
            ));
        }
        kept.take_if(|kept| *kept == checked.end);
        for block in segment.blocks.iter().take_while(|block| block.first_number <= last) {
            let content = segment.read(*block)?;
            if !content.follows(&checked.end.hash) {
                return fault(format!("{} in {file}", culprit(&content, block.first_number, block.last_number())));
            }
            checked.count += block.count as u64;
            checked.end = Link { number: block.last_number(), hash: content.stored_hash() };
            kept.take_if(|kept| *kept == checked.end);
        }
        if checked.end.number >= last {
            break;
        }
        if matches!(segment.tail, Tail::Damaged(_)) {
            return fault(format!(
                "the block that starts with record {} was altered in {file}",
                checked.end.number + 1
            ));
        }
        if segment.tail == Tail::Torn {
            checked.notes.push(format!("{file} ends in an unfinished block, as after a crash"));
        }
    }
    match kept.filter(|kept| kept.number > 0) {
        _ if checked.end.number < last => fault(format!("record {} is missing or altered", checked.end.number + 1)),
        Some(kept) => fault(format!("the log no longer passes through the given head, at record {}", kept.number)),
        None => Ok(()),
    }
}

fn culprit(content: &Content, first: u64, last: u64) -> String {
    match content.records().find(|(_, slot, record)| slot.checksum != short_hash(record)) {
        Some((number, ..)) => format!("record {number} was altered"),
        None => format!("the block of records {first} to {last} was altered"),
    }
}
