//! What Remit writes by itself when it starts.

use std::ops::ControlFlow;

use crate::{
    control::{
        Caller, Control,
        audit::chain,
        registry::{Registry, Written},
    },
    engine::state::usage,
    model::{Result, names::scope::Scope, pb},
    policy::{
        bundle::{
            inference::Inference,
            ownership,
            start_up::{self, Sharing, Started},
        },
        kinds::api_key,
        operations::upgrade,
        transaction::Transaction,
    },
    storage::{ledger::Acknowledge, log::query::Order},
};

const ADMIN_KEY_RECEIPT: &str = "admin key";
/// The rest are in the audit events, or in `remit apply --dry-run`.
const MAX_LOGGED_LINES: usize = 200;

/// Makes a key with every scope, in place of the last one made this way, whose id it returns. `secret` has put
/// it somewhere safe first, so a crash cannot leave a key that nobody has.
fn add_admin_key(transaction: &mut Transaction<'_>, secret: impl FnOnce() -> Result<String>) -> Result<Option<String>> {
    let secret = secret()?;
    let old = transaction.base.get::<pb::Receipt>(ADMIN_KEY_RECEIPT);
    let old = old.and_then(|receipt| transaction.base.get::<pb::ApiKey>(str::from_utf8(&receipt.reply).ok()?));
    old.iter().for_each(|key| transaction.delete(key));
    let scopes = Scope::all().map(|scope| scope.name().to_owned()).collect();
    let key = api_key::create_with_secret(
        transaction,
        pb::ApiKey { name: "admin".into(), scopes, ..Default::default() },
        &secret,
    );
    transaction.put(pb::Receipt { id: ADMIN_KEY_RECEIPT.into(), reply: key.id.into(), ..Default::default() }, true);
    Ok(old.map(|key| key.id))
}

/// For someone with access to the store itself. Returns the id of the key that it revoked, if that still existed.
pub(crate) async fn replace_admin_key(
    registry: &Registry,
    secret: impl FnOnce() -> Result<String> + Send + 'static,
) -> Result<Option<String>> {
    Ok(registry.write(Caller::system(), |transaction| add_admin_key(transaction, secret)).await?.value)
}

/// Gives a store that has never been written its first key, and says whether it did.
pub(crate) async fn ensure_first_key(
    registry: &Registry,
    secret: impl FnOnce() -> Result<String> + Send + 'static,
) -> Result<bool> {
    if registry.current().revision > 0 {
        return Ok(false);
    }
    let written = registry.write(Caller::system(), |transaction| {
        if transaction.base.revision > 0 {
            return Ok(false);
        }
        upgrade::run(transaction);
        add_admin_key(transaction, secret)?;
        Ok(true)
    });
    Ok(written.await?.value)
}

impl Control {
    /// Brings what an earlier release stored up to date. It must run before anything is decided or applied.
    pub async fn upgrade(&self) -> Result<()> {
        if !upgrade::is_done(&self.registry.current()) {
            let owners = tokio::task::block_in_place(|| infer_owners(&self.registry))?;
            let written = self.registry.write(Caller::system(), |transaction| {
                // Another replica may have got there first.
                if !upgrade::is_done(transaction.base) {
                    upgrade::run(transaction);
                    start_up::upgrade(transaction);
                    for record in owners {
                        ownership::store(transaction, record);
                    }
                }
                Ok(())
            });
            written.await?;
            tracing::info!("upgraded the store to format 2; `remit audit list --flag upgrade` shows what changed");
        }
        let snapshot = self.registry.snapshot();
        self.ledger.transact(move |state| (usage::fold_keys(state, &snapshot), Acknowledge::WhenDurable)).await
    }

    /// Applies `bundle` unless it is the one last given at start-up, in which case there is no reply.
    pub async fn apply_start_up_bundle(
        &self,
        bundle: pb::Bundle,
        default_name: String,
    ) -> Result<Written<Option<pb::ApplyReply>>> {
        apply_if_new(&self.registry, bundle, default_name).await
    }
}

fn infer_owners(registry: &Registry) -> Result<Vec<pb::Ownership>> {
    let (snapshot, head) = registry.snapshot_at_head();
    let mut inference = Inference::new(start_up::last_in_format_1(&snapshot));
    chain::scan(registry.store(), 1..=head.events, Order::OldestFirst, |event| {
        inference.note(&event);
        ControlFlow::Continue(())
    })?;
    Ok(inference.records().collect())
}

/// Applies `bundle` unless it is the one last given this way, and logs what nobody is there to be told.
pub(crate) async fn apply_if_new(
    registry: &Registry,
    bundle: pb::Bundle,
    default_name: String,
) -> Result<Written<Option<pb::ApplyReply>>> {
    let sharing = if registry.store().is_shared() { Sharing::WithReplicas } else { Sharing::Alone };
    let written = registry
        .write(Caller::system(), move |transaction| start_up::apply(transaction, bundle, &default_name, sharing));
    let Written { value, revision, warnings } = written.await?;
    let value = match value {
        Started::Unchanged(left_behind) => {
            log("ownership", &left_behind);
            None
        }
        Started::Applied(reply) => {
            log("ownership", &reply.ownership);
            log("drift", &reply.drift);
            for line in reply.widens.iter().take(MAX_LOGGED_LINES) {
                tracing::info!("widens: {line}");
            }
            Some(reply)
        }
    };
    Ok(Written { value, revision, warnings })
}

fn log(label: &str, lines: &[String]) {
    for line in lines.iter().take(MAX_LOGGED_LINES) {
        tracing::warn!("{label}: {line}");
    }
    if lines.len() > MAX_LOGGED_LINES {
        tracing::warn!("{label}: there are more, which are not logged");
    }
}
