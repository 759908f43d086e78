//! Counts decisions, and hands them to a tracer.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, SystemTime},
};

use crate::{
    engine::{Call, decide::reply::Reply},
    model::pb::Code,
};

pub(crate) const CODES: usize = Code::ArgumentsInvalid as usize + 1;
/// The upper bounds of the latency histogram, in microseconds.
pub(crate) const LATENCY_BOUNDS: [u64; 14] =
    [2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 50_000, 250_000, 1_000_000];

pub trait Tracer: Send + Sync {
    fn decided(&self, call: &Call<'_>, reply: &Reply<'_>, started: SystemTime);
}

#[derive(Default)]
pub struct Observer {
    pub tracer: Option<Box<dyn Tracer>>,
    by_code: [AtomicU64; CODES],
    /// The last counts what is past every bound.
    by_latency: [AtomicU64; LATENCY_BOUNDS.len() + 1],
    total_nanos: AtomicU64,
}

/// One batch's decisions by code, so that threads meet on the shared counters once a batch.
#[derive(Default)]
pub struct Counts([u32; CODES]);

impl Counts {
    #[inline]
    pub fn add(&mut self, code: Code) {
        self.0.get_mut(code as usize).into_iter().for_each(|count| *count += 1);
    }
}

impl Observer {
    pub fn new(tracer: Option<Box<dyn Tracer>>) -> Self {
        Self { tracer, ..Self::default() }
    }

    /// A batch's answers leave together, so each of them took the batch's time.
    #[inline]
    pub fn record(&self, counts: &Counts, started: SystemTime) {
        let mut total = 0;
        for (counter, count) in self.by_code.iter().zip(counts.0).filter(|(_, count)| *count > 0) {
            counter.fetch_add(count.into(), Ordering::Relaxed);
            total += u64::from(count);
        }
        let nanos = started.elapsed().unwrap_or_default().as_nanos() as u64;
        let bucket = LATENCY_BOUNDS.partition_point(|bound| bound * 1000 < nanos);
        self.by_latency.get(bucket).map(|counter| counter.fetch_add(total, Ordering::Relaxed));
        self.total_nanos.fetch_add(nanos.saturating_mul(total), Ordering::Relaxed);
    }

    pub fn by_code(&self) -> impl Iterator<Item = (Code, u64)> {
        let counts = (0..).zip(&self.by_code).skip(1);
        counts.filter_map(|(code, count)| Some((Code::try_from(code).ok()?, count.load(Ordering::Relaxed))))
    }

    /// The count in each bucket, and the time that all decisions took.
    pub fn latencies(&self) -> (Vec<u64>, Duration) {
        let counts = self.by_latency.iter().map(|count| count.load(Ordering::Relaxed)).collect();
        (counts, Duration::from_nanos(self.total_nanos.load(Ordering::Relaxed)))
    }
}
