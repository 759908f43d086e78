//! `remit replay` and `remit shadow`.

use std::{
    io::{IsTerminal, Write, stderr},
    path::PathBuf,
};

use serde_json::json;
use tonic::{Response, Status, Streaming};

use super::bundles::Sending;
use crate::{
    cli::{
        history::Filters,
        print::{
            output::{self, Output},
            table::{self, Columns},
        },
        remote::Remote,
    },
    formats::json::{
        read,
        write::{self, Style},
    },
    model::{Error, Result, pb},
};

#[derive(clap::Args)]
pub(crate) struct Shown {
    /// Show this many groups of each kind
    #[arg(long, value_name = "N", default_value = "20")]
    top: usize,
}

#[derive(clap::Args)]
pub(crate) struct Replay {
    /// The candidate: a JSON or YAML file, or a folder of them
    #[arg(long, value_name = "PATH")]
    bundle: PathBuf,
    #[command(flatten)]
    sending: Sending,
    #[command(flatten)]
    only: Filters,
    #[command(flatten)]
    shown: Shown,
}

impl Replay {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let (pb::ApplyRequest { bundle, prune, prune_all, keep, force, .. }, files) =
            self.sending.read_named(&self.bundle)?;
        let query = Some(read::message(&self.only.query())?);
        let request = pb::ReplayRequest { bundle, prune, prune_all, keep, force, query };
        let report = last_report(remote, remote.client.admin().replay(request).await)
            .await
            .map_err(|it| files.locate_error(it))?;
        let pb::LogReport { decisions, changed, cannot_tell, .. } = report;
        self.shown.print(
            &report,
            remote.output,
            format!("Replayed {decisions} decisions: {changed} change, and for {cannot_tell} we cannot tell."),
        )
    }
}

#[derive(clap::Args)]
pub(crate) struct Shadow {
    #[command(flatten)]
    only: Filters,
    #[command(flatten)]
    shown: Shown,
}

impl Shadow {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let query: pb::AuditQuery = read::message(&self.only.query())?;
        let report = last_report(remote, remote.client.admin().report_shadow_rules(query).await).await?;
        self.shown.print(
            &report,
            remote.output,
            format!("Of {} decisions, shadow rules would have changed {}.", report.decisions, report.changed),
        )
    }
}

/// Shows progress meanwhile: in place on a terminal, and otherwise a line for each tenth.
async fn last_report(
    remote: &Remote,
    reports: Result<Response<Streaming<pb::LogReport>>, Status>,
) -> Result<pb::LogReport> {
    let (mut reports, mut tenths) = (reports.map_err(|status| remote.connect.explain(status))?.into_inner(), None);
    while let Some(report) = reports.message().await.map_err(|status| remote.connect.explain(status))? {
        let progress = format!("{}%: {} decisions read", report.percent, report.decisions);
        let _ = match (stderr().is_terminal(), report.done) {
            (true, true) => write!(stderr(), "\r\x1b[K"),
            (true, false) => write!(stderr(), "\r{progress}"),
            (false, _) if tenths.replace(report.percent / 10) != Some(report.percent / 10) => {
                writeln!(stderr(), "{progress}")
            }
            _ => Ok(()),
        };
        if report.done {
            return Ok(report);
        }
    }
    Err(Error::unavailable("the server ended the report early"))
}

impl Shown {
    fn print(&self, report: &pb::LogReport, output: Output, summary: String) -> Result<()> {
        if output == Output::Json {
            return output::json(&write::message(report, Style::Api)?);
        }
        let tables: [(Columns, _); 3] = [
            (&["rule", "count", "was", "would_be", "example"], &report.by_rule),
            (&["tool", "count", "was", "would_be", "example"], &report.by_tool),
            (&["agent", "count", "was", "would_be", "example"], &report.by_agent),
        ];
        for (columns, groups) in tables.into_iter().filter(|(_, groups)| !groups.is_empty()) {
            let rows = groups.iter().take(self.top).map(|group| {
                let would_be = match group.cannot_tell.as_str() {
                    "" => group.to().as_str_name().to_owned(),
                    lacks => format!("cannot tell: the log lacks {lacks}"),
                };
                let (name, was) = (*columns.first().unwrap_or(&""), group.from().as_str_name());
                json!({name: group.name, "count": group.count, "was": was, "would_be": would_be, "example": group.example})
            });
            table::print(columns, &rows.collect::<Vec<_>>())?;
            let rest = groups.len().saturating_sub(self.top);
            output::lines(
                (rest > 0).then(|| format!("... and {rest} more; raise --top")).into_iter().chain([String::new()]),
            )?;
        }
        output::replica(&report.replica);
        output::line(summary)
    }
}
