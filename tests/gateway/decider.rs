//! `remit::client::Decider`.

use std::time::Duration;

use ed25519_dalek::SigningKey;
use futures_util::future::join_all;
use remit::{
    client::{Decider, Identity, Options},
    internals::model::public_key_text,
    pb::{Code, DecideRequest, Decision},
};
use serde_json::json;

use crate::support::{PATIENCE, Server, eventually, from_json, shop};

fn refund(amount: u32) -> DecideRequest {
    DecideRequest { request_id: "same".into(), ..from_json(&shop::refund(amount)) }
}

fn patient() -> Options {
    Options { timeout: PATIENCE, ..Options::default() }
}

#[tokio::test]
async fn each_of_many_calls_gets_its_own_answer_and_an_oversized_one_breaks_none() {
    let server = Server::with_bundle(shop::bundle()).await;
    let decider = Decider::new(server.admin().client, Options { max_in_flight: 16, ..patient() });
    let huge = decider.decide(DecideRequest { arguments_json: " ".repeat(17 << 20), ..refund(1) });
    let (replies, huge) = tokio::join!(join_all((0..1000).map(|amount| decider.decide(refund(amount)))), huge);
    assert_eq!(huge.code(), Code::InvalidRequest);
    for (amount, reply) in replies.iter().enumerate() {
        let expected = if amount > 500 { Code::PolicyBlocked } else { Code::Allowed };
        assert_eq!((reply.code(), &*reply.request_id), (expected, "same"));
    }
}

#[tokio::test]
async fn a_silent_server_means_block_and_no_call_is_sent_twice() {
    let server = Server::with_bundle(shop::bundle()).await;
    let options = Options { timeout: Duration::from_secs(1), max_in_flight: 1, ..Options::default() };
    let decider = Decider::new(server.admin().client, options);
    let recovers =
        async || eventually("a call passes", async || decider.decide(refund(1)).await.code() == Code::Allowed).await;
    recovers().await;
    server.freeze().await;
    for reply in join_all([decider.decide(refund(900)), decider.decide(refund(900))]).await {
        assert_eq!((reply.decision(), reply.code()), (Decision::Block, Code::Unavailable));
    }
    server.signal("CONT");
    recovers().await;
    // One was written, once. The other never had room.
    let blocked = async || server.admin().all("ListDecisions", json!({"code": "POLICY_BLOCKED"})).await;
    eventually("it is logged", async || blocked().await != json!([])).await;
    assert_eq!(blocked().await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_passport_is_renewed_when_it_ages_and_when_a_suspension_ends_it() {
    let (server, key) = (Server::with_flags(&["--passport-lifetime", "3s"]), SigningKey::from_bytes(&[7; 32]));
    let mut bundle = shop::bundle();
    bundle["agents"][0]["public_key"] = public_key_text(&key.verifying_key()).into();
    bundle["agents"][0]["require_passport"] = true.into();
    server.admin().apply(bundle).await;
    let identity = Identity { agent: "finance".into(), key: Some(key), ..Identity::default() };
    let decider = Decider::new(server.admin().client, Options { identity, ..patient() });
    let code = async || decider.decide(DecideRequest { agent: String::new(), ..refund(1) }).await.code();
    assert_eq!(code().await, Code::Allowed);
    tokio::time::sleep(Duration::from_millis(3100)).await;
    assert_eq!(code().await, Code::Allowed);
    server.cli(&["agents", "suspend", "finance"]).ok();
    assert_ne!(code().await, Code::Allowed);
    server.cli(&["agents", "resume", "finance"]).ok();
    assert_eq!(code().await, Code::Allowed);
}
