//! `remit apply` and `remit export`.

use std::path::PathBuf;

use bytesize::ByteSize;

use super::{
    connect::Connect,
    output::{self, Output},
};
use crate::{
    edges::{
        bundle_file::{BundleFiles, MAX_BUNDLE_BYTES},
        json::write::{self, Style},
    },
    model::{Problem, Result, error::Doing, pb},
};

#[derive(clap::Args)]
pub struct Apply {
    /// A JSON or YAML file, or a folder of them
    path: PathBuf,
    /// Also delete the entries that the bundle does not list
    #[arg(long)]
    prune: bool,
    /// Fail unless the server is at this revision
    #[arg(long, value_name = "REVISION")]
    if_revision: Option<u64>,
    /// The largest bundle to read
    #[arg(long, value_name = "SIZE", env = "REMIT_MAX_BUNDLE_SIZE", default_value_t = ByteSize(MAX_BUNDLE_BYTES))]
    max_bundle_size: ByteSize,
}

impl Apply {
    pub async fn run(self, connect: &Connect, output: Output) -> Result<()> {
        let mut files = BundleFiles::read(&self.path, self.max_bundle_size.0)?;
        let bundle = Some(std::mem::take(&mut files.bundle));
        let request = pb::ApplyRequest { bundle, prune: self.prune, if_revision: self.if_revision };
        let reply = connect.client()?.admin().apply(request).await;
        let mut reply = reply.map_err(|status| files.locate_error(connect.explain(status)))?.into_inner();
        let warnings = reply.warnings.iter().map(|warning| {
            let (place, message) = warning.split_once(": ").unwrap_or(("", warning));
            Problem { place: place.into(), message: message.into() }
        });
        reply.warnings = files.locate(warnings.collect()).iter().map(Problem::to_string).collect();
        if output == Output::Json {
            return output::json(&write::message(&reply, Style::Api)?);
        }
        reply.warnings.iter().for_each(|warning| output::note("warning", warning));
        let pb::ApplyReply { revision, created, updated, deleted, .. } = reply;
        output::line(format_args!("Revision {revision}: {created} created, {updated} updated, {deleted} deleted."))
    }
}

/// JSON unless YAML is asked for, since JSON reads back whatever the file is called.
pub async fn export(connect: &Connect, yaml: bool) -> Result<()> {
    let reply = connect.client()?.admin().export(pb::ExportRequest {}).await.map_err(|it| connect.explain(it))?;
    let bundle = write::message(reply.get_ref(), Style::Bundle)?;
    match yaml {
        false => output::json(&bundle),
        true => output::write(serde_saphyr::to_string(&bundle).doing("write YAML")?.as_bytes()),
    }
}
