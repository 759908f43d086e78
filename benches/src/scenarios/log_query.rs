//! Finding one agent's last 100 decisions in a long log, which is in the page cache, and unary round trips meanwhile.

use std::{cell::Cell, iter, time::Instant};

use ::remit::pb::{self, Code};
use anyhow::{Result, ensure};

use crate::{
    Bench,
    engines::remit::{self, Admin, Remit, json_arguments},
    load::Until,
    measure::{P50, P99, P999, interleave, micros, millis, percentiles},
    report::{BLANK, Table},
    workload::{Agent, Request},
};

/// So that nothing is deleted.
pub const ROOMY_LOG: [&str; 2] = ["--decision-log-size", "16GiB"];
const FILL_IN_FLIGHT: usize = 1024;
const WANTED: usize = 100;
const RETIRED: &str = "retired";

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let mut bundle = bench.workload.bundle.clone();
    bundle.agents.push(Agent { name: RETIRED.into(), labels: bundle.agents[0].labels.clone(), ..Agent::default() });
    let remit = remit::Installed::holding(bench, &bundle, &ROOMY_LOG).await?;
    let remit = remit.start(bench)?;
    let oldest = (json_arguments(&Request::harmless(RETIRED, &bundle.tools[0].key)), Code::CapabilityNotGranted);
    remit.stream_of(iter::repeat_n(oldest, WANTED))?.check().await?;
    fill_log(bench, &remit).await?;

    let (load, mut admin) = (remit.unary(json_arguments)?, remit.admin()?);
    let rows = [None, Some(&*bundle.agents[0].name), Some(RETIRED)];
    let figures = interleave(bench.slow_rounds, &rows, async |agent| {
        let (is_querying, mut queries, mut trips) = (Cell::new(true), Vec::new(), Vec::new());
        let querying = async {
            let started = Instant::now();
            while let Some(agent) = agent.filter(|_| started.elapsed() < bench.round) {
                let asked = Instant::now();
                find_last(&mut admin, agent).await?;
                queries.push(millis(asked.elapsed()));
            }
            is_querying.set(false);
            anyhow::Ok(())
        };
        let deciding = async {
            while trips.is_empty() || is_querying.get() {
                load.send_timed(1, Until::Elapsed(bench.round), |time| trips.push(micros(time))).await?;
            }
            Ok(())
        };
        tokio::try_join!(querying, deciding)?;
        let [p50, p99, p999, slowest] = percentiles(trips, [50.0, 99.0, 99.9, 100.0]);
        Ok([if queries.is_empty() { BLANK } else { percentiles(queries, [50.0])[0] }, p50, p99, p999, slowest])
    });
    let rows = ["No query", "A common agent", "An agent with only the oldest"].into_iter().zip(figures.await?);
    Ok(Table::new(["query, ms", P50, P99, P999, "slowest, µs"], rows).with_ratio(P99, "p99 × first row"))
}

/// Goes round the workload from its start.
pub async fn fill_log(bench: &Bench<'_>, remit: &Remit<'_>) -> Result<()> {
    remit.stream(json_arguments)?.send(FILL_IN_FLIGHT, Until::Sent(bench.logged)).await.map(drop)
}

async fn find_last(admin: &mut Admin, agent: &str) -> Result<()> {
    let (mut found, mut page_token) = (0, String::new());
    while found < WANTED {
        let page_size = (WANTED - found) as u32;
        let query = pb::AuditQuery { agent: agent.into(), page_size, page_token, ..Default::default() };
        let page = admin.list_decisions(query).await?.into_inner();
        ensure!(page.items.iter().all(|it| it.agent == agent), "a query for {agent} found another's decision");
        (found, page_token) = (found + page.items.len(), page.next_page_token);
        ensure!(found == WANTED || !page_token.is_empty(), "a query for {agent} found {found} decisions");
    }
    Ok(())
}
