//! Round trips with one request in flight.

use anyhow::Result;

use crate::{
    Bench,
    engines::{
        floor::Floor,
        opa,
        remit::{self, json_arguments},
    },
    measure::{self, Contender},
    report::Table,
};

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let (remit, opa) = (remit::Installed::new(bench).await?, opa::Installed::new(bench, opa::FASTEST)?);
    let (remit, opa, floor) = (remit.start(bench)?, opa.start(bench)?, Floor::start(bench)?);
    let contenders = [
        Contender::new("Remit, unary", &remit.server, remit.unary(json_arguments)?, 1),
        Contender::new("Do-nothing tonic, unary", &floor.server, floor.unary()?, 1),
        Contender::new("Remit, stream", &remit.server, remit.stream(json_arguments)?, 1),
        Contender::new("Do-nothing tonic, stream", &floor.server, floor.stream()?, 1),
        Contender::new("OPA, HTTP", &opa.server, opa.http(), 1),
    ];
    measure::latency(bench, &contenders).await
}
