//! How streamed CPU, the time of a restart and memory grow, from the small workload to the huge one.

use std::time::Instant;

use anyhow::Result;

use super::{
    STREAM_IN_FLIGHT,
    restart::{self, LOADED, READY},
};
use crate::{
    Bench,
    engines::remit::{self, json_arguments},
    load::Until,
    measure::{CPU, ROUNDS, cost, interleave},
    report::Table,
    workload::{Size, Workload},
};

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let [small, huge] = [Size::Small, Size::Huge].map(|size| Workload::generate(size, bench.seed));
    let mut sizes = Vec::new();
    for workload in [&small, bench.workload, &huge] {
        let installed = remit::Installed::holding(bench, &workload.bundle, &["--max-bundle-size", "1GiB"]).await?;
        sizes.push((bench.on(workload), installed));
    }
    let restarts = interleave(bench.slow_rounds, &sizes, async |(bench, installed)| {
        let started = Instant::now();
        let remit = installed.start(bench)?;
        restart::sample(started.elapsed(), remit.stream(json_arguments)?, remit.server).await
    })
    .await?;

    let mut running = Vec::new();
    for (bench, installed) in &sizes {
        let remit = installed.start(bench)?;
        let load = remit.stream(json_arguments)?;
        load.check().await?;
        running.push((remit.server, load));
    }
    let costs = interleave(ROUNDS, &running, async |(server, load)| {
        cost(server, load.send(STREAM_IN_FLIGHT, Until::Elapsed(bench.round))).await
    });
    let figures = costs.await?.into_iter().zip(restarts).map(|([cpu, ..], [ready, .., loaded])| [cpu, ready, loaded]);
    let rows = sizes.iter().map(|(bench, _)| &bench.workload.name).zip(figures);
    Ok(Table::new([CPU, READY, LOADED], rows).with_ratio(CPU, "× first row"))
}
