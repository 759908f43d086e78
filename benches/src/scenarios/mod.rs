//! What is measured. Each scenario is a file with a `run` that gives one table.

mod admin_write;
mod in_process;
mod latency;
mod peer_forms;
mod restart;
mod stream;
mod struct_arguments;
mod unary;
mod under_writes;

use anyhow::Result;
use clap::ValueEnum;

use crate::{Bench, report::Table, workload::Size};

const STREAM_IN_FLIGHT: usize = 128;
const UNARY_IN_FLIGHT: usize = 32;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Scenario {
    /// Server CPU for a streamed decision, against OPA and a do-nothing stream (medium)
    Stream,
    /// Server CPU for a unary decision, against OPA, Cerbos and a do-nothing call (medium)
    Unary,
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
    /// The forms that OPA and Cerbos could be given; the first of each is the one in use (medium)
    PeerForms,
}

impl Scenario {
    pub fn usual() -> Vec<Self> {
        Self::value_variants().iter().copied().filter(|&it| it != Self::PeerForms).collect()
    }

    /// Where it runs unless a size is asked for.
    pub fn sizes(self) -> &'static [Size] {
        match self {
            Self::Stream | Self::Unary | Self::Latency | Self::StructArguments | Self::PeerForms => &[Size::Medium],
            Self::InProcess => &[Size::Small, Size::Medium, Size::Large],
            Self::Restart | Self::AdminWrite | Self::UnderWrites => &[Size::Large],
        }
    }

    pub async fn run(self, bench: &Bench<'_>) -> Result<Table> {
        match self {
            Self::Stream => stream::run(bench).await,
            Self::Unary => unary::run(bench).await,
            Self::Latency => latency::run(bench).await,
            Self::StructArguments => struct_arguments::run(bench).await,
            Self::InProcess => in_process::run(bench).await,
            Self::Restart => restart::run(bench).await,
            Self::AdminWrite => admin_write::run(bench).await,
            Self::UnderWrites => under_writes::run(bench).await,
            Self::PeerForms => peer_forms::run(bench).await,
        }
    }
}
