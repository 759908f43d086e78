//! What a server does by itself as time passes.

use std::time::Duration;

use crate::{
    clock::now,
    control::Control,
    control::{Caller, registry::Registry},
    engine::Snapshot,
    model::Result,
    model::time::Millis,
    policy::signing,
};

const EVERY: Duration = Duration::from_secs(1);

/// Never returns. A failing store or ledger logs its own fault, and the next round tries again.
pub async fn run(control: &Control, signing_key_lifetime: Duration) {
    loop {
        tokio::time::sleep(EVERY).await;
        let results = [rotate_if_due(&control.registry, signing_key_lifetime).await, sweep_ledger(control).await];
        results.into_iter().filter_map(Result::err).for_each(|error| tracing::debug!(%error, "upkeep failed"));
    }
}

/// A stale replica may not know that a window has been lengthened, and would forget usage that still counts.
async fn sweep_ledger(control: &Control) -> Result<()> {
    while control.registry.why_stale().is_none() {
        let snapshot = control.registry.snapshot();
        if !control.ledger.look(move |state| state.sweep(&snapshot, now())).await? {
            break;
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

/// Makes the first key, or replaces one older than `lifetime`.
pub async fn rotate_if_due(registry: &Registry, lifetime: Duration) -> Result<()> {
    let is_due = move |snapshot: &Snapshot, now: Millis| {
        snapshot.signers.current().is_none_or(|it| it.created + lifetime <= now)
    };
    if !is_due(&registry.current(), now()) {
        return Ok(());
    }
    let written = registry.write(Caller::system(), move |transaction| {
        is_due(transaction.base, transaction.now).then(|| signing::rotate(transaction, Default::default())).transpose()
    });
    written.await.map(drop)
}
