//! The rate of budgeted calls on PostgreSQL. The replicas share one core, and all spend from the same budgets.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

use super::{BUDGETED_IN_FLIGHT, budgets::payments};
use crate::{
    Bench,
    engines::postgres::Postgres,
    load::Until,
    measure::{RATE, ROUNDS, interleave},
    report::Table,
    workload::budget,
};

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let postgres = Postgres::start(bench)?;
    let installed = postgres.replicas(bench, &budget::bundle(bench.workload), 3).await?;
    let mut replicas = Vec::new();
    for installed in &installed {
        let remit = installed.start(bench)?;
        replicas.push((payments(&remit).await?, remit.server));
    }
    let figures = interleave(ROUNDS, &[&replicas[..1], &replicas[..]], async |replicas| {
        let cpu = || replicas.iter().map(|(_, server)| server.cpu_time()).sum::<Result<Duration>>();
        let (statements_before, cpu_before, started) = (postgres.statements(bench)?, cpu()?, Instant::now());
        let (share, round) = (BUDGETED_IN_FLIGHT / replicas.len(), Until::Elapsed(bench.round));
        let calls = try_join_all(replicas.iter().map(|(load, _)| load.send(share, round))).await?;
        let (calls, elapsed, cpu) = (calls.iter().sum::<usize>() as f64, started.elapsed(), cpu()? - cpu_before);
        let statements = postgres.statements(bench)? - statements_before;
        Ok([calls / elapsed.as_secs_f64(), 100.0 * cpu.div_duration_f64(elapsed), 1e3 * statements / calls])
    })
    .await?;
    drop(replicas);
    postgres.server.stop().await?;
    let rows = ["One replica", "Three replicas"].into_iter().zip(figures);
    Ok(Table::new([RATE, "replicas' core busy, %", "statements per 1,000 calls"], rows))
}
