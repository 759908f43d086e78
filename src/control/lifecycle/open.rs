//! Putting a [`Control`] together, and closing it.

use std::{path::PathBuf, sync::Arc, time::Duration};

use super::{startup, upkeep};
use crate::{
    control::{Control, decide::observe::Observer, registry::Registry},
    engine::Settings,
    model::Result,
    storage::{ledger, log::DecisionLog, store::Stores},
};

/// What a [`Control`] is made of.
pub struct Parts {
    pub stores: Stores,
    /// `None` when the log is turned off.
    pub log: Option<DecisionLog>,
    /// Where the index of audit events is kept.
    pub index_dir: PathBuf,
    pub settings: Settings,
    /// How long a replica trusts its snapshot after it was last known to be current.
    pub max_staleness: Duration,
    /// The replica's name, or nothing for a server that has its stores to itself.
    pub replica: String,
    pub observer: Observer,
}

impl Control {
    /// Loads the registry and the ledger, and starts their threads.
    pub fn open(parts: Parts) -> Result<Self> {
        let Parts { stores, log, index_dir, settings, max_staleness, replica, observer } = parts;
        Ok(Self {
            registry: Registry::open(stores.registry, settings, max_staleness)?.with_index_dir(index_dir),
            ledger: ledger::open(stores.ledger)?,
            log: log.map(Arc::new),
            replica,
            observer: Arc::new(observer),
        })
    }

    /// Gives a store that has never been written its first API key, and says whether it did.
    pub async fn ensure_first_key(&self, secret: impl FnOnce() -> Result<String> + Send + 'static) -> Result<bool> {
        startup::ensure_first_key(&self.registry, secret).await
    }

    /// Makes the first key that signs passports, unless there is one.
    pub async fn ensure_signing_key(&self, lifetime: Duration) -> Result<()> {
        if self.registry.current().signers.current().is_some() {
            return Ok(());
        }
        upkeep::rotate_if_due(&self.registry, lifetime).await
    }

    /// The revision in force.
    pub fn revision(&self) -> u64 {
        self.registry.current().revision
    }

    /// Finishes the ledger's jobs, which may still log decisions, and then writes out the log.
    pub fn close(&self) -> Result<()> {
        self.ledger.close();
        match &self.log {
            Some(log) => log.close(),
            None => Ok(()),
        }
    }
}
