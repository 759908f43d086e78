//! Server CPU for a unary decision.

use anyhow::Result;

use super::UNARY_IN_FLIGHT;
use crate::{
    Bench,
    engines::{
        cerbos::{self, Cerbos},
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
    let cerbos = Cerbos::start(bench, cerbos::FASTEST)?;
    let contenders = [
        Contender::new("Remit, unary", &remit.server, remit.unary(json_arguments)?, UNARY_IN_FLIGHT),
        Contender::new("Do-nothing tonic, unary", &floor.server, floor.unary()?, UNARY_IN_FLIGHT),
        Contender::new("OPA, HTTP", &opa.server, opa.http(), opa::IN_FLIGHT),
        Contender::new("Cerbos, unary", &cerbos.server, cerbos.unary()?, UNARY_IN_FLIGHT),
    ];
    measure::server_cpu(bench, &contenders).await
}
