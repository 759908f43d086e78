//! From starting the process to its first answer, with its files in the page cache. Then resident memory, at
//! once and after every request has been answered.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{
    Bench,
    engines::{
        opa,
        remit::{self, json_arguments},
    },
    load::{Load, Until},
    measure::interleave,
    process::Server,
    report::Table,
};

/// Few, since OPA takes long to start.
const ROUNDS: usize = 3;
pub const READY: &str = "first answer, ms";
pub const LOADED: &str = "RSS after load, MiB";

enum Engine {
    Remit(remit::Installed),
    Opa(opa::Installed),
}

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let engines =
        [Engine::Remit(remit::Installed::new(bench).await?), Engine::Opa(opa::Installed::new(bench, opa::FASTEST)?)];
    let figures = interleave(ROUNDS, &engines, async |engine| {
        let started = Instant::now();
        match engine {
            Engine::Remit(installed) => {
                let remit = installed.start(bench)?;
                sample(started.elapsed(), remit.unary(json_arguments)?, remit.server).await
            }
            Engine::Opa(installed) => {
                let opa = installed.start(bench)?;
                sample(started.elapsed(), opa.http(), opa.server).await
            }
        }
    });
    let columns = [READY, "CPU until then, ms", "RSS then, MiB", LOADED];
    let table = Table::new(columns, ["Remit", "OPA"].into_iter().zip(figures.await?));
    Ok(table.with_ratio(READY, "time × Remit").with_ratio(LOADED, "RSS × Remit"))
}

/// The time that it took to encode `load` is left out.
pub async fn sample(until_listening: Duration, load: Load, server: Server) -> Result<[f64; 4]> {
    let asked = Instant::now();
    load.send(1, Until::Sent(1)).await?;
    let (ready, cpu, at_first) = (until_listening + asked.elapsed(), server.cpu_time()?, server.resident_mib()?);
    load.check().await?;
    let loaded = server.resident_mib()?;
    server.stop().await?;
    Ok([ready.as_secs_f64() * 1e3, cpu.as_secs_f64() * 1e3, at_first, loaded])
}
