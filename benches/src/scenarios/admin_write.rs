//! How long one write takes to be acknowledged, beside an append and fsync on the same disk. After each write, a
//! decision shows that it was in force by then.

use std::{fs::File, io::Write, time::Instant};

use ::remit::pb::{self, Code};
use anyhow::{Result, ensure};

use crate::{
    Bench,
    engines::remit::{self, ABOVE_ANY_AMOUNT, amount_rule, json_arguments},
    measure::{interleave, micros},
    report::Table,
};

const ROUNDS: usize = 200;
const APPENDED: [u8; 1024] = [b'.'; _];

#[derive(Clone, Copy)]
enum Row {
    BareFsync,
    Authorization,
    Rule,
}

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let remit = remit::Installed::new(bench).await?;
    let remit = remit.start(bench)?;
    remit.unary(json_arguments)?.check().await?;
    let (mut admin, mut decisions) = (remit.admin()?, remit.client()?.decisions());
    let dir = bench.temporary_dir()?;
    let mut file = File::create(dir.path().join("appended"))?;
    let request = bench.workload.first_allowed()?;
    let (agent, tool) = (request.agent.clone(), request.tool.clone());
    let authorization = pb::AuthorizationRequest { agent, tool, ..Default::default() };

    // A sample is the mean of two writes: one blocks the request, and one allows it again.
    let rows = [Row::BareFsync, Row::Authorization, Row::Rule];
    let figures = interleave(ROUNDS, &rows, async |&row| {
        let (mut time, mut cpu) = (0.0, 0.0);
        for blocks in [true, false] {
            let (cpu_before, started) = (remit.server.cpu_time()?, Instant::now());
            let refusal = match row {
                Row::BareFsync => file.write_all(&APPENDED).and_then(|()| file.sync_all()).map(|()| Code::Allowed)?,
                Row::Authorization if blocks => {
                    admin.revoke_tool(authorization.clone()).await.map(|_| Code::ToolNotAuthorized)?
                }
                Row::Authorization => {
                    admin.authorize_tool(authorization.clone()).await.map(|_| Code::ToolNotAuthorized)?
                }
                Row::Rule => admin
                    .put_rule(amount_rule(&request.tool, if blocks { 0 } else { ABOVE_ANY_AMOUNT }))
                    .await
                    .map(|_| Code::PolicyBlocked)?,
            };
            time += micros(started.elapsed()) / 2.0;
            cpu += micros(remit.server.cpu_time()? - cpu_before) / 2.0;
            let code = decisions.decide(json_arguments(request)).await?.get_ref().code();
            let expected = if blocks { refusal } else { Code::Allowed };
            ensure!(code == expected, "a write was not in force: expected {expected:?}, but got {code:?}");
        }
        Ok([time, cpu])
    });
    let figures = figures.await?;
    let names = ["Bare append and fsync", "Remit, revoke or authorize a tool", "Remit, replace a rule"];
    let rows = figures.iter().map(|&[time, cpu]| [time, time - figures[0][0], cpu]);
    Ok(Table::new(["median, µs", "beyond the fsync, µs", "Remit's CPU, µs"], names.into_iter().zip(rows)))
}
