//! The `remit` command line.

mod bundles;
mod check;
mod connect;
mod output;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::{connect::Connect, output::Output};
use super::server::{
    self,
    settings::{Flags, ServerSettings},
};
use crate::model::{ErrorKind, Result, error::Doing};

/// A policy decision point for AI agents' tool calls
#[derive(Parser)]
#[command(name = "remit", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connect: Connect,
    /// How to print results
    #[arg(short, long, global = true, value_enum, default_value_t)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<Flags>),
    /// Apply a bundle to a server, atomically
    Apply(bundles::Apply),
    /// Print a server's policy as a bundle that apply reads back
    Export {
        /// Print YAML instead of JSON
        #[arg(long)]
        yaml: bool,
    },
    /// Decide requests against a bundle, with no server: JSON lines in, one reply a line out
    Check(check::Check),
}

/// Exits with 0 on success, 2 for bad input, and 1 for any other failure.
pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        error.problems.iter().for_each(|problem| output::note("error", problem));
        ExitCode::from(if error.kind == ErrorKind::Invalid { 2 } else { 1 })
    })
}

fn run(Cli { command, connect, output }: Cli) -> Result<ExitCode> {
    match command {
        Command::Serve(flags) => server::run(&ServerSettings::load(&flags)?)?,
        Command::Check(check) => check.run()?,
        Command::Apply(apply) => block_on(apply.run(&connect, output))?,
        Command::Export { yaml } => block_on(bundles::export(&connect, yaml))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start")?.block_on(command)
}
