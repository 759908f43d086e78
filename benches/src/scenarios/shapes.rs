//! CPU for a decision, in process and streamed, with other kinds of rules and arguments than the usual.

use ::remit::pb::Code;
use anyhow::{Context, Result};

use super::{STREAM_IN_FLIGHT, in_process};
use crate::{
    Bench,
    engines::remit::{self, json_arguments},
    load::Until,
    measure::{ROUNDS, cost, interleave},
    report::Table,
    workload::shapes,
};

const LIBRARY: &str = "in process, µs";
const STREAMED: &str = "streamed, µs";

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let shapes = shapes::all(bench.workload, bench.seed);
    let mut installed = Vec::new();
    for shape in &shapes {
        installed.push(remit::Installed::new(&bench.on(shape)).await.context(shape.name.clone())?);
    }
    let mut rows = Vec::new();
    for (shape, installed) in shapes.iter().zip(&installed) {
        let bench = bench.on(shape);
        let (pass, remit) = (in_process::remit(&bench)?, installed.start(&bench)?);
        let load = remit.stream(json_arguments)?;
        pass().and(load.check().await).context(shape.name.clone())?;
        rows.push((bench, pass, remit.server, load));
    }
    let figures = interleave(ROUNDS, &rows, async |(bench, pass, server, load)| {
        // Few requests are big ones, of which a full stream would outlast the round.
        let in_flight = STREAM_IN_FLIGHT.min(load.expected.len().div_ceil(8));
        let [streamed, ..] = cost(server, load.send(in_flight, Until::Elapsed(bench.round))).await?;
        let allowed = load.expected.iter().filter(|&&code| code == Code::Allowed).count();
        let share = 100.0 * allowed as f64 / load.expected.len() as f64;
        Ok([in_process::cpu_per_decision(bench, pass)?, streamed, server.resident_mib()?, share])
    });
    let rows = shapes.iter().map(|shape| &shape.name).zip(figures.await?);
    let table = Table::new([LIBRARY, STREAMED, "server's RSS, MiB", "allowed, %"], rows);
    Ok(table.with_ratio(LIBRARY, "in process × plain").with_ratio(STREAMED, "streamed × plain"))
}
