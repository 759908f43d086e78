//! Measures Remit against OPA, Cerbos and Cedar. `benches/run` builds and starts it.
//!
//! A [`workload`] is given to each of the [`engines`] in its own form, [`load`] sends the requests and checks
//! every answer, and each of the [`scenarios`] turns [`measure`]ments into one table of the [`report`].

mod engines;
mod load;
mod measure;
mod process;
mod report;
mod scenarios;
mod workload;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use self::{
    process::Cores,
    report::Report,
    scenarios::Scenario,
    workload::{Size, Workload},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures Remit against OPA, Cerbos and Cedar, and prints Markdown tables
#[derive(Parser)]
#[command(name = "benches/run", override_usage = "benches/run [SCENARIOS]... [OPTIONS]")]
struct Options {
    /// What to measure [default: all but peer-forms]
    scenarios: Vec<Scenario>,
    /// The workload's size [default: each scenario's own]
    #[arg(long)]
    size: Option<Size>,
    /// The seed of the generated workload
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// Read bundle.json, requests.jsonl and expected.jsonl from here instead of generating them
    #[arg(long, value_name = "DIR", conflicts_with_all = ["size", "seed"])]
    workload: Option<PathBuf>,
    /// How long each row is timed, over all its rounds
    #[arg(long, default_value_t = 5, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// Print one line of JSON for each table instead
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    paths: Paths,
}

/// Set by `benches/run`.
#[derive(clap::Args)]
struct Paths {
    #[arg(long, env = "BENCH_REMIT", hide = true)]
    remit: PathBuf,
    #[arg(long, env = "BENCH_OPA", hide = true)]
    opa: PathBuf,
    #[arg(long, env = "BENCH_CERBOS", hide = true)]
    cerbos: PathBuf,
    /// Servers keep their files in temporary folders under this one.
    #[arg(long, env = "BENCH_SCRATCH", hide = true)]
    scratch: PathBuf,
}

/// What a scenario works with.
struct Bench<'a> {
    workload: &'a Workload,
    paths: &'a Paths,
    cores: Cores,
    /// How long one row is timed in one round.
    round: Duration,
}

fn main() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match std::env::var(engines::floor::LISTEN) {
        Ok(address) => runtime.block_on(engines::floor::serve(address.parse::<SocketAddr>()?)),
        Err(_) => runtime.block_on(run(Options::parse())),
    }
}

async fn run(options: Options) -> Result<()> {
    let cores = Cores::choose()?;
    process::pin(cores.driver)?;
    let round = Duration::from_secs(options.seconds) / measure::ROUNDS as u32;
    let scenarios = if options.scenarios.is_empty() { Scenario::usual() } else { options.scenarios.clone() };
    let run_on = async |workload: Workload, scenarios: &[Scenario]| -> Result<()> {
        eprintln!("{}: {}", workload.name, workload.summary());
        let bench = Bench { workload: &workload, paths: &options.paths, cores, round };
        for scenario in scenarios {
            let name = &name_of(scenario);
            let table = scenario.run(&bench).await.with_context(|| format!("{name}, on {}", workload.name))?;
            let report = Report { scenario: name, workload: &workload.name, table };
            println!("{}", if options.json { serde_json::to_string(&report)? } else { report.to_string() });
        }
        Ok(())
    };

    if let Some(dir) = &options.workload {
        return run_on(Workload::read(dir)?, &scenarios).await;
    }
    for &size in Size::value_variants() {
        let is_due = |scenario: &Scenario| options.size.map_or(scenario.sizes().contains(&size), |only| only == size);
        let due: Vec<_> = scenarios.iter().copied().filter(is_due).collect();
        if !due.is_empty() {
            run_on(Workload::generate(size, options.seed), &due).await?;
        }
    }
    Ok(())
}

fn name_of(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().expect("no choice is skipped").get_name().to_owned()
}
