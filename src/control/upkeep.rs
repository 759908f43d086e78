//! What a server does by itself as time passes.

use std::time::Duration;

use super::{Control, now, signing};
use crate::model::Result;

const EVERY: Duration = Duration::from_secs(1);

/// Never returns. A failing store or ledger logs its own fault, and the next round tries again.
pub async fn run(control: &Control, signing_key_lifetime: Duration) {
    loop {
        tokio::time::sleep(EVERY).await;
        let results =
            [signing::rotate_if_due(&control.registry, signing_key_lifetime).await, sweep_ledger(control).await];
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
