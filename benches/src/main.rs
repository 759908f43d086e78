//! Measures Remit against OPA, Cerbos and Cedar. `benches/run` builds and starts it.
//!
//! A [`workload`] is given to each of the [`engines`] in its own form, [`load`] sends the requests and checks
//! every answer, and each of the [`scenarios`] turns [`measure`]ments into one table of the [`report`].

mod chart;
mod engines;
mod load;
mod measure;
mod process;
mod report;
mod scenarios;
mod workload;

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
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
    /// What to measure [default: all but builds and peer-forms]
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
    /// How many decisions are in the log that is queried and replayed
    #[arg(long, default_value_t = 10_000_000, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(100_000..=20_000_000))]
    logged: u32,
    /// Also draw the CPU figures of interfaces, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Print one line of JSON for each table instead
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    paths: Paths,
}

/// `benches/run` sets those that are hidden.
#[derive(clap::Args)]
struct Paths {
    /// Another `remit` binary, by its absolute path, for the scenario builds. It may be repeated
    #[arg(long, value_name = "FILE")]
    other_build: Vec<PathBuf>,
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
#[derive(Clone, Copy)]
struct Bench<'a> {
    workload: &'a Workload,
    paths: &'a Paths,
    /// The binary that is measured.
    remit: &'a Path,
    cores: Cores,
    /// How long one row is timed in one round.
    round: Duration,
    /// How many rounds there are of what takes seconds by itself.
    slow_rounds: usize,
    seed: u64,
    logged: usize,
}

impl<'a> Bench<'a> {
    fn on(&self, workload: &'a Workload) -> Self {
        Self { workload, ..*self }
    }

    /// For programs that must not take the server's core.
    fn beside_driver(&self) -> Self {
        Self { cores: Cores { server: self.cores.driver, ..self.cores }, ..*self }
    }
}

fn main() -> Result<()> {
    if std::env::args_os().nth(1).is_some_and(|word| word == engines::mcp::MOCK) {
        return engines::mcp::serve_mock();
    }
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
    let has_chart = scenarios.iter().any(|it| it.is_charted());
    ensure!(options.chart.is_none() || has_chart, "--chart needs the scenario interfaces");
    let (slow_rounds, mut charted) = (options.seconds.min(3) as usize, Vec::new());
    let mut run_on = async |workload: Workload, scenarios: &[Scenario]| -> Result<()> {
        eprintln!("{}: {}", workload.name, workload.summary());
        let bench = Bench {
            workload: &workload,
            paths: &options.paths,
            remit: &options.paths.remit,
            cores,
            round,
            slow_rounds,
            seed: options.seed,
            logged: options.logged as usize,
        };
        for scenario in scenarios {
            let name = &name_of(scenario);
            if let Some(missing) = scenario.lacks() {
                eprintln!("Skipping {name}: {missing}.");
                continue;
            }
            let table = scenario.run(&bench).await.with_context(|| format!("{name}, on {}", workload.name))?;
            if scenario.is_charted() {
                charted.push(chart::Group { title: name.clone(), bars: table.column(measure::CPU) });
            }
            let report = Report { scenario: name, workload: &workload.name, table };
            println!("{}", if options.json { serde_json::to_string(&report)? } else { report.to_string() });
        }
        Ok(())
    };

    if let Some(dir) = &options.workload {
        run_on(Workload::read(dir)?, &scenarios).await?;
    } else {
        for &size in Size::value_variants() {
            let is_due = |it: &Scenario| options.size.map_or(it.sizes().contains(&size), |only| only == size);
            let due: Vec<_> = scenarios.iter().copied().filter(is_due).collect();
            if !due.is_empty() {
                run_on(Workload::generate(size, options.seed), &due).await?;
            }
        }
    }
    if let Some(path) = &options.chart {
        fs::write(path, chart::svg(&charted)?).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn name_of(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().expect("no choice is skipped").get_name().to_owned()
}
