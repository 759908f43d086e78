//! `remit audit` and `remit decisions`.

use std::{num::NonZeroUsize, process::ExitCode};

use serde_json::{Value, json};

use super::{
    print::{
        output::{self, Output},
        table::{self, Columns},
    },
    remote::{Remote, set},
    values::past_time,
};
use crate::model::{Error, ErrorKind, Result, text::quoted};

const EVENT_COLUMNS: Columns = &["sequence", "revision", "time", "actor_name", "action", "target", "flags"];
const DECISION_COLUMNS: Columns = &["time", "agent", "tool", "decision", "code", "rule_id", "decision_id"];

#[derive(clap::Args)]
pub(crate) struct Filters {
    /// Only about this agent
    #[arg(long)]
    agent: Option<String>,
    /// Only about this tool
    #[arg(long, value_name = "KEY")]
    tool: Option<String>,
    /// Only about this capability
    #[arg(long, value_name = "ID")]
    capability: Option<String>,
    /// Only about this rule
    #[arg(long, value_name = "ID")]
    rule: Option<String>,
    /// Only by this API key
    #[arg(long, value_name = "KEY_ID")]
    actor: Option<String>,
    /// From this time on, or for a span such as 2h, from that long ago
    #[arg(long, value_name = "WHEN", value_parser = past_time)]
    since: Option<String>,
    /// Before this time
    #[arg(long, value_name = "WHEN", value_parser = past_time)]
    until: Option<String>,
}

impl Filters {
    pub(crate) fn query(self) -> Value {
        json!({
            "agent": self.agent, "tool": self.tool, "capability": self.capability, "rule_id": self.rule,
            "actor": self.actor, "since": self.since, "until": self.until,
        })
    }
}

#[derive(clap::Args)]
pub(crate) struct EventFilters {
    /// Only this action, such as rule.update, or all that start with a word such as rule
    #[arg(long)]
    action: Option<String>,
    /// Only those with this flag, such as widens
    #[arg(long)]
    flag: Option<String>,
    #[command(flatten)]
    filters: Filters,
}

#[derive(clap::Args)]
pub(crate) struct DecisionFilters {
    /// Only this code, such as POLICY_BLOCKED
    #[arg(long)]
    code: Option<String>,
    #[command(flatten)]
    filters: Filters,
}

impl EventFilters {
    fn query(self) -> Value {
        let mut query = self.filters.query();
        set(&mut query, "action", self.action);
        set(&mut query, "flag", self.flag);
        query
    }
}

impl DecisionFilters {
    fn query(self) -> Value {
        let mut query = self.filters.query();
        set(&mut query, "code", self.code);
        query
    }
}

#[derive(clap::Args)]
pub(crate) struct Limit {
    /// Show at most this many
    #[arg(long, value_name = "N", default_value = "50")]
    pub limit: NonZeroUsize,
}

#[derive(clap::Subcommand)]
pub(crate) enum Audit {
    /// List changes, newest first
    List {
        #[command(flatten)]
        only: EventFilters,
        #[command(flatten)]
        limit: Limit,
    },
    /// Print changes as they are made
    Tail(EventFilters),
    /// Check the hash chains of the audit events and the decision log. Exits 1 if either is broken
    Verify {
        /// A head that an earlier check printed, which the chains must still pass through
        #[arg(long)]
        head: Option<String>,
    },
}

impl Audit {
    pub(crate) async fn run(self, remote: &Remote) -> Result<ExitCode> {
        match self {
            Self::List { only, limit } => {
                remote.list("ListAuditEvents", only.query(), limit.limit.get(), EVENT_COLUMNS).await?
            }
            Self::Tail(only) => remote.follow("TailAuditEvents", only.query(), EVENT_COLUMNS).await?,
            Self::Verify { head } => return verify(remote, head).await,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn verify(remote: &Remote, head: Option<String>) -> Result<ExitCode> {
    let reply = remote.call("VerifyAudit", &json!({"head": head})).await?;
    let texts = |key| reply.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let [events, decisions, head] = ["events", "decisions", "head"].map(|key| table::cell(&reply, key));
    let is_whole = reply.get("ok") == Some(&true.into());
    if remote.output == Output::Json {
        output::json(&reply)?;
    } else {
        output::replica(&table::cell(&reply, "replica"));
        texts("notes").for_each(|note| output::note("note", note));
        texts("faults").try_for_each(|fault| output::line(format_args!("BROKEN: {fault}")))?;
        if is_whole {
            output::line(format_args!("Both chains are whole: {events} audit events, {decisions} decisions."))?;
            output::line(format_args!("Head: {head}"))?;
        }
    }
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(clap::Subcommand)]
pub(crate) enum Decisions {
    /// List decisions, newest first
    List {
        #[command(flatten)]
        only: DecisionFilters,
        #[command(flatten)]
        limit: Limit,
    },
    /// Print decisions as they are made
    Tail(DecisionFilters),
    /// Show one in full
    Get {
        /// The decision_id of a reply
        id: String,
    },
}

impl Decisions {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::List { only, limit } => {
                remote.list("ListDecisions", only.query(), limit.limit.get(), DECISION_COLUMNS).await
            }
            Self::Tail(only) => remote.follow("TailDecisions", only.query(), DECISION_COLUMNS).await,
            Self::Get { id } => {
                let page = remote.call("ListDecisions", &json!({"decision_id": id})).await?;
                let missing = || {
                    Error::new(ErrorKind::NotFound, "", format!("this server's log has no decision {}", quoted(&id)))
                };
                remote.output.value(page.pointer("/items/0").filter(|_| !id.is_empty()).ok_or_else(missing)?)
            }
        }
    }
}
