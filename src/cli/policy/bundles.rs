//! `remit apply`, `remit export`, `remit owners`, `remit history` and `remit rollback`.

use std::{
    mem,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use serde_json::json;

use crate::{
    cli::{
        history::Limit,
        print::{
            output::{self, Output},
            plan,
            table::Columns,
        },
        remote::Remote,
    },
    formats::{
        bundle_file::{BundleFiles, MAX_BUNDLE_BYTES, source_of},
        json::write::{self, Style},
    },
    model::{Problem, Result, error::Doing, pb},
};

const HISTORY_COLUMNS: Columns = &["revision", "time", "actor_name", "action", "target", "flags"];
const OWNER_COLUMNS: Columns = &["kind", "key", "owner", "also_listed_by", "deleted"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Prune {
    /// Those that this bundle owns
    Own,
    /// Every one, whoever owns it
    All,
}

/// How a bundle is sent to a server.
#[derive(clap::Args)]
pub(crate) struct Sending {
    /// Delete the entries that the bundle no longer lists
    #[arg(long, value_enum, value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "own")]
    prune: Option<Prune>,
    /// Leave in force, with no owner, the entries that the bundle no longer lists
    #[arg(long, conflicts_with = "prune")]
    keep: bool,
    /// Restore the bundle's version of what someone has since revoked, disabled, deleted or changed
    #[arg(long)]
    force: bool,
    /// The largest bundle to read
    #[arg(long, value_name = "SIZE", env = "REMIT_MAX_BUNDLE_SIZE", default_value_t = ByteSize(MAX_BUNDLE_BYTES))]
    max_bundle_size: ByteSize,
}

impl Sending {
    /// The request that would apply the bundle, and the files that its faults point into.
    pub(crate) fn read(&self, path: &Path) -> Result<(pb::ApplyRequest, BundleFiles)> {
        let mut files = BundleFiles::read(path, self.max_bundle_size.0)?;
        let (source, default_name) = source_of(path).unwrap_or_default();
        let request = pb::ApplyRequest {
            bundle: Some(mem::take(&mut files.bundle)),
            prune: self.prune == Some(Prune::Own),
            prune_all: self.prune == Some(Prune::All),
            keep: self.keep,
            force: self.force,
            source,
            default_name,
            if_revision: None,
            dry_run: false,
        };
        Ok((request, files))
    }

    /// The same, with the name in the bundle itself, for the requests that have no other place for it.
    pub(crate) fn read_named(&self, path: &Path) -> Result<(pb::ApplyRequest, BundleFiles)> {
        let (mut request, files) = self.read(path)?;
        if let Some(bundle) = request.bundle.as_mut().filter(|bundle| bundle.name.is_empty()) {
            bundle.name = mem::take(&mut request.default_name);
        }
        Ok((request, files))
    }

    pub(crate) fn asks_for_anything(&self) -> bool {
        self.prune.is_some() || self.keep || self.force
    }
}

#[derive(clap::Args)]
pub(crate) struct Apply {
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
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let (request, files) = self.sending.read(&self.path)?;
        let request = pb::ApplyRequest { if_revision: self.if_revision, dry_run: self.dry_run, ..request };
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
    let pb::ApplyReply { revision, warnings, created, updated, deleted, plan, widens, drift, ownership } = reply;
    for warning in warnings {
        output::note("warning", warning);
    }
    if let Some(plan) = plan {
        plan::print_diff(plan)?;
    }
    plan::print_section("Ownership:", ownership)?;
    plan::print_drift(drift)?;
    let Some(plan) = plan else {
        plan::print_section("What widens:", widens)?;
        return output::line(format_args!(
            "Revision {revision}: {created} created, {updated} updated, {deleted} deleted."
        ));
    };
    plan::print_widening(plan)?;
    output::line(format_args!(
        "Dry run against revision {revision}: {created} to create, {updated} to update, {deleted} to delete."
    ))
}

#[derive(clap::Args)]
pub(crate) struct Rollback {
    /// The revision to go back to, from `remit history`
    revision: u64,
    /// Change nothing: show what would widen, and the diff
    #[arg(long)]
    dry_run: bool,
    /// Fail unless the server is at this revision, such as the one that a dry run showed
    #[arg(long, value_name = "REVISION")]
    if_revision: Option<u64>,
}

impl Rollback {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let Self { revision, dry_run, if_revision } = self;
        let reply = remote.client.admin().rollback(pb::RollbackRequest { revision, dry_run, if_revision }).await;
        print(reply.map_err(|status| remote.connect.explain(status))?.get_ref(), remote.output)
    }
}

#[derive(clap::Args)]
pub(crate) struct Owners {
    /// Only the entries with this name, key or id
    key: Option<String>,
    /// Only the entries of the bundle with this name
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    #[command(flatten)]
    limit: Limit,
}

impl Owners {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let query = json!({"key": self.key, "owner": self.owner});
        remote.list("ListOwners", query, self.limit.limit.get(), OWNER_COLUMNS).await
    }
}

#[derive(clap::Args)]
pub(crate) struct History {
    /// Only this rule or limit
    id: Option<String>,
    #[command(flatten)]
    limit: Limit,
}

impl History {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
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
pub(crate) async fn export(remote: &Remote, yaml: bool) -> Result<()> {
    let reply = remote.client.admin().export(pb::ExportRequest {}).await.map_err(|it| remote.connect.explain(it))?;
    let bundle = write::message(reply.get_ref(), Style::Bundle)?;
    match yaml {
        false => output::json(&bundle),
        true => output::write(serde_saphyr::to_string(&bundle).doing("write YAML")?.as_bytes()),
    }
}
