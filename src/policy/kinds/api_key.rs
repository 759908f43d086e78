//! API keys.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use super::{Api, Managed, check_expiry, dedup, pin_agent};
use crate::{
    engine::registry::compiled::api_key::hash_secret,
    model::{
        Result,
        names::{ids, scope::Scope},
        pb,
        report::Placed,
    },
    policy::{api::required, transaction::Transaction},
};

impl Managed for pb::ApiKey {
    const WRITERS: &'static [Scope] = &[Scope::KeyManage];

    fn prepare(&mut self, existing: Option<&Self>, transaction: &mut Transaction<'_>) {
        if let Some(existing) = existing {
            self.secret_sha256.clone_from(&existing.secret_sha256);
        }
        for (index, agent) in self.agents.iter_mut().enumerate() {
            // A deleted agent's id stays, since an empty list would mean every agent.
            if !existing.is_some_and(|existing| existing.agents.contains(agent)) {
                // A limited caller is left to the scope check, which does not tell it who exists.
                match transaction.draft.agent(agent) {
                    Some(found) => *agent = found.id.to_string(),
                    None if !transaction.actor.agents.is_empty() => {}
                    None => transaction.item("agents", index, |transaction| pin_agent("", agent, transaction)),
                }
            }
        }
        dedup(&mut self.agents);
        dedup(&mut self.scopes);
        check_expiry(existing.and_then(|it| it.expires_at), self.expires_at, transaction);
    }
}

pub(crate) fn new_secret() -> String {
    format!("remit_{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))
}

pub fn create(transaction: &mut Transaction<'_>, request: pb::ApiKeyRequest) -> Result<pb::ApiKeyReply> {
    let (key, secret) = (required(request.api_key)?, new_secret());
    let key = transaction.at(pb::ApiKey::FIELD, |transaction| create_with_secret(transaction, key, &secret));
    Ok(pb::ApiKeyReply { secret, ..key.reply() })
}

pub(crate) fn create_with_secret(transaction: &mut Transaction<'_>, key: pb::ApiKey, secret: &str) -> pb::ApiKey {
    let id = ids::generate(ids::API_KEY, transaction.now);
    transaction.save(pb::ApiKey { id, secret_sha256: hash_secret(secret.as_bytes()).into(), ..key })
}
