//! The shop, with a few more agents, and short ways to act in it.

use std::time::Duration;

use ed25519_dalek::SigningKey;
use remit::internals::model::{Scope, keys};
use serde_json::{Value, json};

use crate::support::{Api, Server, shop};

pub const FAR_OFF: &str = "2999-01-01T00:00:00Z";

/// `finance` has the key [`agent_key`]`(1)`. `lead` and `intern` may refund too. `finance` is authorized for
/// `fetch`, but lacks its capability.
pub async fn shop() -> (Server, Api) {
    let server = Server::start();
    let admin = server.admin();
    admin.apply(bundle()).await;
    (server, admin)
}

pub fn bundle() -> Value {
    let mut bundle = shop::bundle();
    bundle["tools"].as_array_mut().unwrap().push(json!({"key": "fetch", "required_capability": "web_fetch"}));
    bundle["agents"][0]["tools"] = json!(["refund", "fetch"]);
    bundle["agents"][0]["public_key"] = public_key(1).into();
    bundle["agents"].as_array_mut().unwrap().extend(["lead", "intern"].map(
        |name| json!({"name": name, "capabilities": ["order.read", "refund.create"], "tools": ["lookup", "refund"]}),
    ));
    bundle
}

pub fn agent_key(seed: u8) -> SigningKey {
    SigningKey::from_bytes(&[seed; 32])
}

pub fn public_key(seed: u8) -> String {
    keys::public_key_text(&agent_key(seed).verifying_key())
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}

/// `base`, with the fields of `changes`.
pub fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

pub fn scopes_but(lacking: &str) -> Vec<&'static str> {
    Scope::all().map(Scope::name).filter(|scope| *scope != lacking).collect()
}

pub fn refund_request(changes: Value) -> Value {
    with(shop::refund(10), changes)
}

/// From a person to `finance`, for refunds, unless `changes` say otherwise.
pub fn delegation(changes: Value) -> Value {
    let by_person = changes.get("delegator_agent").or(changes.get("parent_id")).is_none();
    let base = json!({
        "delegator_person": by_person.then_some("the owner"), "delegate": "finance",
        "capabilities": ["refund.create"], "expires_at": FAR_OFF,
    });
    json!({"delegation": with(base, changes)})
}

impl Api {
    /// The code for a small refund by `finance`, unless `changes` say otherwise.
    pub async fn refund(&self, changes: Value) -> String {
        text(&self.ok("Decide", refund_request(changes)).await["code"])
    }

    pub async fn delegate(&self, changes: Value) -> String {
        text(&self.ok("CreateDelegation", delegation(changes)).await["id"])
    }

    pub async fn open_session(&self, changes: Value) -> String {
        text(&self.ok("CreateSession", json!({"session": with(json!({"agent_id": "finance"}), changes)})).await["id"])
    }

    pub async fn edit_agent(&self, name: &str, changes: Value) {
        self.ok("UpdateAgent", json!({"id": name, "agent": changes})).await;
    }

    /// Moves the end of a session or delegation to the nearest moment that is still ahead when the write arrives.
    pub async fn end_soon(&self, kind: &str, id: &str) {
        for wait in (0..8).map(|doublings| Duration::from_millis(200 << doublings)) {
            let end = jiff::Timestamp::now().checked_add(wait).unwrap().to_string();
            let request = json!({"id": id, kind.to_lowercase(): {"expires_at": end}});
            if self.call(&format!("Update{kind}"), request).await.is_ok() {
                return;
            }
        }
        panic!("cannot shorten {id}");
    }

    /// A handshake request for `finance`, with a fresh challenge that this key has signed.
    pub async fn signed_handshake(&self, seed: u8) -> Value {
        let challenge = text(&self.ok("Challenge", json!({"agent": "finance"})).await["challenge"]);
        let signature = keys::sign_challenge(&agent_key(seed), &challenge).unwrap();
        json!({"agent": "finance", "challenge": challenge, "signature": signature})
    }

    pub async fn passport(&self, seed: u8) -> String {
        text(&self.ok("Handshake", self.signed_handshake(seed).await).await["passport"])
    }
}
