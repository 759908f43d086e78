//! Finds records in the segment files.

use std::{
    ops::{ControlFlow, Range, RangeInclusive},
    path::Path,
};

use super::{
    logged::Logged,
    record::{field, short_hash},
    segment::{self, Block, Segment},
};
use crate::{
    engine::document::wire::{self, Wire},
    model::{Result, error::Doing, names::ids, pb, time::Millis},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

impl Order {
    pub fn arrange<T>(self, mut oldest_first: Vec<T>) -> Vec<T> {
        if self == Self::NewestFirst {
            oldest_first.reverse();
        }
        oldest_first
    }
}

/// The times that a query's `since` and `until` admit.
pub fn times(query: &pb::AuditQuery) -> Range<Millis> {
    query.since.map_or(Millis(i64::MIN), Millis::from)..Millis::expiry(query.until)
}

struct Filter<'a> {
    fields: Vec<(u32, Wire<'a>)>,
    agent_tag: Option<u32>,
    times: Range<Millis>,
    numbers: RangeInclusive<u64>,
}

impl<'a> Filter<'a> {
    fn new(query: &'a pb::AuditQuery, numbers: RangeInclusive<u64>) -> Self {
        let texts = [
            (field::AGENT, &query.agent),
            (field::TOOL, &query.tool),
            (field::CAPABILITY, &query.capability),
            (field::ACTOR, &query.actor),
            (field::RULE_ID, &query.rule_id),
            (field::DECISION_ID, &query.decision_id),
        ];
        let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
        let code = (query.code != 0).then_some((field::CODE, Wire::Varint(query.code as u64)));
        let mut times = times(query);
        if let Some(time) = ids::time_of(ids::DECISION, &query.decision_id) {
            times = times.start.max(time)..times.end.min(Millis(time.0 + 1));
        }
        Self {
            fields: texts.map(|(number, text)| (number, Wire::Bytes(text.as_bytes()))).chain(code).collect(),
            agent_tag: (!query.agent.is_empty()).then(|| short_hash(query.agent.as_bytes())),
            times,
            numbers,
        }
    }

    fn may_match(&self, segment: &Segment, block: Block) -> Result<bool> {
        let spans = block.last_number() >= *self.numbers.start()
            && block.first_number <= *self.numbers.end()
            && block.latest >= self.times.start
            && block.earliest < self.times.end;
        Ok(spans && self.agent_tag.map_or(Ok(true), |tag| segment.has_tag(block, tag))?)
    }

    fn matches(&self, record: &[u8]) -> bool {
        self.fields.iter().all(|(wanted, value)| {
            let mut fields = wire::fields(record).map_while(|field| field);
            fields.find(|(number, _)| number == wanted).is_some_and(|(_, found)| found == *value)
        })
    }
}

/// Gives `visit` each record with one of these `numbers` that matches. `query.agent` must be a name.
pub fn scan(
    dir: &Path,
    query: &pb::AuditQuery,
    numbers: RangeInclusive<u64>,
    order: Order,
    mut visit: impl FnMut(u64, &Logged<'_>) -> ControlFlow<()>,
) -> Result<()> {
    let mut firsts = segment::list(dir)?;
    firsts.retain(|first| first <= numbers.end());
    firsts.drain(..firsts.partition_point(|first| first <= numbers.start()).saturating_sub(1));
    let filter = Filter::new(query, numbers);
    for first in order.arrange(firsts) {
        let Some(segment) = Segment::open(dir, first)? else { continue };
        for block in order.arrange(segment.blocks.clone()) {
            if !filter.may_match(&segment, block)? {
                continue;
            }
            let content = segment.read(block)?;
            let found = content.records().filter(|(number, slot, record)| {
                filter.numbers.contains(number)
                    && filter.agent_tag.is_none_or(|tag| tag == slot.agent_tag)
                    && filter.matches(record)
            });
            for (number, _, record) in order.arrange(found.collect()) {
                let record = Logged::read(record).ok_or("it is damaged");
                let record = record.doing(format_args!("read record {number} in {}", segment.path.display()))?;
                if filter.times.contains(&record.time) && visit(number, &record).is_break() {
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}
