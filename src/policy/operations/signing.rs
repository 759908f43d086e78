//! Rotation of the keys that sign passports.
//!
//! Services that check passports cache the published keys, and do not fetch them again for every key that they lack.
//! So each key is published one rotation before it signs: it is the next key, then the current one, then replaced.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ed25519_dalek::SigningKey;
use sha2::{Digest, Sha256};

use crate::{
    model::{Result, pb, schema::resource::Kind},
    policy::transaction::Transaction,
};

/// Makes the next key the current one. The replaced key stays published until its passports have run out.
pub(crate) fn rotate(
    transaction: &mut Transaction<'_>,
    request: pb::RotateSigningKeyRequest,
) -> Result<pb::WriteReply> {
    if request.revoke_passports {
        // The next key goes too: whoever has read the current one has read both.
        for key in transaction.base.records.all::<pb::SigningKey>() {
            transaction.remove(Kind::SigningKey, &key.id);
        }
    } else if let Some(current) = transaction.base.signers.current()
        && let Some(stored) = transaction.base.get::<pb::SigningKey>(&current.id)
    {
        let last_passport = transaction.now + transaction.base.settings.passport_lifetime;
        transaction.put(pb::SigningKey { expires_at: Some(last_passport.into()), ..stored }, false);
    }
    add_missing_keys(transaction);
    Ok(pb::WriteReply::default())
}

/// Sees to it that there is a current key and a next one.
pub(crate) fn add_missing_keys(transaction: &mut Transaction<'_>) {
    if transaction.draft.signers.current().is_none() {
        add_key(transaction);
    }
    if transaction.draft.signers.next().is_none() {
        add_key(transaction);
    }
}

fn add_key(transaction: &mut Transaction<'_>) {
    let key = SigningKey::from_bytes(&rand::random());
    let public_key = key.verifying_key().to_bytes().to_vec();
    let id = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&public_key).get(..12).unwrap_or_default());
    // The older key is the one that signs, so this one must be the younger even if the clock has gone back.
    let created = match transaction.draft.signers.current() {
        Some(current) => transaction.now.max(current.created + Duration::from_millis(1)),
        None => transaction.now,
    };
    let (private_key, created_at) = (key.to_bytes().into(), Some(created.into()));
    transaction.put(pb::SigningKey { id, public_key, private_key, created_at, ..Default::default() }, false);
}
