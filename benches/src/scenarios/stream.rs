//! Server CPU for a streamed decision.

use anyhow::Result;

use super::STREAM_IN_FLIGHT;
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
        Contender::new("Remit, stream", &remit.server, remit.stream(json_arguments)?, STREAM_IN_FLIGHT),
        Contender::new("Do-nothing tonic, stream", &floor.server, floor.stream()?, STREAM_IN_FLIGHT),
        Contender::new("OPA, HTTP", &opa.server, opa.http(), opa::IN_FLIGHT),
    ];
    measure::server_cpu(bench, &contenders).await
}
