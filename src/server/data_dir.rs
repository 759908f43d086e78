//! What lives where in the data directory, and opening it.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::settings::ServerSettings;
use crate::{
    control::{
        Control,
        decide::observe::Observer,
        lifecycle::{
            loss::{self, Loss},
            open::Parts,
        },
    },
    formats::json::write::{self, Style},
    model::{Error, Result, names::ids::Name, pb},
    policy::kinds::api_key::new_secret,
    storage::{
        files,
        layout::{self, ADMIN_KEY, AUDIT_INDEX, DECISIONS, LEDGER, REGISTRY, REPLICA},
        log::{DecisionLog, Mirror, Retention},
        store::{
            Stores,
            postgres::{Database, PostgresStore, Target},
        },
    },
};

const MIN_ADMIN_KEY_BYTES: usize = 24;
const MAX_SEGMENT_BYTES: u64 = 32 << 20;
/// Retention deletes whole segments, so a small log needs small ones.
const MIN_SEGMENTS: u64 = 8;

pub(crate) fn admin_key(data_dir: &Path) -> PathBuf {
    data_dir.join(ADMIN_KEY)
}

/// Writes a new secret to `admin.key`, and returns it.
pub(crate) fn write_admin_key(data_dir: &Path) -> Result<String> {
    let secret = new_secret();
    files::write_private(&admin_key(data_dir), format!("{secret}\n").as_bytes()).map(|_| secret)
}

/// [`write_admin_key`] for an empty store. A replica's file may hold the only key to another database.
pub(crate) fn write_first_admin_key(data_dir: &Path) -> Result<String> {
    let path = admin_key(data_dir);
    if path.exists() && data_dir.join(REPLICA).exists() {
        let advice = "is from another deployment, and the database is empty; check --store, or move the file away";
        return Err(Error::invalid("store", format!("{} {advice}", path.display())));
    }
    write_admin_key(data_dir)
}

pub(crate) fn log_dir(settings: &ServerSettings) -> PathBuf {
    settings.data_dir.join(DECISIONS)
}

/// Whether the settings name a database, or a directory that has or had a store.
pub(crate) fn has_store(settings: &ServerSettings) -> bool {
    let signs = [REGISTRY, LEDGER, REPLICA];
    settings.store.0.is_some() || signs.iter().any(|name| settings.data_dir.join(name).exists())
}

/// The secret that the operator has chosen for the admin key, if any.
pub(crate) fn given_admin_key(settings: &ServerSettings) -> Result<Option<String>> {
    let from_file = settings.admin_key_file.as_deref().map(files::read_text).transpose()?;
    match from_file.or(env::var("REMIT_ADMIN_KEY").ok()).map(|secret| secret.trim().to_owned()) {
        Some(secret) if secret.len() < MIN_ADMIN_KEY_BYTES || !secret.bytes().all(|byte| byte.is_ascii_graphic()) => {
            let advice = format!(
                "must be {MIN_ADMIN_KEY_BYTES} or more ASCII characters with no spaces, as from `openssl rand -hex 32`"
            );
            Err(Error::invalid("the admin key", advice))
        }
        secret => Ok(secret),
    }
}

/// Opens the stores, unless one of them has gone back, and keeps the directory private.
pub(crate) fn stores(settings: &ServerSettings) -> Result<Stores> {
    let data_dir = &settings.data_dir;
    refuse_wrong_store(settings)?;
    files::create_private_dir(data_dir)?;
    let stores = match &settings.store.0 {
        None => Stores::embedded(data_dir)?,
        Some(target) => {
            let stores = connect(target, settings)?;
            if !data_dir.join(REPLICA).exists() {
                files::write_private(&data_dir.join(REPLICA), &[])?;
            }
            stores.witnessed_in(data_dir)?
        }
    };
    layout::protect(data_dir);
    Ok(stores)
}

/// Lets the directory be used again after [`stores`] has refused it, and says what was lost.
pub(crate) async fn accept_loss(settings: &ServerSettings) -> Result<Vec<Loss>> {
    let data_dir = &settings.data_dir;
    refuse_wrong_store(settings)?;
    match &settings.store.0 {
        None => loss::accept_in_embedded(data_dir, settings.engine()).await,
        Some(target) => loss::accept_in_replica(data_dir, || connect(target, settings), settings.engine()).await,
    }
}

/// A wrong --store would otherwise start afresh, with none of the suspensions and spent budgets.
fn refuse_wrong_store(settings: &ServerSettings) -> Result<()> {
    let (sign_of_the_other_kind, advice) = match settings.store.0 {
        None => (REPLICA, "is a replica's directory; give its --store"),
        Some(_) => (REGISTRY, "holds a sled store, which only backup and restore can move; give --store sled"),
    };
    if settings.data_dir.join(sign_of_the_other_kind).exists() {
        let message = format!("{} {advice}, or another --data-dir", settings.data_dir.display());
        return Err(Error::invalid("store", message));
    }
    Ok(())
}

fn connect(target: &Target, settings: &ServerSettings) -> Result<Stores> {
    let database = Database::open(target, settings.store_password_file.as_deref())?;
    Ok(Stores {
        registry: Box::new(PostgresStore::registry(&database)),
        ledger: Box::new(PostgresStore::ledger(&database)),
    })
}

fn replica_name(settings: &ServerSettings) -> String {
    let automatic = || {
        let dir = settings.data_dir.canonicalize().unwrap_or_default();
        let suffix = blake3::hash(dir.as_os_str().as_encoded_bytes()).to_hex();
        format!("{}-{suffix:.4}", rustix::system::uname().nodename().to_string_lossy())
    };
    settings
        .replica_name
        .as_ref()
        .map(Name::to_string)
        .or(settings.store.0.is_some().then(automatic))
        .unwrap_or_default()
}

fn json_lines(replica: String) -> Mirror {
    Box::new(move |logged, lines| {
        let record = pb::DecisionRecord { replica: replica.clone(), ..logged.to_message() };
        lines.extend(format!("{}\n", write::message(&record, Style::Api).unwrap_or_default()).bytes());
    })
}

pub(crate) fn open(settings: &ServerSettings, observer: Observer) -> Result<Control> {
    let (stores, replica) = (stores(settings)?, replica_name(settings));
    let max_bytes = settings.decision_log_size.0;
    let retention = Retention { max_bytes, segment_bytes: MAX_SEGMENT_BYTES.min(max_bytes / MIN_SEGMENTS) };
    let mirror = settings.decision_log_stdout.then(|| json_lines(replica.clone()));
    let log = settings.decision_log.then(|| DecisionLog::open(&log_dir(settings), retention, mirror)).transpose()?;
    Control::open(Parts {
        stores,
        log,
        index_dir: settings.data_dir.join(AUDIT_INDEX),
        settings: settings.engine(),
        max_staleness: settings.max_staleness,
        replica,
        observer,
    })
}
