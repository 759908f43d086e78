//! The wall time of the commands that read a whole server, each from its start to its end.

use std::{process::Command, time::Instant};

use anyhow::{Result, ensure};

use crate::{
    Bench,
    engines::remit::{self, json_arguments},
    measure::percentiles,
    process::output_of,
    report::Table,
    workload::Bundle,
};

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let remit = remit::Installed::new(bench).await?;
    let remit = remit.start(bench)?;
    remit.stream(json_arguments)?.check().await?;
    let Bundle { capabilities, tools, agents, rules } = &bench.workload.bundle;
    // Each command, and the fewest lines that it can rightly print.
    let readers = [
        ("export", agents.len()),
        ("export --yaml", agents.len()),
        ("agents list", agents.len()),
        ("agents list -o json", agents.len()),
        ("tools list", tools.len()),
        ("rules list", rules.len()),
        ("capabilities list", capabilities.len()),
        ("audit list --limit 100", 100),
        ("decisions list --limit 100", 100),
        ("audit verify", 1),
    ];
    medians(bench, async |timings| {
        for (words, fewest) in readers {
            let lines = timings.run(words, &mut remit.cli(words))?.lines().count();
            ensure!(lines >= fewest, "{words} printed {lines} lines, and not {fewest} or more");
        }
        let dir = bench.temporary_dir()?;
        timings.run("backup", remit.cli("backup copy").current_dir(&dir))?;
        timings.run("restore", remit.cli("restore copy --data-dir restored").current_dir(&dir)).map(drop)
    })
    .await
}

/// The seconds that each command of one round took.
#[derive(Default)]
pub struct Timings(Vec<(String, f64)>);

impl Timings {
    /// It must succeed. Gives what it printed.
    pub fn run(&mut self, name: &str, command: &mut Command) -> Result<String> {
        self.time(name, || output_of(command))
    }

    pub fn time<T>(&mut self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        let outcome = work()?;
        self.0.push((name.into(), started.elapsed().as_secs_f64()));
        Ok(outcome)
    }
}

/// Every round must run the same commands in the same order.
pub async fn medians(bench: &Bench<'_>, mut round: impl AsyncFnMut(&mut Timings) -> Result<()>) -> Result<Table> {
    let mut rounds: Vec<_> = (0..bench.slow_rounds).map(|_| Timings::default()).collect();
    for timings in &mut rounds {
        round(timings).await?;
    }
    let median = |place: usize| percentiles(rounds.iter().map(|timings| timings.0[place].1), [50.0]);
    Ok(Table::new(["wall time, s"], rounds[0].0.iter().enumerate().map(|(place, (name, _))| (name, median(place)))))
}
