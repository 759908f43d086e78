//! What lives where in the data directory, and opening it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::settings::ServerSettings;
use crate::{
    control::{Control, observe::Observer, registry::Registry},
    ledger::local::LocalLedger,
    log::{DecisionLog, Retention},
    model::Result,
    store::{Store, files, sled::SledStore},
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

pub fn log_dir(settings: &ServerSettings) -> PathBuf {
    settings.data_dir.join("decisions")
}

pub fn has_store(settings: &ServerSettings) -> bool {
    settings.data_dir.join("store").is_dir()
}

pub struct Stores {
    pub registry: Box<dyn Store>,
    /// Apart from the registry, so that a budgeted call never waits behind a large `Apply`.
    pub ledger: Box<dyn Store>,
}

pub fn stores(settings: &ServerSettings) -> Result<Stores> {
    let open = |name| SledStore::open(&settings.data_dir.join(name)).map(Box::new);
    Ok(Stores { registry: open("store")?, ledger: open("ledger")? })
}

pub fn open(settings: &ServerSettings, observer: Observer) -> Result<Control> {
    // The stores come first: their locks keep a second server away from the log too.
    let stores = stores(settings)?;
    let registry = Registry::open(stores.registry, settings.engine())?;
    let ledger = Box::new(LocalLedger::open(stores.ledger)?);
    let max_bytes = settings.decision_log_size.0;
    let retention = Retention { max_bytes, segment_bytes: MAX_SEGMENT_BYTES.min(max_bytes / MIN_SEGMENTS) };
    let log = settings.decision_log.then(|| DecisionLog::open(&log_dir(settings), retention));
    Ok(Control { registry, ledger, log: log.transpose()?.map(Arc::new), observer: Arc::new(observer) })
}
