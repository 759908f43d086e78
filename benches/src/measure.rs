//! Timing on a machine whose speed drifts: rows take turns, round after round, and each figure is a median.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{
    Bench,
    load::{Load, Until},
    process::Server,
    report::Table,
};

pub const ROUNDS: usize = 9;

/// Samples each row once a round, and gives each row's medians.
pub async fn interleave<T, const N: usize>(
    rounds: usize,
    rows: &[T],
    mut sample: impl AsyncFnMut(&T) -> Result<[f64; N]>,
) -> Result<Vec<[f64; N]>> {
    let mut samples = vec![Vec::new(); rows.len()];
    for _ in 0..rounds {
        for (row, samples) in rows.iter().zip(&mut samples) {
            samples.push(sample(row).await?);
        }
    }
    let median = |samples: &[[f64; N]], column: usize| percentiles(samples.iter().map(|it| it[column]), [50.0])[0];
    Ok(samples.iter().map(|samples| std::array::from_fn(|column| median(samples, column))).collect())
}

/// By nearest rank.
pub fn percentiles<const N: usize>(values: impl IntoIterator<Item = f64>, ranks: [f64; N]) -> [f64; N] {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    ranks.map(|rank| values[(values.len() as f64 * rank / 100.0).ceil() as usize - 1])
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// One row of a comparison of servers.
pub struct Contender<'a> {
    name: String,
    server: &'a Server,
    load: Load,
    in_flight: usize,
}

impl<'a> Contender<'a> {
    pub fn new(name: &str, server: &'a Server, load: Load, in_flight: usize) -> Self {
        Self { name: format!("{name}, {in_flight} in flight"), server, load, in_flight }
    }
}

/// Server CPU, of all threads and in the kernel too, for each decision. A server that was not busy all the time
/// was waiting for the driver, or for another program on its core.
pub async fn server_cpu(bench: &Bench<'_>, contenders: &[Contender<'_>]) -> Result<Table> {
    let figures = checked_rounds(contenders, async |Contender { server, load, in_flight, .. }| {
        cost(server, load.send(*in_flight, Until::Elapsed(bench.round))).await
    });
    let rows = contenders.iter().map(|it| &it.name).zip(figures.await?);
    Ok(Table::new([CPU, RATE, BUSY], rows).with_ratio(CPU, "× first row"))
}

pub const CPU: &str = "CPU per decision, µs";
pub const RATE: &str = "decisions a second";
pub const BUSY: &str = "server busy, %";

/// [`CPU`], [`RATE`] and [`BUSY`] of some work, which gives the number of its calls.
pub async fn cost(server: &Server, work: impl Future<Output = Result<usize>>) -> Result<[f64; 3]> {
    let (cpu_before, started) = (server.cpu_time()?, Instant::now());
    let calls = work.await? as f64;
    let (cpu, elapsed) = (server.cpu_time()? - cpu_before, started.elapsed());
    Ok([micros(cpu) / calls, calls / elapsed.as_secs_f64(), 100.0 * cpu.div_duration_f64(elapsed)])
}

/// Round trips, as the driver sees them.
pub async fn latency(bench: &Bench<'_>, contenders: &[Contender<'_>]) -> Result<Table> {
    let figures = checked_rounds(contenders, async |it| round_trips(&it.load, it.in_flight, bench.round).await);
    let rows = contenders.iter().map(|it| &it.name).zip(figures.await?);
    Ok(Table::new([P50, P99, P999], rows).with_ratio(P50, "p50 × first row").with_ratio(P99, "p99 × first row"))
}

pub const P50: &str = "p50, µs";
pub const P99: &str = "p99, µs";
pub const P999: &str = "p99.9, µs";

/// [`P50`], [`P99`] and [`P999`] of one round.
pub async fn round_trips(load: &Load, in_flight: usize, round: Duration) -> Result<[f64; 3]> {
    let mut times = Vec::new();
    load.send_timed(in_flight, Until::Elapsed(round), |time| times.push(micros(time))).await?;
    Ok(percentiles(times, [50.0, 99.0, 99.9]))
}

async fn checked_rounds<const N: usize>(
    contenders: &[Contender<'_>],
    sample: impl AsyncFnMut(&Contender<'_>) -> Result<[f64; N]>,
) -> Result<Vec<[f64; N]>> {
    for contender in contenders {
        contender.load.check().await?;
    }
    interleave(ROUNDS, contenders, sample).await
}
