//! Shows whether the other scenarios give each peer its fastest form.

use anyhow::Result;

use super::{STREAM_IN_FLIGHT, UNARY_IN_FLIGHT};
use crate::{
    Bench,
    engines::{
        cerbos::{self, Cerbos},
        opa,
    },
    measure::{self, Contender},
    report::Table,
};

pub async fn run(bench: &Bench<'_>) -> Result<Table> {
    let (keyed, indexed) =
        (opa::Installed::new(bench, opa::Form::Keyed)?, opa::Installed::new(bench, opa::Form::Indexed)?);
    let (keyed, ast_store, indexed) =
        (keyed.start(bench)?, keyed.start_with(bench, &["--optimize-store-for-read-speed"])?, indexed.start(bench)?);
    let (folded, separate) =
        (Cerbos::start(bench, cerbos::Form::Folded)?, Cerbos::start(bench, cerbos::Form::Separate)?);
    let contenders = [
        Contender::new("OPA, keyed", &keyed.server, keyed.http(), opa::IN_FLIGHT),
        Contender::new("OPA, keyed", &keyed.server, keyed.http(), STREAM_IN_FLIGHT),
        Contender::new("OPA, keyed, store optimized for reads", &ast_store.server, ast_store.http(), opa::IN_FLIGHT),
        Contender::new("OPA, indexed", &indexed.server, indexed.http(), opa::IN_FLIGHT),
        Contender::new("Cerbos, folded", &folded.server, folded.unary()?, UNARY_IN_FLIGHT),
        Contender::new("Cerbos, separate", &separate.server, separate.unary()?, UNARY_IN_FLIGHT),
    ];
    measure::server_cpu(bench, &contenders).await
}
