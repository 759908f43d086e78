//! The agent that a [`Decider`](super::Decider) asks for, and its passport.

use std::{sync::Arc, time::Duration};

use ed25519_dalek::SigningKey;
use tokio::sync::Mutex;
use tonic::Status;

use super::Client;
use crate::{
    clock::now,
    model::{pb, time::Millis},
};

/// Keeps a clock that is ahead of the server's from costing a handshake for every call.
const SHORTEST_USE: Duration = Duration::from_millis(250);

/// Who is calling. Empty text stands for none.
#[derive(Clone, Default)]
pub struct Identity {
    /// The agent's name or id.
    pub agent: String,
    /// The session that its calls belong to.
    pub session_id: String,
    /// The delegation that it acts under.
    pub delegation_id: String,
    /// The agent's private key. With it, each call carries a passport, renewed halfway through its life.
    pub key: Option<SigningKey>,
}

impl Identity {
    /// The request of a handshake, with no passport.
    pub fn request(&self) -> pb::HandshakeRequest {
        let Self { agent, session_id, delegation_id, .. } = self.clone();
        pb::HandshakeRequest { agent, session_id, delegation_id, ..Default::default() }
    }
}

#[derive(Clone)]
pub(crate) struct Credentials {
    pub identity: Arc<Identity>,
    /// The passport, and when to renew it. The lock makes concurrent calls share one renewal.
    passport: Arc<Mutex<(String, Millis)>>,
}

impl Credentials {
    pub(crate) fn new(identity: Identity) -> Self {
        Self { identity: Arc::new(identity), passport: Arc::new(Mutex::new((String::new(), Millis(0)))) }
    }

    /// Empty if there is no key to earn one with.
    pub(crate) async fn passport(&self, client: &Client) -> Result<String, Status> {
        let Some(key) = &self.identity.key else { return Ok(String::new()) };
        let (passport, renew_at) = &mut *self.passport.lock().await;
        if now() >= *renew_at {
            match client.handshake(self.identity.request(), Some(key)).await {
                Ok(reply) => {
                    let halfway = now().0.midpoint(Millis::expiry(reply.passport_expires_at).0);
                    (*passport, *renew_at) = (reply.passport, Millis(halfway).max(now() + SHORTEST_USE));
                }
                Err(fault) if passport.is_empty() => return Err(fault),
                // The old one may still be good. If not, Remit says why, and logs the call.
                Err(_) => {}
            }
        }
        Ok(passport.clone())
    }

    /// Renews the passport before its next use. A suspension or a new signing key ends one early.
    pub(crate) fn doubt(&self) {
        // Whoever holds the lock is renewing it already.
        if let Ok(mut held) = self.passport.try_lock() {
            held.1 = Millis(0);
        }
    }
}
