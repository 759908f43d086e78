//! A `tools/call` over stdio, straight to a server that does nothing and through `remit gateway`. The client, the
//! gateway and that server share the driver's core, so the gateway is as far from Remit as a bare call is.

use std::{env, time::Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    Bench,
    engines::{
        mcp::{Client, DONE, MOCK, TOOL},
        remit::{self, json_arguments},
    },
    measure::{P50, P99, ROUNDS, interleave, micros, percentiles, round_trips},
    process::output_of,
    report::{BLANK, Table},
    workload::{Request, mcp},
};

#[derive(Clone, Copy)]
enum Row {
    BareUnary,
    BareStream,
    Direct,
    Guarded,
}

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let plain = remit::Installed::new(bench).await?;
    let remit = remit::Installed::holding(bench, &mcp::bundle(&bench.workload.bundle), &[]).await?;
    let (plain, remit) = (plain.start(bench)?, remit.start(bench)?);
    let (agent, harness) = (&bench.workload.bundle.agents[0].name, env::current_exe()?);
    output_of(remit.cli("mcp add mock --").arg(&harness).arg(MOCK))?;
    output_of(remit.cli("mcp approve mock --all --agent").arg(agent))?;
    let mut mock = bench.beside_driver().command(&harness, remit.dir());
    mock.arg(MOCK);
    let mut gateway = remit.cli("gateway --server mock --agent");
    gateway.args([agent, "--"]).arg(&harness).arg(MOCK).env("REMIT_API_KEY", remit.decide_key());
    let (mut direct, mut guarded) = (Client::start(mock).await?, Client::start(gateway).await?);

    let call = json!({"name": TOOL, "arguments": mcp::arguments(&Request::harmless(agent, TOOL))});
    let mut excessive = call.clone();
    excessive["arguments"]["amount"] = remit::ABOVE_ANY_AMOUNT.into();
    let (refusal, _) = guarded.ask("tools/call", &excessive).await?;
    ensure!(refusal["result"]["isError"] == true, "the gateway passed a call that a rule blocks: {refusal}");
    let (unary, stream) = (plain.unary(json_arguments)?, plain.stream(json_arguments)?);
    tokio::try_join!(unary.check(), stream.check())?;

    let rows = [Row::BareUnary, Row::BareStream, Row::Direct, Row::Guarded];
    let mut figures = interleave(ROUNDS, &rows, async |row| {
        let ([p50, p99, _], memory) = match row {
            Row::BareUnary => (round_trips(&unary, 1, bench.round).await?, BLANK),
            Row::BareStream => (round_trips(&stream, 1, bench.round).await?, BLANK),
            Row::Direct => (calls(bench, &mut direct, &call).await?, BLANK),
            Row::Guarded => (calls(bench, &mut guarded, &call).await?, guarded.server_resident_mib()?),
        };
        Ok([p50, p99, memory])
    })
    .await?;
    figures.push([figures[3][0] - figures[2][0], BLANK, BLANK]);
    let names =
        ["Bare unary decision", "Bare streamed decision", "Direct call", "Through the gateway", "Added by the gateway"];
    Ok(Table::new([P50, P99, "gateway's RSS, MiB"], names.into_iter().zip(figures)).with_ratio(P50, "p50 × first row"))
}

async fn calls(bench: &Bench<'_>, client: &mut Client, call: &Value) -> Result<[f64; 3]> {
    let (started, mut times) = (Instant::now(), Vec::new());
    while started.elapsed() < bench.round {
        let (reply, time) = client.ask("tools/call", call).await?;
        ensure!(reply["result"]["content"][0]["text"] == DONE, "a call did not reach the server: {reply}");
        times.push(micros(time));
    }
    Ok(percentiles(times, [50.0, 99.0, 99.9]))
}
