//! How long until three replicas all refuse a call whose authorization was revoked on one of them.

use std::time::{Duration, Instant};

use ::remit::{
    client::Client,
    pb::{self, Code},
};
use anyhow::{Result, ensure};

use crate::{
    Bench,
    engines::{postgres::Postgres, remit::json_arguments},
    measure::{millis, percentiles},
    report::Table,
    workload::Request,
};

const REVOCATIONS: usize = 200;
const HANG_LIMIT: Duration = Duration::from_secs(30);

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let postgres = Postgres::start(bench)?;
    let installed = postgres.replicas(bench, &bench.workload.bundle, 3).await?;
    let replicas = installed.iter().map(|it| it.start(bench)).collect::<Result<Vec<_>>>()?;
    let clients = replicas.iter().map(|it| it.client()).collect::<Result<Vec<_>>>()?;
    let request = bench.workload.first_allowed()?;
    let (agent, tool) = (request.agent.clone(), request.tool.clone());
    let authorization = pb::AuthorizationRequest { agent, tool, ..Default::default() };

    let (mut admin, mut from_request, mut from_reply) = (replicas[0].admin()?, Vec::new(), Vec::new());
    for _ in 0..REVOCATIONS {
        until_all_give(&clients, request, Code::Allowed).await?;
        let asked = Instant::now();
        admin.revoke_tool(authorization.clone()).await?;
        let acknowledged = Instant::now();
        until_all_give(&clients, request, Code::ToolNotAuthorized).await?;
        from_request.push(millis(asked.elapsed()));
        from_reply.push(millis(acknowledged.elapsed()));
        admin.authorize_tool(authorization.clone()).await?;
    }
    drop(replicas);
    postgres.server.stop().await?;
    let rows = [("From the request", from_request), ("From its acknowledgement", from_reply)];
    let rows = rows.map(|(name, times)| (name, percentiles(times, [50.0, 99.0, 100.0])));
    Ok(Table::new(["p50, ms", "p99, ms", "slowest, ms"], rows))
}

/// Asks one at a time, which leaves the replicas' core free to take in the change.
async fn until_all_give(clients: &[Client], request: &Request, code: Code) -> Result<()> {
    let started = Instant::now();
    for client in clients {
        while client.decisions().decide(json_arguments(request)).await?.get_ref().code() != code {
            ensure!(started.elapsed() < HANG_LIMIT, "a replica did not give {code:?} within {HANG_LIMIT:?}");
        }
    }
    Ok(())
}
