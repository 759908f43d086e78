//! What Remit writes by itself when it starts.

use prost::Message;
use sha2::{Digest, Sha256};

use super::{
    Caller, bundle,
    kinds::api_key,
    registry::{Registry, Written},
    transaction::Transaction,
};
use crate::model::{Result, pb, scope::Scope};

const ADMIN_KEY: &str = "admin";
const BUNDLE_RECEIPT: &str = "start-up bundle";

/// Makes a key with every scope. `keep` gets the secret first, so a crash cannot leave a key that nobody has.
fn add_admin_key(transaction: &mut Transaction<'_>, keep: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let secret = api_key::new_secret();
    keep(&secret)?;
    let scopes = Scope::all().map(|scope| scope.name().to_owned()).collect();
    api_key::create_with_secret(
        transaction,
        pb::ApiKey { name: ADMIN_KEY.into(), scopes, ..Default::default() },
        &secret,
    );
    Ok(())
}

/// For someone with access to the store itself: revokes the lost admin key, and makes another.
pub async fn replace_admin_key(
    registry: &Registry,
    keep: impl FnOnce(&str) -> Result<()> + Send + 'static,
) -> Result<()> {
    let written = registry.write(Caller::system(), |transaction| {
        let is_admin = |key: &pb::ApiKey| key.name == ADMIN_KEY && key.scopes.len() == Scope::all().count();
        transaction.base.records.all().filter(is_admin).for_each(|key| transaction.delete(&key));
        add_admin_key(transaction, keep)
    });
    written.await.map(drop)
}

/// Gives a store that has never been written its first key, and says whether it did.
pub async fn ensure_first_key(
    registry: &Registry,
    keep: impl FnOnce(&str) -> Result<()> + Send + 'static,
) -> Result<bool> {
    if registry.current().revision > 0 {
        return Ok(false);
    }
    let written = registry.write(Caller::system(), |transaction| {
        (transaction.base.revision == 0).then(|| add_admin_key(transaction, keep)).transpose()
    });
    Ok(written.await?.value.is_some())
}

/// Applies `bundle` unless it is the one last given this way, so that a restart undoes no later change.
pub async fn apply_if_new(registry: &Registry, bundle: pb::Bundle) -> Result<Written<Option<pb::ApplyReply>>> {
    let request_sha256 = Sha256::digest(bundle.encode_to_vec()).to_vec();
    let written = registry.write(Caller::system(), move |transaction| {
        let last = transaction.draft.get::<pb::Receipt>(BUNDLE_RECEIPT);
        if last.is_some_and(|last| last.request_sha256 == request_sha256) {
            return Ok(None);
        }
        let reply = bundle::apply(transaction, pb::ApplyRequest { bundle: Some(bundle), ..Default::default() })?;
        transaction.put(pb::Receipt { id: BUNDLE_RECEIPT.into(), request_sha256, ..Default::default() }, true);
        Ok(Some(reply))
    });
    written.await
}
