//! An API key, compiled.

use sha2::{Digest, Sha256};

use crate::model::{
    Report,
    names::{
        ids::{self, Name},
        scope::{Scope, Scopes},
    },
    pb,
    schema::resource::Item,
    time::Millis,
};

pub(crate) type SecretHash = [u8; 32];

/// Secrets are long and random, so a fast hash protects them as well as a slow one would.
pub(crate) fn hash_secret(secret: &[u8]) -> SecretHash {
    Sha256::digest(secret).into()
}

#[derive(Clone, Debug)]
pub struct ApiKey {
    pub id: Name,
    pub name: Name,
    pub secret: SecretHash,
    pub scopes: Scopes,
    /// If there are any, the ids of the only agents that it may ask about. Sorted.
    pub agents: Vec<Name>,
    pub expires: Millis,
}

impl ApiKey {
    pub fn compile(key: &pb::ApiKey, report: &mut Report) -> Option<Self> {
        let name = report.check("name", ids::check_name(&key.name));
        let scopes = report.each("scopes", &key.scopes, |scope| Scope::parse(scope));
        if key.scopes.is_empty() {
            report.error("scopes", "is required; a gateway needs only \"decide\"");
        }
        let mut agents: Vec<Name> = key.agents.iter().map(Name::from).collect();
        agents.sort();
        let secret = key.secret_sha256.as_slice().try_into().map_err(|_| "is not a SHA-256".to_owned());
        Some(Self {
            id: key.id.as_str().into(),
            secret: report.check("secret_sha256", secret)?,
            name: name?,
            scopes: scopes.into_iter().collect(),
            agents,
            expires: Millis::expiry(key.expires_at),
        })
    }

    /// Remit itself, or someone with access to its data directory. No secret leads to this key.
    pub fn system() -> Self {
        let name = Name::new_static("system");
        Self {
            id: name.clone(),
            name,
            secret: SecretHash::default(),
            scopes: Scope::all().collect(),
            agents: Vec::new(),
            expires: Millis::NEVER,
        }
    }

    /// A key that is limited to some agents sees nothing that belongs to others, nor any wider key.
    pub fn may_see(&self, item: &Item) -> bool {
        match item {
            _ if self.agents.is_empty() => true,
            Item::ApiKey(key) => !key.agents.is_empty() && key.agents.iter().all(|id| self.covers(id)),
            _ => item.agent_id().is_none_or(|id| self.covers(id)),
        }
    }

    pub fn covers(&self, agent_id: &str) -> bool {
        covers(&self.agents, agent_id)
    }
}

#[inline]
pub(crate) fn covers(only_agents: &[Name], agent_id: &str) -> bool {
    only_agents.is_empty() || only_agents.binary_search_by(|id| id.as_str().cmp(agent_id)).is_ok()
}
