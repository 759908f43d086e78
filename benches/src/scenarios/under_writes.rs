//! Unary round trips, one in flight, with and without writes going on. All of the server's threads share one
//! core here, so a decision can wait for the processor even though it waits for no lock.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{
    Bench,
    engines::remit::{self, ABOVE_ANY_AMOUNT, amount_rule, json_arguments},
    measure::{P50, P99, P999, ROUNDS, interleave, round_trips},
    report::Table,
};

const WRITE_EVERY: Duration = Duration::from_millis(10);

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let remit = remit::Installed::new(bench).await?;
    let remit = remit.start(bench)?;
    let (load, mut admin) = (remit.unary(json_arguments)?, remit.admin()?);
    load.check().await?;

    // Each write moves a rule to another tool, and changes no answer.
    let mut writes = bench.workload.bundle.tools.iter().cycle().map(|tool| amount_rule(&tool.key, ABOVE_ANY_AMOUNT));
    let figures = interleave(ROUNDS, &[false, true], async |&is_writing| {
        let writing = async {
            let (started, mut ticks, mut written) = (Instant::now(), tokio::time::interval(WRITE_EVERY), 0.0);
            for write in writes.by_ref().take_while(|_| is_writing && started.elapsed() < bench.round) {
                ticks.tick().await;
                admin.put_rule(write).await?;
                written += 1.0;
            }
            Ok(written / started.elapsed().max(bench.round).as_secs_f64())
        };
        let ([p50, p99, p999], rate) = tokio::try_join!(round_trips(&load, 1, bench.round), writing)?;
        Ok([rate, p50, p99, p999])
    });
    let rows = ["Remit, no writes", "Remit, replacing a rule"].into_iter().zip(figures.await?);
    let table = Table::new(["writes a second", P50, P99, P999], rows);
    Ok(table.with_ratio(P99, "p99 × first row").with_ratio(P999, "p99.9 × first row"))
}
