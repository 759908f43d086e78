//! `remit accept-loss`: going on although the stores no longer hold all that was acknowledged.
//!
//! The audit event is durable before anything lets a server start, so no loss is accepted without one.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    control::{Caller, registry::Registry},
    engine::{Settings, State},
    model::{Error, ErrorKind, Result, error::Doing, pb},
    storage::{
        layout::{LEDGER, REGISTRY, witness_of},
        store::{
            Record, Store, Stores,
            pair::{if_ledger_is_missing, if_registry_is_missing},
            sled::{IfMissing, Kept, Salvage, SledStore},
            witness::Witness,
            witnessed::Witnessed,
        },
    },
};

const ACTION: &str = "store.accept_loss";
const REGISTRY_RISK: &str = "revoked keys and grants may be back, and restrictions may be gone";
const LEDGER_RISK: &str = "spent budgets and approvals may be usable again, and marks may be gone";

/// A loss that has been accepted.
pub struct Loss {
    /// `store` or `ledger`.
    pub store: &'static str,
    /// What was acknowledged, and what is left.
    pub extent: String,
    /// What that may allow.
    pub risk: &'static str,
    /// Where the damaged files now are.
    pub kept_in: Option<PathBuf>,
}

impl Loss {
    fn new(store: &'static str, acknowledged: Option<u64>, left: &str) -> Self {
        let extent = match acknowledged {
            Some(revision) => format!("revision {revision} was acknowledged, and {left}"),
            None => format!("it is not known what was acknowledged, and {left}"),
        };
        Self { store, extent, risk: if store == REGISTRY { REGISTRY_RISK } else { LEDGER_RISK }, kept_in: None }
    }

    fn of_salvage(store: &'static str, salvage: &Salvage) -> Self {
        let left = match salvage.kept {
            Kept::Revision(revision) => format!("revision {revision} is left"),
            Kept::PartOf(revision) => format!("revision {revision} is left, of which any part may be missing or older"),
            Kept::Nothing => "nothing is left".into(),
        };
        Self::new(store, salvage.acknowledged, &left)
    }

    fn event(&self) -> pb::AuditEvent {
        pb::AuditEvent {
            action: ACTION.into(),
            target: self.store.into(),
            flags: vec![self.extent.clone()],
            widens: vec![self.risk.into()],
            ..Default::default()
        }
    }
}

/// Replaces each damaged store in `data_dir` with what can be read of it.
pub async fn accept_in_embedded(data_dir: &Path, settings: Settings) -> Result<Vec<Loss>> {
    // A record of the registry that does not load stops the command: it may be the rule that blocks.
    let registry = salvage_if_damaged(&data_dir.join(REGISTRY), if_registry_is_missing(data_dir), |_| true)?;
    if registry.as_ref().is_some_and(|salvage| salvage.kept == Kept::Nothing) {
        return Err(nothing_left(&data_dir.join(REGISTRY).display().to_string()));
    }
    let is_ledger_entry = |record: &Record| State::default().load(vec![record.clone()]).is_ok();
    let ledger = salvage_if_damaged(&data_dir.join(LEDGER), if_ledger_is_missing(data_dir), is_ledger_entry)?;
    let audited = match &registry {
        Some(salvage) => salvage.open()?,
        None => SledStore::open(&data_dir.join(REGISTRY))?,
    };
    let (mut losses, mut salvages) = (Vec::new(), Vec::new());
    for (store, salvage) in [(REGISTRY, registry), (LEDGER, ledger)] {
        if let Some(salvage) = salvage {
            losses.push(Loss::of_salvage(store, &salvage));
            salvages.push(salvage);
        }
    }
    record(Box::new(audited), settings, &losses).await?;
    for (loss, salvage) in losses.iter_mut().zip(salvages) {
        loss.kept_in = Some(salvage.install()?);
    }
    Ok(losses)
}

fn salvage_if_damaged(dir: &Path, if_missing: IfMissing, is_usable: fn(&Record) -> bool) -> Result<Option<Salvage>> {
    match SledStore::inspect(dir, if_missing).and_then(|inspected| inspected.open()) {
        Ok(_) => Ok(None),
        Err(error) if error.kind == ErrorKind::Conflict => Salvage::of(dir, is_usable).map(Some),
        Err(error) => Err(error),
    }
}

/// Has the replica in `data_dir` take its database as it now is. `connect` is called for each use, since a
/// connection that has found its database to have gone back serves nothing more.
pub async fn accept_in_replica(
    data_dir: &Path,
    connect: impl Fn() -> Result<Stores>,
    settings: Settings,
) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    for name in [REGISTRY, LEDGER] {
        let store = || connect().map(|stores| if name == REGISTRY { stores.registry } else { stores.ledger });
        let witness = witness_of(&data_dir.join(name));
        match Witnessed::open(store()?, &witness) {
            Ok(_) => {}
            Err(error) if error.kind == ErrorKind::Conflict => {
                let seen = Witness::open(&witness).ok().flatten().map(|witness| witness.progress().head.revision);
                let left = format!("the database has gone back, and is at revision {}", store()?.load()?.head.revision);
                losses.push(Loss::new(name, seen, &left));
            }
            Err(error) => return Err(error),
        }
    }
    record(connect()?.registry, settings, &losses).await?;
    for loss in &losses {
        let witness = witness_of(&data_dir.join(loss.store));
        fs::remove_file(&witness).doing(format_args!("remove {}", witness.display()))?;
    }
    Ok(losses)
}

async fn record(store: Box<dyn Store>, settings: Settings, losses: &[Loss]) -> Result<()> {
    if losses.is_empty() {
        return Ok(());
    }
    // Nothing is decided from this registry, so it hardly matters when it goes stale.
    let registry = Registry::open(store, settings, Duration::from_secs(60))?;
    if registry.current().revision == 0 {
        return Err(nothing_left("the store"));
    }
    let events: Vec<_> = losses.iter().map(Loss::event).collect();
    let written = registry.write(Caller::system(), move |transaction| {
        transaction.events.extend(events);
        Ok(())
    });
    written.await.map(drop)
}

fn nothing_left(store: &str) -> Error {
    let message = format!(
        "nothing is left of {store} to go on with; restore a backup with `remit restore FILE --data-dir NEW_DIR`, or \
         start afresh with a new --data-dir"
    );
    Error::new(ErrorKind::Precondition, "", message)
}
