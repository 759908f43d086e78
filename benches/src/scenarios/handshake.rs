//! Server CPU for a handshake. One that earns a passport is two calls, with a signature checked and another made.

use std::time::Instant;

use ::remit::pb::{self, Code};
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use prost::Message;

use super::{
    UNARY_IN_FLIGHT,
    authority::{agent_key, with_keys},
};
use crate::{
    Bench,
    engines::remit::{self, json_arguments},
    load::Until,
    measure::{BUSY, ROUNDS, cost, interleave},
    report::Table,
    workload::Agent,
};

const HANDSHAKE: &str = "/remit.v1.HandshakeService/Handshake";
const CPU: &str = "CPU for each, µs";

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let remit = remit::Installed::holding(bench, &with_keys(&bench.workload.bundle), &[]).await?;
    let remit = remit.start(bench)?;
    let (agents, client) = (&bench.workload.bundle.agents, remit.client()?);
    let lists_tools =
        |reply: &[u8], _| pb::HandshakeResponse::decode(reply).is_ok_and(|it| !it.authorized_tools.is_empty());
    let handshakes = remit.calls("grpc", HANDSHAKE, agents.iter().map(|it| (hello(it), Code::Allowed)), lists_tools)?;
    let decisions = remit.unary(json_arguments)?;
    let keys: Vec<_> = (0..agents.len()).map(agent_key).collect();
    let earn = async |number: usize| -> Result<()> {
        let agent = &agents[number];
        let view = client.handshake(hello(agent), Some(&keys[number])).await?;
        let is_right = view.authorized_tools.len() == agent.tools.len()
            && view.authorized_tools.iter().all(|tool| agent.tools.contains(&tool.key));
        ensure!(is_right && !view.passport.is_empty(), "{} got the wrong tools, or no passport", agent.name);
        Ok(())
    };
    let earn_passports = async || {
        let (started, mut earned) = (Instant::now(), 0);
        while started.elapsed() < bench.round {
            earned += try_join_all((earned..earned + UNARY_IN_FLIGHT).map(|it| earn(it % agents.len()))).await?.len();
        }
        Ok(earned)
    };
    tokio::try_join!(decisions.check(), handshakes.check(), earn_passports())?;

    let figures = interleave(ROUNDS, &[Some(&decisions), Some(&handshakes), None], async |load| match load {
        Some(load) => cost(&remit.server, load.send(UNARY_IN_FLIGHT, Until::Elapsed(bench.round))).await,
        None => cost(&remit.server, earn_passports()).await,
    })
    .await?;
    let rows = ["Unary decision", "Handshake", "Challenge and handshake, for a passport"].into_iter().zip(figures);
    Ok(Table::new([CPU, "a second", BUSY], rows).with_ratio(CPU, "× first row"))
}

fn hello(agent: &Agent) -> pb::HandshakeRequest {
    pb::HandshakeRequest { agent: agent.name.clone(), declared_tools: agent.tools.clone(), ..Default::default() }
}
