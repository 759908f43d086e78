//! What all the requests to one gateway share.

use std::{convert::Infallible, sync::Arc};

use quick_cache::sync::Cache;

use super::{budget::Budget, guard::Guard, sessions::Seals, tokens::Tokens};
use crate::{
    gateway::{cancel::Undecided, gate::Gate, live::Live},
    upstream::endpoint::Endpoint,
};

/// One that is forgotten costs its next call a listing.
const REMEMBERED_SESSIONS: usize = 1024;

/// Who may use the gateway.
pub(crate) struct Access {
    pub tokens: Tokens,
    pub guard: Guard,
    pub seals: Seals,
}

pub(crate) struct Proxy {
    pub gate: Gate,
    pub access: Access,
    pub upstream: Endpoint,
    pub budget: Budget,
    sessions: Cache<blake3::Hash, Arc<Session>>,
}

/// What is kept of one client.
#[derive(Default)]
pub(crate) struct Session {
    pub live: Live,
    pub undecided: Undecided,
}

impl Proxy {
    pub(crate) fn new(gate: Gate, access: Access, upstream: Endpoint) -> Self {
        Self { gate, access, upstream, budget: Budget::default(), sessions: Cache::new(REMEMBERED_SESSIONS) }
    }

    pub(crate) fn session(&self, key: blake3::Hash) -> Arc<Session> {
        let Ok(session) = self.sessions.get_or_insert_with(&key, || Ok::<_, Infallible>(Arc::default()));
        session
    }
}
