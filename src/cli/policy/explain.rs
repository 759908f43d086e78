//! `remit explain`, and explanations as text.

use std::path::PathBuf;

use prost::Message;

use super::check::Offline;
use crate::{
    cli::{
        decide::{Decide, reply_lines},
        print::output::{self, Output},
        remote::Remote,
    },
    clock::now,
    engine::{
        Call, State,
        decide::pipeline::{Memory, Pipeline},
    },
    formats::json::write::{self, Style},
    model::{Error, Result, pb},
    policy::explain,
};

#[derive(clap::Args)]
#[command(mut_args(optional))]
pub(crate) struct Explain {
    /// A logged decision, instead of a call in flags
    #[arg(conflicts_with_all = ["agent", "tool", "bundle"])]
    decision_id: Option<String>,
    /// Explain against this bundle, with no server
    #[arg(long, value_name = "PATH")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    call: Decide,
    #[command(flatten)]
    offline: Offline,
}

/// `decide` requires an agent and a tool, and here a decision's id will do instead.
fn optional(flag: clap::Arg) -> clap::Arg {
    if flag.is_required_set() { flag.required(false).default_value("").hide_default_value(true) } else { flag }
}

impl Explain {
    pub(crate) async fn run(self, output: Output, remote: impl FnOnce() -> Result<Remote>) -> Result<()> {
        let request = self.call.request()?;
        if self.decision_id.is_none() && (request.agent.is_empty() || request.tool.is_empty()) {
            return Err(Error::invalid("", "give a decision's id, or --agent and --tool"));
        }
        let explanation = match self.bundle {
            Some(path) => {
                let (snapshot, message) = (self.offline.compile(&path)?.1.snapshot, request.encode_to_vec());
                let call = &Call { proven: true, ..Call::decode(&message) };
                explain::of(Pipeline { snapshot: &snapshot, call, now: now(), state: Memory::State(&State::default()) })
                    .0
            }
            None => {
                let remote = remote()?;
                let request = match self.decision_id {
                    Some(decision_id) => pb::ExplainRequest { request: None, decision_id },
                    None => {
                        let passport = self.call.passport(&remote).await?;
                        pb::ExplainRequest {
                            request: Some(pb::DecideRequest { passport, ..request }),
                            ..Default::default()
                        }
                    }
                };
                remote
                    .client
                    .admin()
                    .explain(request)
                    .await
                    .map_err(|status| remote.connect.explain(status))?
                    .into_inner()
            }
        };
        match output {
            Output::Json => output::json(&write::message(&explanation, Style::Api)?),
            Output::Text => output::lines(to_lines(&explanation)),
        }
    }
}

pub(crate) fn to_lines(explanation: &pb::Explanation) -> Vec<String> {
    let mut lines = explanation.answer.iter().flat_map(reply_lines).collect::<Vec<_>>();
    lines.push("Stages:".into());
    for stages in explanation.stages.chunk_by(|a, b| a.outcome == b.outcome) {
        let names: Vec<_> = stages.iter().map(|it| it.stage.as_str()).collect();
        lines.extend(stages.first().map(|first| format!("  {}: {}", first.outcome, names.join(", "))));
    }
    for (title, results) in
        [("Constraints:", &explanation.constraints), ("Rules:", &explanation.rules), ("Limits:", &explanation.limits)]
    {
        lines.extend((!results.is_empty()).then(|| title.to_owned()));
        for result in results {
            let shadow = if result.shadow { ", shadow" } else { "" };
            let rank = (result.decision != 0)
                .then(|| format!(" ({}, priority {}{shadow})", result.decision().as_str_name(), result.priority));
            lines.push(format!(
                "  {}{}{}",
                result.id,
                rank.unwrap_or_default(),
                if result.decided { "  <- decides" } else { "" }
            ));
            result.when.iter().for_each(|when| tree(when, 0, &mut lines));
        }
    }
    lines.extend(explanation.notes.iter().map(|note| format!("Note: {note}")));
    lines
}

fn tree(node: &pb::ConditionResult, depth: usize, lines: &mut Vec<String>) {
    let test = [&node.field, &node.operator, &node.value].into_iter().filter(|part| !part.is_empty());
    let test = test.map(String::as_str).collect::<Vec<_>>().join(" ");
    let seen = match node.seen.as_slice() {
        _ if node.field.is_empty() => String::new(),
        [] => "   saw nothing".into(),
        seen => format!("   saw {}", seen.join(", ")),
    };
    lines.push(format!("    {:<7} {}{test}{seen}", node.result, "  ".repeat(depth)));
    node.children.iter().for_each(|child| tree(child, depth + 1, lines));
}
