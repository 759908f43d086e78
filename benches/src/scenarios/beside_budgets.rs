//! Whether calls that touch no state pay for those that do. One budgeted call is always waiting for the disk, and
//! a process's CPU cannot be told apart by call, so what such calls cost by themselves is measured and taken off.

use std::cell::Cell;

use anyhow::Result;

use super::{STREAM_IN_FLIGHT, budgets::payments};
use crate::{
    Bench,
    engines::remit::{self, json_arguments},
    load::Until,
    measure::{CPU, P50, P99, ROUNDS, cost, interleave, round_trips},
    report::Table,
    workload::budget,
};

const NET: &str = "less the budgeted calls' own, µs";

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let free = remit::Installed::new(bench).await?;
    let limited = remit::Installed::holding(bench, &budget::bundle(bench.workload), &[]).await?;
    let (free, limited) = (free.start(bench)?, limited.start(bench)?);
    let (payments, round) = (payments(&limited).await?, Until::Elapsed(bench.round));
    let mut rows = Vec::new();
    for (remit, is_paying) in [(&free, false), (&limited, false), (&limited, true)] {
        let (stream, unary) = (remit.stream(json_arguments)?, remit.unary(json_arguments)?);
        stream.check().await?;
        rows.push((&remit.server, stream, unary, is_paying));
    }

    let figures = interleave(ROUNDS, &rows, async |(server, stream, unary, is_paying)| {
        let pay = async || if *is_paying { payments.send(1, round).await } else { Ok(0) };
        let paid_per_decision = Cell::new(0.0);
        let [cpu, rate, _] = cost(server, async {
            let (decided, paid) = tokio::try_join!(stream.send(STREAM_IN_FLIGHT, round), pay())?;
            paid_per_decision.set(paid as f64 / decided as f64);
            Ok(decided)
        })
        .await?;
        let payment_cpu = if *is_paying { cost(server, pay()).await?[0] } else { 0.0 };
        let ([p50, p99, _], _) = tokio::try_join!(round_trips(unary, 1, bench.round), pay())?;
        Ok([rate * paid_per_decision.get(), cpu, cpu - payment_cpu * paid_per_decision.get(), p50, p99])
    });
    let rows = ["No limits", "A limit on another tool", "Beside budgeted calls"].into_iter().zip(figures.await?);
    let table = Table::new(["budgeted calls a second", CPU, NET, P50, P99], rows);
    Ok(table.with_ratio(NET, "× first row").with_ratio(P50, "p50 × first row").with_ratio(P99, "p99 × first row"))
}
