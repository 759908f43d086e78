//! What Remit writes by itself when it starts.

use prost::Message;
use sha2::{Digest, Sha256};

use crate::{
    control::{
        Caller, Control,
        registry::{Registry, Written},
    },
    engine::state::usage,
    model::{Error, Result, names::scope::Scope, pb},
    policy::{
        bundle,
        kinds::{api_key, rule::upgrade},
        transaction::Transaction,
    },
    storage::ledger::Acknowledge,
};

const ADMIN_KEY_RECEIPT: &str = "admin key";
const BUNDLE_RECEIPT: &str = "start-up bundle";
const REMEMBERED_BUNDLES: usize = 100;
const SUPERSEDED: &str = "a replica has since started with a later one, which this would undo; give the later bundle, \
                          or to go back to this one, `remit apply` it first";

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
pub async fn replace_admin_key(
    registry: &Registry,
    secret: impl FnOnce() -> Result<String> + Send + 'static,
) -> Result<Option<String>> {
    Ok(registry.write(Caller::system(), |transaction| add_admin_key(transaction, secret)).await?.value)
}

/// Gives a store that has never been written its first key, and says whether it did.
pub async fn ensure_first_key(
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
            let written = self.registry.write(Caller::system(), |transaction| {
                upgrade::run(transaction);
                Ok(())
            });
            written.await?;
        }
        let snapshot = self.registry.snapshot();
        self.ledger.transact(move |state| (usage::fold_keys(state, &snapshot), Acknowledge::WhenDurable)).await
    }
}

/// Applies `bundle` unless it is the one last given this way, so that a restart undoes no later change.
/// Replicas share that memory, so one that restarts with a bundle that the others have left behind is refused.
pub async fn apply_if_new(registry: &Registry, bundle: pb::Bundle) -> Result<Written<Option<pb::ApplyReply>>> {
    let request_sha256 = Sha256::digest(bundle.encode_to_vec()).to_vec();
    let is_shared = registry.store().is_shared();
    let written = registry.write(Caller::system(), move |transaction| {
        let last = transaction.draft.get::<pb::Receipt>(BUNDLE_RECEIPT).unwrap_or_default();
        if last.request_sha256 == request_sha256 {
            return Ok(None);
        }
        bundle::tests::require_passing(&bundle, &transaction.base.settings)?;
        let reply = bundle::apply(transaction, pb::ApplyRequest { bundle: Some(bundle), ..Default::default() })?;
        let is_earlier = last.reply.chunks(request_sha256.len()).any(|earlier| earlier == request_sha256);
        if is_shared && is_earlier && transaction.changes().iter().any(|change| change.before != change.after) {
            return Err(Error::invalid("bundle", SUPERSEDED));
        }
        // The receipt's reply holds the digests of earlier bundles, newest first.
        let mut earlier = [last.request_sha256, last.reply].concat();
        earlier.truncate(REMEMBERED_BUNDLES * request_sha256.len());
        transaction
            .put(pb::Receipt { id: BUNDLE_RECEIPT.into(), request_sha256, reply: earlier, ..Default::default() }, true);
        Ok(Some(reply))
    });
    written.await
}
