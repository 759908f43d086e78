//! Server CPU for a decision over REST, which is how OPA is asked too.

use anyhow::Result;

use crate::{
    Bench,
    engines::{opa, remit},
    measure::{self, Contender},
    report::Table,
};

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let (remit, opa) = (remit::Installed::new(bench).await?, opa::Installed::new(bench, opa::FASTEST)?);
    let (remit, opa) = (remit.start(bench)?, opa.start(bench)?);
    let contenders = [
        Contender::new("Remit, REST", &remit.server, remit.rest()?, opa::IN_FLIGHT),
        Contender::new("OPA, HTTP", &opa.server, opa.http(), opa::IN_FLIGHT),
    ];
    measure::server_cpu(bench, &contenders).await
}
