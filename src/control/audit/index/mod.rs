//! Finds the audit events that a query selects, without reading the rest.
//!
//! The chain is cut into segments of [`segment::EVENTS`] events, and each has one file that lists its events by term and
//! by time. The files are made from the store in the background, so neither a write nor a start waits for them, and they
//! serve any kind of store. No memory is held between queries.
//!
//! The index only ever spares work. Events that no file covers are read from the store, and so are those of a file that
//! is damaged, or that does not end in the hash that the chain has there. Every event found is checked against the filter.

mod segment;

use std::{
    collections::BTreeMap,
    fs,
    ops::{ControlFlow, RangeInclusive},
    path::{Path, PathBuf},
};

use self::segment::{Builder, EVENTS, Segment};
use super::{chain, terms::Filter};
use crate::{
    model::{Result, error::Doing, pb},
    storage::{files, log::query::Order, store::Store},
};

/// This few events are read from the store sooner than they are looked up, and are not worth rewriting a file for.
pub(crate) const FEW_EVENTS: u64 = 256;
/// A default page, with room for the event that shows that another follows.
const READ_AT_ONCE: usize = 128;

#[derive(Clone, Copy)]
pub struct Index<'a> {
    pub store: &'a dyn Store,
    pub dir: &'a Path,
}

impl Index<'_> {
    /// Gives `visit` each event with one of these `numbers` that `filter` admits.
    pub fn find(
        self,
        filter: &Filter<'_>,
        numbers: RangeInclusive<u64>,
        order: Order,
        mut visit: impl FnMut(pb::AuditEvent) -> ControlFlow<()>,
    ) -> Result<()> {
        let starts = segment_starts(&numbers);
        let is_few = numbers.end().saturating_sub(*numbers.start()) < FEW_EVENTS;
        let segments = if is_few { BTreeMap::new() } else { self.segments(&starts)? };
        let mut candidates = order.arrange(starts).into_iter().flat_map(|start| {
            let (mut candidates, covered) =
                self.listed(segments.get(&start), filter).unwrap_or((Vec::new(), start - 1));
            candidates.retain(|number| numbers.contains(number));
            let uncovered = (covered + 1).max(*numbers.start())..=(start + EVENTS - 1).min(*numbers.end());
            candidates.extend(uncovered);
            order.arrange(candidates)
        });
        loop {
            let mut batch: Vec<_> = candidates.by_ref().take(READ_AT_ONCE).collect();
            batch.sort_unstable();
            let stored = match batch.as_slice() {
                [] => return Ok(()),
                [first, .., last] if last - first + 1 == batch.len() as u64 => self.store.events(*first..=*last)?,
                scattered => self.store.events_among(scattered)?,
            };
            for (number, stored) in order.arrange(stored) {
                let event = chain::decode(number, &stored)?;
                if filter.admits(&event) && visit(event).is_break() {
                    return Ok(());
                }
            }
        }
    }

    /// The numbers that a segment's file lists for `filter`, and the last that it covers. `None` if it is of no use.
    fn listed(self, segment: Option<&Segment>, filter: &Filter<'_>) -> Option<(Vec<u64>, u64)> {
        let segment = segment?;
        match segment.matching(filter) {
            Ok(listed) => Some((listed, segment.last())),
            Err(error) => {
                tracing::warn!(%error, "a file of the audit index cannot be read, and will be made again");
                let _ = fs::remove_file(self.path(segment.start()));
                None
            }
        }
    }

    /// The starts of the segments whose files lack more than a few of the events up to `last`, newest first.
    pub fn behind(self, last: u64) -> Result<Vec<u64>> {
        let mut starts = segment_starts(&(1..=last));
        let segments = self.segments(&starts)?;
        starts.retain(|start| {
            let covered = segments.get(start).map_or(start - 1, Segment::last);
            let end = start + EVENTS - 1;
            if end <= last { covered < end } else { covered + FEW_EVENTS <= last }
        });
        Ok(Order::NewestFirst.arrange(starts))
    }

    /// Brings the file of the segment that begins at `start` up to the event `last`.
    pub fn extend(self, start: u64, last: u64) -> Result<()> {
        let earlier = self.segments(&[start])?.remove(&start).and_then(|segment| segment.reopen().ok());
        let mut builder = earlier.unwrap_or_else(|| Builder::new(start));
        let missing = builder.last() + 1..=last.min(start + EVENTS - 1);
        chain::scan_stored(self.store, missing, Order::OldestFirst, |number, stored| {
            builder.add(number, chain::hash_of(stored), &chain::decode(number, stored)?);
            Ok(ControlFlow::Continue(()))
        })?;
        files::create_private_dir(self.dir)?;
        builder.write(&self.path(start)).doing(format_args!("write the audit index in {}", self.dir.display()))
    }

    /// The files of these segments that describe this store. After a restore, one may describe another history.
    fn segments(self, starts: &[u64]) -> Result<BTreeMap<u64, Segment>> {
        let opened = starts.iter().filter_map(|&start| Segment::open(self.path(start), start).ok());
        let mut by_last: BTreeMap<_, _> = opened.map(|segment| (segment.last(), segment)).collect();
        let lasts: Vec<_> = by_last.keys().copied().collect();
        let mut segments = BTreeMap::new();
        for lasts in lasts.chunks(READ_AT_ONCE) {
            for (number, stored) in self.store.events_among(lasts)? {
                if let Some(segment) = by_last.remove(&number).filter(|it| it.ends_in(chain::hash_of(&stored))) {
                    segments.insert(segment.start(), segment);
                }
            }
        }
        Ok(segments)
    }

    fn path(self, start: u64) -> PathBuf {
        self.dir.join(format!("{start:020}.index"))
    }
}

/// The first number of each segment that holds any of `numbers`.
fn segment_starts(numbers: &RangeInclusive<u64>) -> Vec<u64> {
    let first = numbers.start().saturating_sub(1) / EVENTS * EVENTS + 1;
    (first..=*numbers.end()).step_by(EVENTS as usize).collect()
}
