//! The `remit` command line.

mod connect;
mod decide;
mod gateway;
mod history;
pub(crate) mod manage;
pub(crate) mod policy;
pub(crate) mod print;
mod remote;
mod storage;
mod values;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, parser::ValueSource};

use self::{
    connect::Connect,
    manage::{agents, authority, catalog, mcp, state},
    policy::{authoring, bundles, check, explain, replay},
    print::output::{self, Output},
    remote::Remote,
};
use crate::{
    model::{Error, ErrorKind, Result, error::Doing, secret},
    server::{
        self,
        settings::{Flags, ServerSettings},
    },
};

/// A policy decision point for AI agents' tool calls
#[derive(Parser)]
#[command(name = "remit", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to print results
    #[arg(short, long, global = true, value_enum, default_value_t, help_heading = "Client commands")]
    output: Output,
    #[command(flatten)]
    connect: Connect,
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
    /// List which bundle owns which entry
    Owners(bundles::Owners),
    /// Decide requests against a bundle, with no server: JSON lines in, one reply a line out
    Check(check::Check),
    /// Run a bundle's tests, by itself or with --server. Exits 1 if one fails
    Test(authoring::Test),
    /// Look for what is probably wrong in a bundle, by itself or with --server. Exits 1 on a finding
    Lint(authoring::Lint),
    /// Print the JSON Schema of bundles, for editors
    Schema,
    /// Show why a call gets its answer, or got it
    Explain(explain::Explain),
    /// Run logged decisions against a bundle that is not applied, and group the answers that change
    Replay(replay::Replay),
    /// Report what each shadow rule would have changed
    Shadow(replay::Shadow),
    /// List the changes to rules and limits, newest first
    History(bundles::History),
    /// Put the rules and limits back as they were at a revision
    Rollback(bundles::Rollback),
    /// Ask about one call. Exits 0 for ALLOW, 3 for BLOCK and 4 for REQUIRE_APPROVAL
    Decide(decide::Decide),
    /// Show what an agent holds and, given its key, earn a passport
    Handshake(decide::Handshake),
    /// Make a key pair for an agent, and register the agent
    Init(agents::Init),
    /// Agents, and what they hold
    #[command(subcommand)]
    Agents(agents::Agents),
    /// Tools, and who may call them
    #[command(subcommand)]
    Tools(catalog::Tools),
    /// MCP servers, and approving their tools
    #[command(subcommand)]
    Mcp(mcp::Mcp),
    /// Stand between an MCP client and its server, and enforce Remit's decisions
    Gateway(gateway::Gateway),
    /// The capability catalog
    #[command(subcommand)]
    Capabilities(catalog::Capabilities),
    /// Rules
    #[command(subcommand)]
    Rules(catalog::Rules),
    /// Agents' runs
    #[command(subcommand)]
    Sessions(authority::Sessions),
    /// Narrowed authority, for a bounded time
    #[command(subcommand)]
    Delegations(authority::Delegations),
    /// Calls that wait for a person
    #[command(subcommand)]
    Approvals(state::Approvals),
    /// Budgets. With no subcommand, shows how much of each is used
    Limits {
        #[command(subcommand)]
        command: Option<state::Limits>,
    },
    /// What allowed calls have left on agents and sessions
    #[command(subcommand)]
    Marks(state::Marks),
    /// API keys, and the key that signs passports
    #[command(subcommand)]
    Keys(authority::Keys),
    /// Who changed what
    #[command(subcommand)]
    Audit(history::Audit),
    /// What was decided
    #[command(subcommand)]
    Decisions(history::Decisions),
    /// Copy everything from a running server into a file
    Backup(storage::Backup),
    /// Fill a new data directory from a backup
    Restore(storage::Restore),
    /// Go on with a damaged store, or a database that has gone back, and record that in the audit trail
    AcceptLoss(storage::Location),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Exits with 0 on success, 2 for bad input, and 1 for any other failure.
pub fn main() -> ExitCode {
    let matches = connect::read_arguments(Cli::command());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let result = values::refuse_empty(&Cli::command(), &matches).and_then(|()| match &cli.command {
        Command::Serve(_) if matches.value_source("addr") == Some(ValueSource::CommandLine) => {
            Err(Error::invalid("--addr", "is where client commands connect; a server takes --listen"))
        }
        Command::Serve(flags) => {
            ServerSettings::load(flags).and_then(|it| server::run(&it)).map(|()| ExitCode::SUCCESS)
        }
        _ => tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start").and_then(|runtime| {
            let result = runtime.block_on(run(cli));
            // A read of stdin cannot be cancelled, so do not wait for one.
            runtime.shutdown_background();
            result
        }),
    });
    result.unwrap_or_else(|error| {
        for problem in &error.problems {
            output::note("error", secret::hide_in_message(&problem.to_string()));
        }
        ExitCode::from(if error.kind == ErrorKind::Invalid { 2 } else { 1 })
    })
}

async fn run(Cli { command, connect, output }: Cli) -> Result<ExitCode> {
    let remote = || Remote::new(connect.clone(), output);
    match command {
        Command::Serve(_) => {}
        Command::Apply(apply) => apply.run(&remote()?).await?,
        Command::Export { yaml } => bundles::export(&remote()?, yaml).await?,
        Command::Owners(owners) => owners.run(&remote()?).await?,
        Command::Check(check) => check.run()?,
        Command::Test(test) => return test.run(output, remote).await,
        Command::Lint(lint) => return lint.run(output, remote).await,
        Command::Schema => output::json(&crate::formats::json::json_schema::bundle())?,
        Command::Explain(explain) => explain.run(output, remote).await?,
        Command::Replay(replay) => replay.run(&remote()?).await?,
        Command::Shadow(shadow) => shadow.run(&remote()?).await?,
        Command::History(history) => history.run(&remote()?).await?,
        Command::Rollback(rollback) => rollback.run(&remote()?).await?,
        Command::Decide(decide) => return decide.run(&remote()?).await,
        Command::Handshake(handshake) => handshake.run(&remote()?).await?,
        Command::Init(init) => init.run(&remote()?).await?,
        Command::Agents(command) => command.run(&remote()?).await?,
        Command::Tools(command) => command.run(&remote()?).await?,
        Command::Mcp(command) => command.run(&remote()?).await?,
        Command::Gateway(gateway) => return gateway.run(&remote()?).await,
        Command::Capabilities(command) => command.run(&remote()?).await?,
        Command::Rules(command) => command.run(&remote()?).await?,
        Command::Sessions(command) => command.run(&remote()?).await?,
        Command::Delegations(command) => command.run(&remote()?).await?,
        Command::Approvals(command) => command.run(&remote()?).await?,
        Command::Limits { command } => command.unwrap_or_default().run(&remote()?).await?,
        Command::Marks(command) => command.run(&remote()?).await?,
        Command::Keys(command) => command.run(remote).await?,
        Command::Audit(command) => return command.run(&remote()?).await,
        Command::Decisions(command) => command.run(&remote()?).await?,
        Command::Backup(backup) => backup.run(&remote()?).await?,
        Command::Restore(restore) => restore.run(output)?,
        Command::AcceptLoss(location) => location.accept_loss(output).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "remit", &mut script);
            output::write(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
