//! The wall time of the commands that take a bundle, each from its start to its end.

use std::fs::{self, File};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::cli::{Timings, medians};
use crate::{
    Bench,
    engines::remit::{self, json_agrees, write_bundle},
    report::Table,
};

const TESTS: usize = 1_000;

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    medians(bench, async |timings| round(bench, timings).await).await
}

async fn round(bench: &Bench<'_>, timings: &mut Timings) -> Result<()> {
    let (workload, remit) = (bench.workload, remit::Installed::holding(bench, &json!({}), &[]).await?);
    let remit = remit.start(bench)?;
    write_bundle(&workload.bundle, remit.dir())?;

    // A finding is a failure to the shell, and a random bundle has some.
    let linted = timings.time("lint", || Ok(remit.cli("lint bundle.json -o json").output()?))?;
    let report = serde_json::from_slice::<Value>(&linted.stdout).unwrap_or_default();
    ensure!(report["findings"].is_array(), "lint failed: {}", String::from_utf8_lossy(&linted.stderr));

    let entries = workload.bundle.agents.len() + workload.bundle.tools.len() + workload.bundle.rules.len();
    for (server, flags) in [
        ("empty server", " --dry-run"),
        ("empty server", ""),
        ("server that has it", " --dry-run"),
        ("server that has it", ""),
    ] {
        let mut command = remit.cli(&format!("apply bundle.json -o json{flags}"));
        let reply: Value = serde_json::from_str(&timings.run(&format!("apply{flags}, {server}"), &mut command)?)?;
        let created = reply["created"].as_u64().map(|count| count as usize);
        let is_right = if server == "empty server" { created >= Some(entries) } else { created == Some(0) };
        ensure!(is_right, "apply{flags} on the {server} created {created:?} entries");
    }

    let lines = remit.dir().join("requests.jsonl");
    fs::write(&lines, workload.requests.iter().map(|it| format!("{}\n", json!(it))).collect::<String>())?;
    let name = format!("check, {} requests", workload.requests.len());
    let replies = timings.run(&name, remit.cli("check --bundle bundle.json").stdin(File::open(lines)?))?;
    let right = replies.lines().zip(&workload.expected).filter(|(reply, code)| json_agrees(reply.as_bytes(), **code));
    ensure!(right.count() == workload.expected.len(), "check gave a wrong answer");

    let mut tested = json!(workload.bundle);
    let tests = workload.cases().take(TESTS).enumerate().map(|(number, (request, code))| {
        json!({"name": format!("Call {number}"), "request": request, "expect": {"code": code.as_str_name()}})
    });
    tested["tests"] = tests.collect();
    write_bundle(&tested, remit.dir())?;
    timings.run(&format!("test, {TESTS} tests"), &mut remit.cli("test bundle.json")).map(drop)
}
