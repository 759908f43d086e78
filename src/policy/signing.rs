//! Rotation of the keys that sign passports.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ed25519_dalek::SigningKey;
use sha2::{Digest, Sha256};

use super::transaction::Transaction;
use crate::model::{Result, pb, schema::resource::Kind};

/// Old keys stay published until the passports that they signed have run out.
pub fn rotate(transaction: &mut Transaction<'_>, request: pb::RotateSigningKeyRequest) -> Result<pb::WriteReply> {
    let last_passport = transaction.now + transaction.base.settings.passport_lifetime;
    for old in transaction.base.records.all::<pb::SigningKey>() {
        if request.revoke_passports {
            transaction.remove(Kind::SigningKey, &old.id);
        } else if old.expires_at.is_none() {
            transaction.put(pb::SigningKey { expires_at: Some(last_passport.into()), ..old }, false);
        }
    }
    let key = SigningKey::from_bytes(&rand::random());
    let public_key = key.verifying_key().to_bytes().to_vec();
    let id = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&public_key).get(..12).unwrap_or_default());
    let (private_key, created_at) = (key.to_bytes().into(), Some(transaction.now.into()));
    transaction.put(pb::SigningKey { id, public_key, private_key, created_at, ..Default::default() }, false);
    Ok(pb::WriteReply::default())
}
