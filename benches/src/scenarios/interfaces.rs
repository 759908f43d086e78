//! Server CPU for a decision through each of Remit's interfaces. All rows take turns in the same rounds, so that one
//! reading of each peer serves for them all.

use anyhow::Result;

use super::{STREAM_IN_FLIGHT, UNARY_IN_FLIGHT};
use crate::{
    Bench,
    engines::{
        cerbos::{self, Cerbos},
        floor::Floor,
        mesh, opa,
        remit::{ANY_PORT, Installed, Remit, json_arguments},
    },
    measure::{self, Contender},
    report::Table,
    workload::mcp,
};

/// One build of Remit, with the workload as it is and as MCP tools.
struct Build<'a> {
    name: String,
    bench: Bench<'a>,
    plain: Installed,
    for_mesh: Installed,
}

impl<'a> Build<'a> {
    async fn install(name: String, bench: Bench<'a>) -> Result<Self> {
        let (plain, bundle) = (Installed::new(&bench).await?, mcp::bundle(&bench.workload.bundle));
        let for_mesh = Installed::holding(&bench, &bundle, &["--mesh-listen", ANY_PORT]).await?;
        Ok(Self { name, bench, plain, for_mesh })
    }

    fn start(&self) -> Result<[Remit<'_>; 2]> {
        Ok([self.plain.start(&self.bench)?, self.for_mesh.start(&self.bench)?])
    }

    fn contenders<'s>(&self, [plain, for_mesh]: &'s [Remit<'_>; 2]) -> Result<[Contender<'s>; 4]> {
        let row = |interface: &str| format!("{}, {interface}", self.name);
        Ok([
            Contender::new(&row("stream"), &plain.server, plain.stream(json_arguments)?, STREAM_IN_FLIGHT),
            Contender::new(&row("unary"), &plain.server, plain.unary(json_arguments)?, UNARY_IN_FLIGHT),
            Contender::new(&row("REST"), &plain.server, plain.rest()?, opa::IN_FLIGHT),
            Contender::new(
                &row("Check"),
                &for_mesh.server,
                mesh::checks(for_mesh, self.bench.workload)?,
                UNARY_IN_FLIGHT,
            ),
        ])
    }
}

/// OPA is given the bare call, with no envelope to read.
pub async fn against_peers(bench: &Bench<'_>) -> Result<Table> {
    let (build, opa) = (Build::install("Remit".into(), *bench).await?, opa::Installed::new(bench, opa::FASTEST)?);
    let (servers, opa) = (build.start()?, opa.start(bench)?);
    let (floor, cerbos) = (Floor::start(bench)?, Cerbos::start(bench, cerbos::FASTEST)?);
    let mut contenders = Vec::from(build.contenders(&servers)?);
    contenders.extend([
        Contender::new("Do-nothing tonic, stream", &floor.server, floor.stream()?, STREAM_IN_FLIGHT),
        Contender::new("Do-nothing tonic, unary", &floor.server, floor.unary()?, UNARY_IN_FLIGHT),
        Contender::new("OPA, HTTP", &opa.server, opa.http(), opa::IN_FLIGHT),
        Contender::new("Cerbos, unary", &cerbos.server, cerbos.unary()?, UNARY_IN_FLIGHT),
    ]);
    measure::server_cpu(bench, &contenders).await
}

pub async fn against_other_builds(bench: &Bench<'_>) -> Result<Table> {
    let mut builds = vec![Build::install("Remit".into(), *bench).await?];
    for remit in &bench.paths.other_build {
        builds.push(Build::install(remit.display().to_string(), Bench { remit, ..*bench }).await?);
    }
    let servers = builds.iter().map(Build::start).collect::<Result<Vec<_>>>()?;
    let mut contenders = Vec::new();
    for (build, servers) in builds.iter().zip(&servers) {
        contenders.extend(build.contenders(servers)?.into_iter().enumerate());
    }
    // Rows that are compared take their turns next to each other.
    contenders.sort_by_key(|(interface, _)| *interface);
    let contenders: Vec<_> = contenders.into_iter().map(|(_, contender)| contender).collect();
    measure::server_cpu(bench, &contenders).await
}
