//! `remit apply`, `remit export`, `remit history` and `remit rollback`.

use std::path::PathBuf;

use bytesize::ByteSize;
use serde_json::json;

use super::{
    history::Limit,
    output::{self, Output},
    plan,
    remote::Remote,
    table::Columns,
};
use crate::{
    formats::{
        bundle_file::{BundleFiles, MAX_BUNDLE_BYTES},
        json::write::{self, Style},
    },
    model::{Problem, Result, error::Doing, pb},
};

const HISTORY_COLUMNS: Columns = &["revision", "time", "actor_name", "action", "target", "flags"];

/// How a bundle is sent to a server.
#[derive(clap::Args)]
pub struct Sending {
    /// Also delete the entries that the bundle does not list
    #[arg(long)]
    pub prune: bool,
    /// The largest bundle to read
    #[arg(long, value_name = "SIZE", env = "REMIT_MAX_BUNDLE_SIZE", default_value_t = ByteSize(MAX_BUNDLE_BYTES))]
    max_bundle_size: ByteSize,
}

impl Sending {
    /// The bundle, and the files that its faults point into.
    pub fn read(&self, path: &std::path::Path) -> Result<(Option<pb::Bundle>, BundleFiles)> {
        let mut files = BundleFiles::read(path, self.max_bundle_size.0)?;
        Ok((Some(std::mem::take(&mut files.bundle)), files))
    }
}

#[derive(clap::Args)]
pub struct Apply {
    /// A JSON or YAML file, or a folder of them
    path: PathBuf,
    /// Change nothing: show what would widen, and the diff
    #[arg(long)]
    dry_run: bool,
    /// Fail unless the server is at this revision, such as the one that a dry run showed
    #[arg(long, value_name = "REVISION")]
    if_revision: Option<u64>,
    #[command(flatten)]
    sending: Sending,
}

impl Apply {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        let (bundle, files) = self.sending.read(&self.path)?;
        let request = pb::ApplyRequest {
            bundle,
            prune: self.sending.prune,
            if_revision: self.if_revision,
            dry_run: self.dry_run,
            ..Default::default()
        };
        let reply = remote.client.admin().apply(request).await;
        let mut reply = reply.map_err(|status| files.locate_error(remote.connect.explain(status)))?.into_inner();
        let warnings = reply.warnings.iter().map(|warning| {
            let (place, message) = warning.split_once(": ").unwrap_or(("", warning));
            Problem { place: place.into(), message: message.into() }
        });
        reply.warnings = files.locate(warnings.collect()).iter().map(Problem::to_string).collect();
        print(&reply, remote.output)
    }
}

fn print(reply: &pb::ApplyReply, output: Output) -> Result<()> {
    if output == Output::Json {
        return output::json(&write::message(reply, Style::Api)?);
    }
    let pb::ApplyReply { revision, warnings, created, updated, deleted, plan, .. } = reply;
    warnings.iter().for_each(|warning| output::note("warning", warning));
    let Some(plan) = plan else {
        return output::line(format_args!(
            "Revision {revision}: {created} created, {updated} updated, {deleted} deleted."
        ));
    };
    plan::print(plan)?;
    output::line(format_args!(
        "Dry run against revision {revision}: {created} to create, {updated} to update, {deleted} to delete."
    ))
}

#[derive(clap::Args)]
pub struct Rollback {
    /// The revision to go back to, from `remit history`
    revision: u64,
    /// Change nothing: show what would widen, and the diff
    #[arg(long)]
    dry_run: bool,
}

impl Rollback {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        let reply = remote
            .client
            .admin()
            .rollback(pb::RollbackRequest { revision: self.revision, dry_run: self.dry_run, if_revision: None })
            .await;
        print(reply.map_err(|status| remote.connect.explain(status))?.get_ref(), remote.output)
    }
}

#[derive(clap::Args)]
pub struct History {
    /// Only this rule or limit
    id: Option<String>,
    #[command(flatten)]
    limit: Limit,
}

impl History {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        remote
            .list(
                "ListAuditEvents",
                json!({"action": "rule,limit", "rule_id": self.id}),
                self.limit.limit.get(),
                HISTORY_COLUMNS,
            )
            .await
    }
}

/// JSON unless YAML is asked for, since JSON reads back whatever the file is called.
pub async fn export(remote: &Remote, yaml: bool) -> Result<()> {
    let reply = remote.client.admin().export(pb::ExportRequest {}).await.map_err(|it| remote.connect.explain(it))?;
    let bundle = write::message(reply.get_ref(), Style::Bundle)?;
    match yaml {
        false => output::json(&bundle),
        true => output::write(serde_saphyr::to_string(&bundle).doing("write YAML")?.as_bytes()),
    }
}
