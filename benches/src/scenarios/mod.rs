//! What is measured. Each scenario is a file with a `run` that gives one table.

mod admin_write;
mod authoring;
mod authority;
mod beside_budgets;
mod budgets;
mod cli;
mod connections;
mod gateway;
mod growth;
mod handshake;
mod in_process;
mod interfaces;
mod latency;
mod log_query;
mod peer_forms;
mod postgres;
mod postgres_budgets;
mod postgres_revocation;
mod replay;
mod restart;
mod shapes;
mod struct_arguments;
mod under_writes;

use anyhow::Result;
use clap::ValueEnum;

use crate::{Bench, engines, report::Table, workload::Size};

const STREAM_IN_FLIGHT: usize = 128;
const BUDGETED_IN_FLIGHT: usize = 1024;
const UNARY_IN_FLIGHT: usize = 32;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Scenario {
    /// Server CPU for a stream, a unary call, REST and Envoy's Check, against OPA, Cerbos and a do-nothing server (medium)
    Interfaces,
    /// The same, against each --other-build of Remit (medium)
    Builds,
    /// Round trips with one request in flight (medium)
    Latency,
    /// Server CPU with the arguments as a Struct, against JSON text (medium)
    StructArguments,
    /// The library, from JSON text, against Cedar (small, medium and large)
    InProcess,
    /// The time from a restart to the first answer, and memory, against OPA (large)
    Restart,
    /// The time until one write is in force, against a bare fsync (large)
    AdminWrite,
    /// Round trips with and without 100 writes a second (large)
    UnderWrites,
    /// Server CPU with a passport, a session and a two-link delegation, against none (medium)
    Authority,
    /// What the gateway adds to a call over stdio, against a bare round trip, and its memory (medium)
    Gateway,
    /// Server CPU for a handshake, against a decision (medium)
    Handshake,
    /// The rate of durable, budgeted calls, against OPA's stateless ones (medium)
    Budgets,
    /// Stateless calls with no limits, and beside calls that wait for the disk (medium)
    BesideBudgets,
    /// Other kinds of rules and arguments, in process and streamed (medium)
    Shapes,
    /// Server CPU and memory with 1,000 connections, against one (medium)
    Connections,
    /// Finding one agent's last 100 decisions in a long log, and round trips meanwhile (medium)
    LogQuery,
    /// The rate of a replay of a long log, and the server's memory (medium)
    Replay,
    /// Server CPU and queries for stateless decisions on PostgreSQL, against sled (medium)
    Postgres,
    /// The rate of budgeted calls on one replica and on three (medium)
    PostgresBudgets,
    /// The time until a revocation is in force on three replicas (medium)
    PostgresRevocation,
    /// How long lint, test, check, a dry run and apply take (large)
    Authoring,
    /// How long export, the lists, audit verify, backup and restore take (large)
    Cli,
    /// Streamed CPU, restart time and memory, against small and huge (large)
    Growth,
    /// The forms that OPA and Cerbos could be given; the first of each is the one in use (medium)
    PeerForms,
}

impl Scenario {
    pub fn usual() -> Vec<Self> {
        Self::value_variants().iter().copied().filter(|&it| !matches!(it, Self::PeerForms | Self::Builds)).collect()
    }

    /// Where it runs unless a size is asked for.
    pub fn sizes(self) -> &'static [Size] {
        match self {
            Self::InProcess => &[Size::Small, Size::Medium, Size::Large],
            Self::Restart | Self::AdminWrite | Self::UnderWrites | Self::Authoring | Self::Cli | Self::Growth => {
                &[Size::Large]
            }
            _ => &[Size::Medium],
        }
    }

    pub fn is_charted(self) -> bool {
        self == Self::Interfaces
    }

    /// Why it cannot run on this machine.
    pub fn lacks(self) -> Option<&'static str> {
        let needs_postgres = matches!(self, Self::Postgres | Self::PostgresBudgets | Self::PostgresRevocation);
        (needs_postgres && engines::postgres::programs().is_none()).then_some(engines::postgres::MISSING)
    }

    pub async fn run(self, bench: &Bench<'_>) -> Result<Table> {
        match self {
            Self::Interfaces => interfaces::against_peers(bench).await,
            Self::Builds => interfaces::against_other_builds(bench).await,
            Self::Latency => latency::run(bench).await,
            Self::StructArguments => struct_arguments::run(bench).await,
            Self::InProcess => in_process::run(bench).await,
            Self::Restart => restart::run(bench).await,
            Self::AdminWrite => admin_write::run(bench).await,
            Self::UnderWrites => under_writes::run(bench).await,
            Self::Authority => authority::run(bench).await,
            Self::Gateway => gateway::run(bench).await,
            Self::Handshake => handshake::run(bench).await,
            Self::Budgets => budgets::run(bench).await,
            Self::BesideBudgets => beside_budgets::run(bench).await,
            Self::Shapes => shapes::run(bench).await,
            Self::Connections => connections::run(bench).await,
            Self::LogQuery => log_query::run(bench).await,
            Self::Replay => replay::run(bench).await,
            Self::Postgres => postgres::run(bench).await,
            Self::PostgresBudgets => postgres_budgets::run(bench).await,
            Self::PostgresRevocation => postgres_revocation::run(bench).await,
            Self::Authoring => authoring::run(bench).await,
            Self::Cli => cli::run(bench).await,
            Self::Growth => growth::run(bench).await,
            Self::PeerForms => peer_forms::run(bench).await,
        }
    }
}
