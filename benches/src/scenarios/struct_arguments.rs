//! What it costs the server when the arguments come as a `Struct` rather than as JSON text.

use anyhow::Result;

use super::STREAM_IN_FLIGHT;
use crate::{
    Bench,
    engines::remit::{self, json_arguments, struct_arguments},
    measure::{self, Contender},
    report::Table,
};

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let remit = remit::Installed::new(bench).await?;
    let remit = remit.start(bench)?;
    let contenders = [
        Contender::new("Remit, stream, JSON text", &remit.server, remit.stream(json_arguments)?, STREAM_IN_FLIGHT),
        Contender::new("Remit, stream, Struct", &remit.server, remit.stream(struct_arguments)?, STREAM_IN_FLIGHT),
    ];
    measure::server_cpu(bench, &contenders).await
}
