//! A replay of a long log, which is in the page cache, against a policy with one more rule.

use std::time::{Duration, Instant};

use ::remit::pb::{self, Code};
use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::log_query::{ROOMY_LOG, fill_log};
use crate::{
    Bench,
    engines::remit::{self, Remit, amount_rule},
    measure::{CPU, RATE, micros},
    report::Table,
    workload::Request,
};

const NEW_CAP: u64 = 1_000;
const MEMORY_EVERY: Duration = Duration::from_millis(20);

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let rows = [("All arguments recorded", sample(bench, true).await?), ("None recorded", sample(bench, false).await?)];
    Ok(Table::new([RATE, CPU, "RSS before, MiB", "most growth, MiB"], rows))
}

async fn sample(bench: &Bench<'_>, is_recorded: bool) -> Result<[f64; 4]> {
    let mut bundle = json!(bench.workload.bundle);
    for tool in bundle["tools"].as_array_mut().into_iter().flatten().filter(|_| is_recorded) {
        tool["record_arguments"] = json!(["*"]);
    }
    let installed = remit::Installed::holding(bench, &bundle, &ROOMY_LOG).await?;
    let remit = installed.start(bench)?;
    fill_log(bench, &remit).await?;
    // Otherwise the replay could grow unseen into memory that the load left free.
    remit.server.stop().await?;
    let remit = installed.start(bench)?;

    let tool = &bench.workload.first_allowed()?.tool;
    let (before, cpu_before, started) = (remit.server.resident_mib()?, remit.server.cpu_time()?, Instant::now());
    let (report, most) = replay(&remit, tool).await?;
    let (elapsed, cpu) = (started.elapsed(), remit.server.cpu_time()? - cpu_before);

    let is_capped = |it: &Request| it.tool == *tool && it.arguments["amount"].as_u64() >= Some(NEW_CAP);
    let changes: Vec<_> = bench.workload.cases().map(|(it, code)| code == Code::Allowed && is_capped(it)).collect();
    let expected = changes.iter().cycle().take(bench.logged).filter(|&&changes| changes).count() as u64;
    let pb::LogReport { decisions, changed, cannot_tell, .. } = report;
    let is_right =
        if is_recorded { (changed, cannot_tell) == (expected, 0) } else { changed == 0 && cannot_tell >= expected };
    ensure!(decisions == bench.logged as u64, "the replay read {decisions} of {} decisions", bench.logged);
    ensure!(is_right, "{expected} decisions change, but the replay found {changed}, and {cannot_tell} in doubt");
    Ok([decisions as f64 / elapsed.as_secs_f64(), micros(cpu) / decisions as f64, before, most - before])
}

/// The last report, and the server's largest RSS.
async fn replay(remit: &Remit<'_>, tool: &str) -> Result<(pb::LogReport, f64)> {
    let pb::RuleRequest { id, rule, .. } = amount_rule(tool, NEW_CAP);
    let bundle = pb::Bundle { rules: vec![pb::Rule { id, ..rule.unwrap_or_default() }], ..Default::default() };
    let request = pb::ReplayRequest { bundle: Some(bundle), ..Default::default() };
    let (mut reports, mut most) = (remit.admin()?.replay(request).await?.into_inner(), 0.0);
    loop {
        let next = tokio::time::timeout(MEMORY_EVERY, reports.message()).await;
        most = remit.server.resident_mib()?.max(most);
        let Ok(report) = next else { continue };
        let report = report?.context("the replay ended with no last report")?;
        if report.done {
            return Ok((report, most));
        }
    }
}
