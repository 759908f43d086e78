//! What lives where in the data directory, and opening it.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::settings::ServerSettings;
use crate::{
    control::{Control, decide::observe::Observer, lifecycle::open::Parts},
    formats::json::write::{self, Style},
    model::{Error, Result, names::ids::Name, pb},
    policy::kinds::api_key::new_secret,
    storage::{
        files,
        log::{DecisionLog, Mirror, Retention},
        store::{
            Stores,
            postgres::{Database, PostgresStore},
            sled::SledStore,
        },
    },
};

/// An empty file that marks a replica's directory.
const REPLICA: &str = "replica";
const MIN_ADMIN_KEY_BYTES: usize = 24;
const MAX_SEGMENT_BYTES: u64 = 32 << 20;
/// Retention deletes whole segments, so a small log needs small ones.
const MIN_SEGMENTS: u64 = 8;

pub fn admin_key(data_dir: &Path) -> PathBuf {
    data_dir.join("admin.key")
}

/// Writes a new secret to `admin.key`, and returns it.
pub fn write_admin_key(data_dir: &Path) -> Result<String> {
    let secret = new_secret();
    files::write_private(&admin_key(data_dir), format!("{secret}\n").as_bytes()).map(|_| secret)
}

/// [`write_admin_key`] for an empty store. A replica's file may hold the only key to another database.
pub fn write_first_admin_key(data_dir: &Path) -> Result<String> {
    let path = admin_key(data_dir);
    if path.exists() && data_dir.join(REPLICA).exists() {
        let advice = "is from another deployment, and the database is empty; check --store, or move the file away";
        return Err(Error::invalid("store", format!("{} {advice}", path.display())));
    }
    write_admin_key(data_dir)
}

pub fn log_dir(settings: &ServerSettings) -> PathBuf {
    settings.data_dir.join("decisions")
}

pub fn has_store(settings: &ServerSettings) -> bool {
    settings.store.0.is_some() || ["store", REPLICA].iter().any(|name| settings.data_dir.join(name).exists())
}

/// The secret that the operator has chosen for the admin key, if any.
pub fn given_admin_key(settings: &ServerSettings) -> Result<Option<String>> {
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

pub fn stores(settings: &ServerSettings) -> Result<Stores> {
    files::create_private_dir(&settings.data_dir)?;
    // A wrong --store would otherwise start afresh, with none of the suspensions and spent budgets.
    let refuse_if = |name: &str, advice: &str| match settings.data_dir.join(name).exists() {
        true => {
            Err(Error::invalid("store", format!("{} {advice}, or another --data-dir", settings.data_dir.display())))
        }
        false => Ok(()),
    };
    let Some(target) = &settings.store.0 else {
        refuse_if(REPLICA, "is a replica's directory; give its --store")?;
        let open = |name| SledStore::open(&settings.data_dir.join(name)).map(Box::new);
        return Ok(Stores { registry: open("store")?, ledger: open("ledger")? });
    };
    refuse_if("store", "holds a sled store, which only backup and restore can move; give --store sled")?;
    let password = settings.store_password_file.as_deref().map(files::read_text).transpose()?;
    let database = Database::connect(target, password.or(env::var("PGPASSWORD").ok()))?;
    let marker = settings.data_dir.join(REPLICA);
    if !marker.exists() {
        files::write_private(&marker, &[])?;
    }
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

pub fn open(settings: &ServerSettings, observer: Observer) -> Result<Control> {
    let (stores, replica) = (stores(settings)?, replica_name(settings));
    let max_bytes = settings.decision_log_size.0;
    let retention = Retention { max_bytes, segment_bytes: MAX_SEGMENT_BYTES.min(max_bytes / MIN_SEGMENTS) };
    let mirror = settings.decision_log_stdout.then(|| json_lines(replica.clone()));
    let log = settings.decision_log.then(|| DecisionLog::open(&log_dir(settings), retention, mirror)).transpose()?;
    Control::open(Parts {
        stores,
        log,
        index_dir: settings.data_dir.join("audit-index"),
        settings: settings.engine(),
        max_staleness: settings.max_staleness,
        replica,
        observer,
    })
}
