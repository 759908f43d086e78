//! `remit backup`, and the commands that work on a data directory with no server: `restore`, `accept-loss` and
//! `keys recover`.

use std::{
    fs::{self, File},
    io::{self, BufReader, Write},
    path::{Path, PathBuf},
};

use serde_json::json;
use tempfile::NamedTempFile;

use super::{print::output::Output, remote::Remote};
use crate::{
    control::{
        lifecycle::{backup, loss::Loss, startup},
        registry::Registry,
    },
    model::{Error, ErrorKind, Result, error::Doing, pb},
    server::{
        data_dir,
        settings::{Flags, ServerSettings},
    },
    storage::files,
};

/// Where a server keeps its data.
#[derive(clap::Args)]
pub(crate) struct Location {
    /// The server's settings file
    #[arg(long, env = "REMIT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The server's data directory [default: remit-data]
    #[arg(long, value_name = "PATH")]
    data_dir: Option<String>,
    /// Its store: sled, or a postgres:// URL [default: sled]
    #[arg(long)]
    store: Option<String>,
    /// A file with the database's password, if it is in neither the URL nor PGPASSWORD
    #[arg(long, value_name = "FILE")]
    store_password_file: Option<String>,
}

impl Location {
    fn settings(self) -> Result<ServerSettings> {
        ServerSettings::load(&Flags {
            config: self.config,
            data_dir: self.data_dir,
            store: self.store,
            store_password_file: self.store_password_file,
            ..Flags::default()
        })
    }

    fn settings_of_existing_store(self) -> Result<ServerSettings> {
        let settings = self.settings()?;
        if !data_dir::has_store(&settings) {
            let message =
                format!("{} holds no store; give the server's --data-dir or --store", settings.data_dir.display());
            return Err(Error::new(ErrorKind::NotFound, "", message));
        }
        Ok(settings)
    }

    pub(crate) async fn accept_loss(self, output: Output) -> Result<()> {
        let losses = data_dir::accept_loss(&self.settings_of_existing_store()?).await?;
        let (mut lines, mut values) = (Vec::new(), Vec::new());
        for Loss { store, extent, risk, kept_in } in &losses {
            let kept_in = kept_in.as_deref().map(Path::to_string_lossy);
            lines.push(format!("Accepted a loss in the {store}: {extent}. So {risk}."));
            lines.extend(kept_in.iter().map(|path| format!("What was there is kept in {path}.")));
            values.push(json!({"store": store, "extent": extent, "risk": risk, "kept_in": kept_in}));
        }
        lines.push(match losses.is_empty() {
            true => "Nothing is lost, so there is nothing to accept.".into(),
            false => "This is in the audit trail. Start Remit, and repeat the changes that were lost.".into(),
        });
        match output {
            Output::Json => output.value(&json!({"losses": values})),
            Output::Text => super::print::output::lines(lines),
        }
    }

    pub(crate) async fn recover_admin_key(self) -> Result<()> {
        let settings = self.settings_of_existing_store()?;
        let registry =
            Registry::open(data_dir::stores(&settings)?.registry, settings.engine(), settings.max_staleness)?;
        let path = data_dir::admin_key(&settings.data_dir);
        let revoked =
            startup::replace_admin_key(&registry, move || data_dir::write_admin_key(&settings.data_dir)).await?;
        let old = if revoked.is_some() { "Revoked the old admin key" } else { "The old admin key was revoked already" };
        super::print::output::line(format_args!("{old}, and wrote a new one to {}.", path.display()))
    }
}

#[derive(clap::Args)]
pub(crate) struct Backup {
    /// The file to write. It holds the keys that sign passports
    file: PathBuf,
    /// Leave out the decision log, which is usually most of it
    #[arg(long)]
    skip_decisions: bool,
}

impl Backup {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let writing = format!("write {}", self.file.display());
        refuse_to_overwrite(&self.file)?;
        let mut file = NamedTempFile::new_in(files::parent(&self.file)).doing(&writing)?;
        let chunks = remote.client.admin().backup(pb::BackupRequest { skip_decisions: self.skip_decisions }).await;
        let mut chunks = chunks.map_err(|status| remote.connect.explain(status))?.into_inner();
        while let Some(chunk) = chunks.message().await.map_err(|status| remote.connect.explain(status))? {
            file.write_all(&chunk.data).doing(&writing)?;
        }
        check(file.path())?;
        let size = files::persist(file, &self.file).and_then(|file| file.metadata()).doing(&writing)?.len();
        let text = format!("Wrote {} ({}).", self.file.display(), bytesize::ByteSize(size));
        remote.output.either(&text, &json!({"file": self.file.to_string_lossy(), "bytes": size}))
    }
}

/// A backup replaces only an earlier backup, or an empty file such as `mktemp` makes.
fn refuse_to_overwrite(path: &Path) -> Result<()> {
    let existing = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        existing => existing.doing(format_args!("read {}", path.display()))?,
    };
    if existing.is_file() && (existing.len() == 0 || backup::format::starts_as_a_backup(open(path)?)) {
        return Ok(());
    }
    let advice = "exists and is not a Remit backup, so it is left as it is; name a new file";
    Err(Error::invalid("", format!("{} {advice}", path.display())))
}

fn open(path: &Path) -> Result<BufReader<File>> {
    File::open(path).map(BufReader::new).doing(format_args!("read {}", path.display()))
}

fn check(path: &Path) -> Result<()> {
    backup::format::read(open(path)?, |_, _, _| Ok(()))
}

#[derive(clap::Args)]
pub(crate) struct Restore {
    /// A file that `remit backup` wrote
    file: PathBuf,
    #[command(flatten)]
    location: Location,
}

impl Restore {
    pub(crate) fn run(self, output: Output) -> Result<()> {
        let settings = self.location.settings()?;
        check(&self.file)?;
        let stores = data_dir::stores(&settings)?;
        let head =
            backup::restore(open(&self.file)?, &*stores.registry, &*stores.ledger, &data_dir::log_dir(&settings))?;
        let text = format!(
            "Restored revision {}, with {} audit events. The API keys are as they were.",
            head.revision, head.events
        );
        output.either(&text, &json!({"revision": head.revision, "events": head.events}))
    }
}
