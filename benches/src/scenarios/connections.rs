//! Server CPU and memory when each request in flight has a connection of its own, and so none is batched.

use std::time::Duration;

use anyhow::Result;

use super::{STREAM_IN_FLIGHT, UNARY_IN_FLIGHT};
use crate::{
    Bench,
    engines::remit::{self, json_arguments},
    load::Until,
    measure::{BUSY, CPU, RATE, ROUNDS, cost, interleave},
    report::Table,
};

const CONNECTIONS: usize = 1_000;
/// Each round opens its streams again, which must be a small part of it.
const SHORTEST_ROUND: Duration = Duration::from_millis(400);

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let (one, many) = (remit::Installed::new(bench).await?, remit::Installed::new(bench).await?);
    let (one, many) = (one.start(bench)?, many.start(bench)?);
    let rows = [
        ("Stream, 1 connection", &one, one.stream(json_arguments)?, STREAM_IN_FLIGHT),
        ("Stream, 1 connection, 1 in flight", &one, one.stream(json_arguments)?, 1),
        ("Unary, 1 connection", &one, one.unary(json_arguments)?, UNARY_IN_FLIGHT),
        ("Stream, 1,000 connections", &many, many.stream(json_arguments)?.spread(CONNECTIONS).await?, CONNECTIONS),
        ("Unary, 1,000 others", &many, many.unary(json_arguments)?.spread(CONNECTIONS).await?, CONNECTIONS),
    ];
    for (_, _, load, _) in &rows {
        load.check().await?;
    }
    let figures = interleave(ROUNDS, &rows, async |(_, remit, load, in_flight)| {
        let round = if *in_flight == CONNECTIONS { bench.round.max(SHORTEST_ROUND) } else { bench.round };
        let [cpu, rate, busy] = cost(&remit.server, load.send(*in_flight, Until::Elapsed(round))).await?;
        Ok([cpu, rate, busy, remit.server.resident_mib()?])
    });
    let rows = rows.iter().map(|row| row.0).zip(figures.await?);
    Ok(Table::new([CPU, RATE, BUSY, "server's RSS, MiB"], rows).with_ratio(CPU, "× first row"))
}
