//! `remit approvals`, `remit limits` and `remit marks`.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Value, json, value::RawValue};

use super::entries::{Common, Noun, Target};
use crate::{
    cli::{
        print::{
            output::{self, Output},
            table::{self, Columns, cell},
        },
        remote::Remote,
    },
    model::Result,
};

const LIMIT: Noun = Noun {
    names: ("Limit", "Limits"),
    field: "limit",
    columns: &["id", "max", "sum", "window", "per", "enabled", "name"],
};
const USAGE_COLUMNS: Columns = &["limit_id", "used", "max", "window", "frees_at", "per"];
/// Each field of an approval that is printed after its call, and its label.
const APPROVAL_DETAILS: [(&str, &str); 9] = [
    ("destination", "destination"),
    ("ignored", "may differ in"),
    ("reason", "reason"),
    ("session_id", "session_id"),
    ("delegation_id", "delegation_id"),
    ("decided_by_name", "approver"),
    ("decided_by", "decided_by"),
    ("note", "note"),
    ("expires_at", "expires_at"),
];
const MARK_COLUMNS: Columns = &["mark", "session_id", "tool", "expires_at"];

#[derive(clap::Args)]
pub(crate) struct Answer {
    /// The approval's id
    id: String,
    /// Why, for the audit event. The agent is told a denial's note
    #[arg(long)]
    note: Option<String>,
}

#[derive(clap::Subcommand)]
pub(crate) enum Approvals {
    /// List the pending approvals, with their arguments
    List {
        /// Only this agent's
        #[arg(long)]
        agent: Option<String>,
        /// Also those approved, denied or spent
        #[arg(long)]
        all: bool,
    },
    /// Print the pending approvals, and then each one that opens or changes
    Watch {
        /// Only this agent's
        #[arg(long)]
        agent: Option<String>,
    },
    /// Show one
    Get(Target),
    /// Let the next identical call pass, once
    Approve(Answer),
    /// Block the call, or take back an approval that is not spent
    Deny(Answer),
}

impl Approvals {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let (method, done, Answer { id, note }) = match self {
            Self::List { agent, all } => {
                let query = json!({"agent": agent, "status": (!all).then_some("PENDING")});
                let print = |items: &[Value]| match items {
                    [] => output::line("No approvals."),
                    _ => items.iter().try_for_each(print_approval),
                };
                return remote.list_with("ListApprovals", query, usize::MAX, print).await;
            }
            Self::Watch { agent } => {
                return remote.follow_with("WatchApprovals", json!({"agent": agent}), print_approval).await;
            }
            Self::Get(Target { id }) => {
                let approval = remote.call("GetApproval", &json!({"id": id})).await?;
                return if remote.output == Output::Json { output::json(&approval) } else { print_approval(&approval) };
            }
            Self::Approve(answer) => ("Approve", "Approved", answer),
            Self::Deny(answer) => ("Deny", "Denied", answer),
        };
        remote.write(method, json!({"id": id, "note": note}), |_| format!("{done} {id}")).await
    }
}

/// Nothing is cut short, and each argument has a line of its own, so that a long one cannot hide the next.
fn print_approval(approval: &Value) -> Result<()> {
    let [id, status, agent, tool] = ["id", "status", "agent", "tool"].map(|key| cell(approval, key));
    output::line(format_args!("{id}  {status}  {agent} calls {tool}"))?;
    let (request, arguments, context) =
        (cell(approval, "http_request"), cell(approval, "arguments_json"), cell(approval, "context_json"));
    if !request.is_empty() {
        output::line(format_args!("  request: {request}"))?;
    }
    print_members(&arguments)?;
    if arguments.is_empty() && matches!(status.as_str(), "PENDING" | "APPROVED") {
        output::line("    (Only a key with the scope approval:decide is shown the arguments.)")?;
    }
    if !context.is_empty() {
        output::line("  context:")?;
        print_members(&context)?;
    }
    for (key, label) in APPROVAL_DETAILS {
        let text = cell(approval, key);
        if !text.is_empty() {
            output::line(format_args!("  {label}: {text}"))?;
        }
    }
    Ok(())
}

fn print_members(object: &str) -> Result<()> {
    // As text, since a number parsed and printed again might not be the one that will run.
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(object).unwrap_or_default();
    members.iter().try_for_each(|(key, value)| output::line(format_args!("    {}: {value}", json!(key))))
}

#[derive(clap::Subcommand)]
pub(crate) enum Limits {
    /// Show how much of each budget is used
    Usage {
        /// Only this limit's
        id: Option<String>,
        /// Only those kept for this agent
        #[arg(long)]
        agent: Option<String>,
    },
    /// Create a limit, or replace the one with its id
    Put {
        /// A JSON or YAML file with one limit
        file: PathBuf,
    },
    #[command(flatten)]
    Common(Common),
}

impl Default for Limits {
    fn default() -> Self {
        Self::Usage { id: None, agent: None }
    }
}

impl Limits {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Usage { id, agent } => {
                remote.list("ListLimitUsage", json!({"limit_id": id, "agent": agent}), usize::MAX, USAGE_COLUMNS).await
            }
            Self::Put { file } => LIMIT.put(remote, &file).await,
            Self::Common(command) => LIMIT.run(remote, command).await,
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// The agent: its own marks, and those of all its sessions
    #[arg(long, required_unless_present = "session")]
    agent: Option<String>,
    /// Only this session's
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only this mark
    #[arg(long)]
    mark: Option<String>,
}

#[derive(clap::Subcommand)]
pub(crate) enum Marks {
    /// List marks
    List(Selection),
    /// Remove marks, with an audit event
    Clear(Selection),
}

impl Marks {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let (Self::List(only) | Self::Clear(only)) = &self;
        let request = json!({"agent": only.agent, "session_id": only.session, "mark": only.mark});
        let items = |reply: &Value| reply.get("items").and_then(Value::as_array).cloned().unwrap_or_default();
        if matches!(self, Self::Clear(_)) {
            return remote.write("ClearMarks", request, |reply| format!("Cleared {} marks", items(reply).len())).await;
        }
        let reply = remote.call("ListMarks", &request).await?;
        if remote.output == Output::Json { output::json(&reply) } else { table::print(MARK_COLUMNS, &items(&reply)) }
    }
}
