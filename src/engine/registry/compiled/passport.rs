//! Passports: short-lived EdDSA JWTs that say which agent is calling, and nothing that a decision trusts
//! beyond that.

use std::{fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ed25519_dalek::{Signature, Signer as _, SigningKey};
use quick_cache::{Weighter, sync::Cache};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::model::{
    names::ids::{Id, check_id},
    pb,
    time::Millis,
};

const ISSUER: &str = "remit";
const ALGORITHM: &str = "EdDSA";
const REMEMBERED_BYTES: u64 = 48 << 20;
const REMEMBERED_PASSPORTS: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Header {
    alg: String,
    typ: String,
    kid: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Claims {
    iss: String,
    /// The agent's id.
    sub: String,
    name: String,
    capabilities: Vec<String>,
    /// The agent's `passport_epoch` when this was issued.
    epoch: u64,
    iat: i64,
    exp: i64,
}

impl Claims {
    pub(crate) fn new(agent: &super::agent::Agent, capabilities: Vec<String>, now: Millis, expires: Millis) -> Self {
        let (sub, name, epoch) = (agent.id.to_string(), agent.name.to_string(), agent.passport_epoch);
        Self { iss: ISSUER.into(), sub, name, capabilities, epoch, iat: now.0 / 1000, exp: expires.0 / 1000 }
    }
}

/// What a good signature vouches for. Whether that still holds is checked on every call.
pub(crate) struct Verified {
    pub agent_id: Id,
    pub epoch: u64,
    expires: Millis,
    signer: Id,
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Arc<Verified>> for BySize {
    fn weight(&self, token: &String, _: &Arc<Verified>) -> u64 {
        token.len() as u64 + 256
    }
}

pub(crate) struct Signer {
    pub id: Id,
    pub key: SigningKey,
    pub created: Millis,
    /// [`Millis::NEVER`] until it is replaced.
    pub expires: Millis,
}

/// The signing keys, and the passports whose signatures have been checked: one check costs as much as
/// dozens of decisions. Every snapshot shares that memory, since a signature never turns bad.
#[derive(Clone)]
pub(crate) struct Signers {
    keys: Vec<Arc<Signer>>,
    verified: Arc<Cache<String, Arc<Verified>, BySize, foldhash::quality::RandomState>>,
}

impl Default for Signers {
    fn default() -> Self {
        let cache = Cache::with(REMEMBERED_PASSPORTS, REMEMBERED_BYTES, BySize, Default::default(), Default::default());
        Self { keys: Vec::new(), verified: Arc::new(cache) }
    }
}

impl fmt::Debug for Signers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.keys.iter().map(|signer| &signer.id)).finish()
    }
}

impl Signers {
    pub(crate) fn insert(&mut self, stored: &pb::SigningKey) -> Result<(), String> {
        let key = SigningKey::try_from(stored.private_key.as_slice()).map_err(|_| "is not an Ed25519 seed")?;
        let (created, expires) =
            (stored.created_at.map(Millis::from).unwrap_or_default(), Millis::expiry(stored.expires_at));
        self.keys.push(Arc::new(Signer { id: check_id(&stored.id)?, key, created, expires }));
        Ok(())
    }

    pub(crate) fn remove(&mut self, id: &str) {
        self.keys.retain(|signer| signer.id != *id);
    }

    pub(crate) fn live(&self, now: Millis) -> impl Iterator<Item = &Signer> {
        self.keys.iter().map(|signer| &**signer).filter(move |signer| signer.expires > now)
    }

    /// The key that signs new passports: the oldest that has not been replaced.
    pub(crate) fn current(&self) -> Option<&Signer> {
        self.unreplaced().min_by_key(|signer| signer.created)
    }

    /// The key that will sign after the next rotation. It is published already, so that verifiers have it by then.
    pub(crate) fn next(&self) -> Option<&Signer> {
        let current = self.current()?;
        self.unreplaced().find(|signer| signer.id != current.id)
    }

    fn unreplaced(&self) -> impl Iterator<Item = &Signer> {
        self.keys.iter().map(|signer| &**signer).filter(|signer| signer.expires == Millis::NEVER)
    }

    /// The public keys as a JSON Web Key Set.
    pub(crate) fn jwks(&self, now: Millis) -> serde_json::Value {
        let keys = self.live(now).map(|Signer { id, key, .. }| {
            let x = BASE64.encode(key.verifying_key().as_bytes());
            json!({"kty": "OKP", "crv": "Ed25519", "use": "sig", "alg": ALGORITHM, "kid": id.as_str(), "x": x})
        });
        json!({"keys": keys.collect::<Vec<_>>()})
    }

    #[inline]
    pub(crate) fn verify(&self, token: &str, now: Millis) -> Result<Arc<Verified>, &'static str> {
        const UNTRUSTED: &str = "The passport is not signed by a key that this Remit trusts; handshake again.";
        let passport = self.verified.get(token).or_else(|| self.check_signature(token, now)).ok_or(UNTRUSTED)?;
        // The signature may have been checked before its key was withdrawn.
        if !self.live(now).any(|signer| signer.id == passport.signer) {
            return Err(UNTRUSTED);
        }
        if passport.expires <= now {
            return Err("The passport has expired; handshake again.");
        }
        Ok(passport)
    }

    #[cold]
    fn check_signature(&self, token: &str, now: Millis) -> Option<Arc<Verified>> {
        fn part<T: DeserializeOwned>(text: &str) -> Option<T> {
            serde_json::from_slice(&BASE64.decode(text).ok()?).ok()
        }
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let header = part::<Header>(header).filter(|header| header.alg == ALGORITHM)?;
        let signer = self.live(now).find(|signer| signer.id == *header.kid)?;
        let signature = Signature::from_slice(&BASE64.decode(signature).ok()?).ok()?;
        signer.key.verify_strict(signed.as_bytes(), &signature).ok()?;
        let Claims { sub, epoch, exp, .. } = part(claims)?;
        let expires = Millis(exp.saturating_mul(1000));
        let passport = Arc::new(Verified { agent_id: check_id(&sub).ok()?, epoch, expires, signer: signer.id });
        self.verified.insert(token.to_owned(), passport.clone());
        Some(passport)
    }
}

impl Signer {
    pub(crate) fn issue(&self, claims: &Claims) -> String {
        fn part(value: &impl Serialize) -> String {
            BASE64.encode(serde_json::to_vec(value).unwrap_or_default())
        }
        let header = Header { alg: ALGORITHM.into(), typ: "JWT".into(), kid: self.id.to_string() };
        let signed = format!("{}.{}", part(&header), part(claims));
        format!("{signed}.{}", BASE64.encode(self.key.sign(signed.as_bytes()).to_bytes()))
    }
}
