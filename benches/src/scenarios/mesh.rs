//! Server CPU for Envoy's Check of a `tools/call`. OPA is given the bare call, with no envelope to read.

use anyhow::Result;

use super::UNARY_IN_FLIGHT;
use crate::{
    Bench,
    engines::{
        mesh, opa,
        remit::{self, ANY_PORT},
    },
    measure::{self, Contender},
    report::Table,
    workload::mcp,
};

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let bundle = mcp::bundle(&bench.workload.bundle);
    let remit = remit::Installed::holding(bench, &bundle, &["--mesh-listen", ANY_PORT]).await?;
    let opa = opa::Installed::new(bench, opa::FASTEST)?;
    let (remit, opa) = (remit.start(bench)?, opa.start(bench)?);
    let contenders = [
        Contender::new("Remit, Check", &remit.server, mesh::checks(&remit, bench.workload)?, UNARY_IN_FLIGHT),
        Contender::new("OPA, HTTP", &opa.server, opa.http(), opa::IN_FLIGHT),
    ];
    measure::server_cpu(bench, &contenders).await
}
