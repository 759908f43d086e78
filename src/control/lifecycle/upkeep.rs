//! What a server does by itself as time passes.

use std::time::{Duration, Instant};

use tokio::task::{block_in_place, yield_now};

use crate::{
    clock::now,
    control::{
        Caller, Control,
        audit::{history, index::FEW_EVENTS},
        registry::Registry,
    },
    engine::Snapshot,
    model::{Result, time::Millis},
    policy::operations::signing,
};

const EVERY: Duration = Duration::from_secs(1);
/// How long a file of the audit index may stay lost while nothing is written.
const CHECK_INDEX_EVERY: Duration = Duration::from_mins(1);

/// Never returns. A failing store or ledger logs its own fault, and the next round tries again.
pub async fn run(control: &Control, signing_key_lifetime: Duration) {
    let keys_and_ledger = async {
        loop {
            tokio::time::sleep(EVERY).await;
            note_failure(rotate_if_due(&control.registry, signing_key_lifetime).await);
            note_failure(sweep_ledger(control).await);
        }
    };
    tokio::join!(keys_and_ledger, keep_index(control));
}

fn note_failure(result: Result<()>) {
    if let Err(error) = result {
        tracing::debug!(%error, "upkeep failed");
    }
}

async fn keep_index(control: &Control) {
    let (mut indexed, mut checked) = (0, Instant::now());
    loop {
        let last = control.registry.head().borrow().events;
        if last >= FEW_EVENTS && (last >= indexed + FEW_EVENTS || checked.elapsed() >= CHECK_INDEX_EVERY) {
            if let Err(error) = update_index(control, last).await {
                tracing::warn!(%error, "the audit index is behind, so queries of audit events may be slow");
            }
            (indexed, checked) = (last, Instant::now());
        }
        tokio::time::sleep(EVERY).await;
    }
}

/// One segment at a time, with the rest of the upkeep in between. One that fails does not hold up the others.
async fn update_index(control: &Control, last: u64) -> Result<()> {
    let (index, mut outcome) = (history::index(control), Ok(()));
    for start in block_in_place(|| index.behind(last))? {
        outcome = outcome.and(block_in_place(|| index.extend(start, last)));
        yield_now().await;
    }
    outcome
}

/// A stale replica may not know that a window has been lengthened, and would forget usage that still counts.
async fn sweep_ledger(control: &Control) -> Result<()> {
    while control.registry.why_stale().is_none() {
        let snapshot = control.registry.snapshot();
        if !control.ledger.change_without_waiting(move |state| state.sweep(&snapshot, now())).await? {
            break;
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

/// Makes the signing keys that are missing, or replaces one that has signed for `lifetime`.
pub async fn rotate_if_due(registry: &Registry, lifetime: Duration) -> Result<()> {
    if keys_need(&registry.current(), lifetime, now()).is_none() {
        return Ok(());
    }
    let written = registry.write(Caller::system(), move |transaction| {
        // Asked again, since another replica may have come first.
        match keys_need(transaction.base, lifetime, transaction.now) {
            Some(KeysNeed::Adding) => signing::add_missing_keys(transaction),
            Some(KeysNeed::Rotating) => drop(signing::rotate(transaction, Default::default())?),
            None => {}
        }
        Ok(())
    });
    written.await.map(drop)
}

enum KeysNeed {
    Adding,
    Rotating,
}

fn keys_need(snapshot: &Snapshot, lifetime: Duration, now: Millis) -> Option<KeysNeed> {
    match snapshot.signers.next() {
        None => Some(KeysNeed::Adding),
        // The next key was made when the current one began to sign.
        Some(next) if next.created + lifetime <= now => Some(KeysNeed::Rotating),
        Some(_) => None,
    }
}
