//! The two stores of a data directory, opened together so that neither is used if the other is damaged.

use std::path::Path;

use super::{
    Store,
    sled::{IfMissing, SledStore},
    witnessed::Witnessed,
};
use crate::{
    model::Result,
    storage::layout::{ADMIN_KEY, DECISIONS, LEDGER, REGISTRY, witness_of},
};

/// The two stores of a server.
pub struct Stores {
    pub registry: Box<dyn Store>,
    /// Apart from the registry, so that a budgeted call never waits behind a large `Apply`.
    pub ledger: Box<dyn Store>,
}

impl Stores {
    /// Opens or creates the sled stores in `data_dir`.
    pub fn embedded(data_dir: &Path) -> Result<Self> {
        let registry = SledStore::inspect(&data_dir.join(REGISTRY), if_registry_is_missing(data_dir))?;
        let ledger = SledStore::inspect(&data_dir.join(LEDGER), if_ledger_is_missing(data_dir))?;
        // The ledger is made first, so that no kill leaves a registry without one.
        let ledger = Box::new(ledger.open()?);
        Ok(Self { registry: Box::new(registry.open()?), ledger })
    }

    /// Refuses shared stores that have gone back since the replica in `data_dir` last saw them.
    pub fn witnessed_in(self, data_dir: &Path) -> Result<Self> {
        Ok(Self {
            registry: Box::new(Witnessed::open(self.registry, &witness_of(&data_dir.join(REGISTRY)))?),
            ledger: Box::new(Witnessed::open(self.ledger, &witness_of(&data_dir.join(LEDGER)))?),
        })
    }
}

/// A directory of format 1 has no witnesses, so what else is in it must show that a store was there.
pub(crate) fn if_registry_is_missing(data_dir: &Path) -> IfMissing {
    let has_served = [ADMIN_KEY, DECISIONS].iter().any(|name| data_dir.join(name).exists());
    if has_served && SledStore::exists(&data_dir.join(LEDGER)) { IfMissing::Refuse } else { IfMissing::Create }
}

pub(crate) fn if_ledger_is_missing(data_dir: &Path) -> IfMissing {
    if SledStore::exists(&data_dir.join(REGISTRY)) { IfMissing::Refuse } else { IfMissing::Create }
}
