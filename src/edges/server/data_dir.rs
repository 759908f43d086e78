//! What lives where in the data directory, and opening it.

use std::path::{Path, PathBuf};

use super::settings::ServerSettings;
use crate::{
    control::{Control, registry::Registry},
    log::{DecisionLog, Retention},
    model::Result,
    store::{files, sled::SledStore},
};

const MAX_SEGMENT_BYTES: u64 = 32 << 20;
/// Retention deletes whole segments, so a small log needs small ones.
const MIN_SEGMENTS: u64 = 8;

pub fn admin_key(data_dir: &Path) -> PathBuf {
    data_dir.join("admin.key")
}

pub fn write_admin_key(data_dir: &Path, secret: &str) -> Result<()> {
    files::write_private(&admin_key(data_dir), format!("{secret}\n").as_bytes()).map(drop)
}

pub fn open(settings: &ServerSettings) -> Result<Control> {
    // The store comes first: its lock keeps a second server away from the log too.
    let store = SledStore::open(&settings.data_dir.join("store"))?;
    let registry = Registry::open(Box::new(store), settings.engine())?;
    let max_bytes = settings.decision_log_size.0;
    let retention = Retention { max_bytes, segment_bytes: MAX_SEGMENT_BYTES.min(max_bytes / MIN_SEGMENTS) };
    let log = settings.decision_log.then(|| DecisionLog::open(&settings.data_dir.join("decisions"), retention));
    Ok(Control { registry, log: log.transpose()? })
}
