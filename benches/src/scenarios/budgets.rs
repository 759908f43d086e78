//! The rate of calls that are allowed only once their spending is on disk, against OPA's stateless decisions.

use ::remit::pb;
use anyhow::{Result, ensure};

use super::BUDGETED_IN_FLIGHT;
use crate::{
    Bench,
    engines::{
        opa,
        remit::{self, Remit, json_arguments},
    },
    load::Load,
    measure::{self, Contender, RATE},
    report::Table,
    workload::budget,
};

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let remit = remit::Installed::holding(bench, &budget::bundle(bench.workload), &[]).await?;
    let opa = opa::Installed::new(bench, opa::FASTEST)?;
    let (remit, opa) = (remit.start(bench)?, opa.start(bench)?);
    let contenders = [
        Contender::new("OPA, stateless", &opa.server, opa.http(), opa::IN_FLIGHT),
        Contender::new("Remit, budgeted", &remit.server, payments(&remit).await?, BUDGETED_IN_FLIGHT),
    ];
    Ok(measure::server_cpu(bench, &contenders).await?.with_ratio(RATE, "rate × first row"))
}

/// A stream of budgeted calls, which have been seen to spend.
pub async fn payments(remit: &Remit<'_>) -> Result<Load> {
    let load = remit.stream_of(budget::payments().map(|(request, code)| (json_arguments(&request), code)))?;
    load.check().await?;
    let query = pb::LimitUsageQuery { limit_id: budget::LIMIT.into(), ..Default::default() };
    let usage = remit.admin()?.list_limit_usage(query).await?.into_inner();
    ensure!(!usage.items.is_empty(), "the budgeted calls spent nothing");
    Ok(load)
}
