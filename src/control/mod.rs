//! Each operation once, for every edge: authorize, validate, commit with its audit event, publish.
//!
//! Writes run one after another on the [`registry`]'s thread, each as a transaction of [`crate::policy`].

pub(crate) mod admin;
pub(crate) mod audit;
pub(crate) mod decide;
pub(crate) mod lifecycle;
pub(crate) mod page;
pub(crate) mod registry;
pub(crate) mod review;
pub(crate) mod state;
mod status;

use self::{decide::observe::Observer, registry::Registry};
use crate::{
    clock::now,
    engine::{
        Snapshot,
        registry::compiled::api_key::{ApiKey, SecretHash, hash_secret},
    },
    model::{
        Error, ErrorKind, Result,
        names::{ids::Name, scope::Scope},
        time::Millis,
    },
    storage::{ledger::Ledger, log::DecisionLog},
};
use std::sync::Arc;

/// Everything that a running Remit holds.
pub struct Control {
    registry: Registry,
    ledger: Box<dyn Ledger>,
    /// `None` when the log is turned off.
    log: Option<Arc<DecisionLog>>,
    /// Which replica this is, where there may be several. Each has a decision log of its own.
    replica: String,
    observer: Arc<Observer>,
}

/// Whoever is asking.
#[derive(Clone, Debug)]
pub struct Caller {
    pub key: Arc<ApiKey>,
    pub idempotency_key: Option<String>,
}

impl Caller {
    pub fn system() -> Self {
        Self { key: Arc::new(ApiKey::system()), idempotency_key: None }
    }

    /// A proxy that the mesh listener admits without an API key. It may decide, and nothing else.
    pub fn mesh() -> Self {
        let (name, scopes) = (Name::new_static("mesh"), [Scope::Decide].into_iter().collect());
        Self { key: Arc::new(ApiKey { id: name.clone(), name, scopes, ..ApiKey::system() }), idempotency_key: None }
    }

    /// The caller's key as it is in `snapshot`. A stream or a queued write can outlive its key.
    #[inline]
    pub fn current<'a>(&'a self, snapshot: &'a Snapshot, now: Millis) -> Result<&'a Arc<ApiKey>> {
        if self.key.secret == SecretHash::default() {
            return Ok(&self.key);
        }
        live_key(snapshot, &self.key.secret, now)
    }
}

#[inline]
fn live_key<'a>(snapshot: &'a Snapshot, secret: &SecretHash, now: Millis) -> Result<&'a Arc<ApiKey>> {
    let refuse = |message| Err(Error::new(ErrorKind::Unauthenticated, "", message));
    match snapshot.key(secret) {
        Some(key) if key.expires > now => Ok(key),
        Some(_) => refuse("the API key has expired"),
        None => refuse("the API key is unknown, or has been revoked"),
    }
}

/// Passes if the key has at least one of `scopes`.
#[inline]
pub(crate) fn require_any(key: &ApiKey, scopes: &[Scope]) -> Result<()> {
    if scopes.iter().any(|scope| key.scopes.has(*scope)) {
        return Ok(());
    }
    let names: Vec<_> = scopes.iter().map(|scope| scope.name()).collect();
    Err(Error::denied(format!("this needs an API key with the scope {}", names.join(" or "))))
}

impl Control {
    pub fn authenticate(&self, secret: &[u8]) -> Result<Caller> {
        let key = live_key(&self.registry.current(), &hash_secret(secret), now())?.clone();
        Ok(Caller { key, idempotency_key: None })
    }

    /// The snapshot in force, for a caller with `scope`.
    pub fn read(&self, caller: &Caller, scope: Scope) -> Result<Arc<Snapshot>> {
        self.read_with_any(caller, &[scope])
    }

    pub fn read_with_any(&self, caller: &Caller, scopes: &[Scope]) -> Result<Arc<Snapshot>> {
        let snapshot = self.registry.snapshot();
        require_any(caller.current(&snapshot, now())?, scopes)?;
        self.registry.why_stale().map_or(Ok(snapshot), |why| Err(Error::unavailable(why)))
    }
}
