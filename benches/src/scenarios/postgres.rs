//! Server CPU for a streamed decision on each store, and the statements that PostgreSQL runs with and without load.

use std::time::Instant;

use anyhow::Result;

use super::STREAM_IN_FLIGHT;
use crate::{
    Bench,
    engines::{
        postgres::Postgres,
        remit::{self, json_arguments},
    },
    load::Until,
    measure::{CPU, ROUNDS, cost, interleave},
    report::{BLANK, Table},
};

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let postgres = Postgres::start(bench)?;
    let (local, shared) =
        (remit::Installed::new(bench).await?, postgres.replicas(bench, &bench.workload.bundle, 1).await?);
    let (local, shared) = (local.start(bench)?, shared[0].start(bench)?);
    let rows = [(local.stream(json_arguments)?, local.server), (shared.stream(json_arguments)?, shared.server)];
    tokio::try_join!(rows[0].0.check(), rows[1].0.check())?;
    let costs = interleave(ROUNDS, &rows, async |(load, server)| {
        cost(server, load.send(STREAM_IN_FLIGHT, Until::Elapsed(bench.round))).await
    })
    .await?;

    // In one piece, since a single round could fall between two of the server's routine queries.
    let span = bench.round * ROUNDS as u32;
    let statements = interleave(1, &[true, false], async |&is_loaded| {
        let (before, started) = (postgres.statements(bench)?, Instant::now());
        match is_loaded {
            true => drop(rows[1].0.send(STREAM_IN_FLIGHT, Until::Elapsed(span)).await?),
            false => tokio::time::sleep(span).await,
        }
        Ok([(postgres.statements(bench)? - before) / started.elapsed().as_secs_f64()])
    })
    .await?;
    drop(rows);
    postgres.server.stop().await?;
    let rows = [
        ("sled", [costs[0][0], BLANK]),
        ("PostgreSQL", [costs[1][0], statements[0][0]]),
        ("PostgreSQL, idle", [BLANK, statements[1][0]]),
    ];
    Ok(Table::new([CPU, "statements a second"], rows).with_ratio(CPU, "× first row"))
}
