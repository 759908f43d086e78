//! How a write on one replica comes into force on the others.

use std::time::Instant;

use serde_json::json;

use super::fleet::{Fleet, lookup, lookup_at, revision};
use crate::support::{assert_has, assert_mentions, eventually};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_revocation_binds_its_replica_at_once_and_others_at_once_given_min_revision() {
    let fleet = Fleet::start(&[]).await;
    let [a, b, c] = fleet.apis();
    let mut stream = c.stream().await.unwrap();
    for _ in 0..10 {
        for (method, code) in [("RevokeTool", "TOOL_NOT_AUTHORIZED"), ("AuthorizeTool", "ALLOWED")] {
            let request = lookup_at(revision(&a.ok(method, json!({"agent": "finance", "tool": "lookup"})).await));
            let replies = tokio::join!(a.ok("Decide", lookup()), b.ok("Decide", request.clone()), stream.ask(&request));
            for reply in <[_; 3]>::from(replies) {
                assert_has(&reply, json!({"code": code, "revision": request["min_revision"]}));
            }
        }
    }
    let latest = revision(&a.revoke_lookup().await);
    b.comes_to(lookup(), "TOOL_NOT_AUTHORIZED").await;

    let too_new = lookup_at(latest + 1);
    for reply in <[_; 2]>::from(tokio::join!(b.ok("Decide", too_new.clone()), stream.ask(&too_new))) {
        assert_has(&reply, json!({"decision": "BLOCK", "code": "UNAVAILABLE"}));
        assert_mentions(&reply["reason"].to_string(), &["min_revision"]);
    }
    assert_eq!(stream.ask(&lookup_at(latest)).await["code"], "TOOL_NOT_AUTHORIZED");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lost_listening_connection_loses_nothing_and_is_made_again() {
    let fleet = Fleet::start(&[]).await;
    let apis = fleet.apis();
    // After LISTEN, they send only empty statements.
    let listeners = "FROM pg_stat_activity WHERE application_name = 'remit' AND query IN ('LISTEN remit', '')";
    let all_listen = async || fleet.cluster.sql(&format!("SELECT count(*) {listeners}")) == "3";
    eventually("all listen", all_listen).await;
    let ended = fleet.cluster.sql(&format!("SELECT pg_terminate_backend(pid, 60000) {listeners}"));
    assert_eq!(ended, "t\nt\nt");
    apis[0].revoke_lookup().await;
    for api in &apis {
        api.comes_to(lookup(), "TOOL_NOT_AUTHORIZED").await;
    }
    eventually("all listen again", all_listen).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn stateless_decisions_make_no_query() {
    let fleet = Fleet::start(&[]).await;
    let [_, _, c] = fleet.apis();
    let mut stream = c.stream().await.unwrap();
    let current = lookup_at(revision(&stream.ask(&lookup()).await));
    let (began, before) = (Instant::now(), fleet.proxy.messages());
    for _ in 0..200 {
        assert_eq!(c.outcome(lookup()).await, "ALLOWED");
        assert_eq!(stream.ask(&current).await["code"], "ALLOWED");
    }
    // An idle replica sends about five messages a second.
    let sent = (fleet.proxy.messages() - before) as u64;
    assert!(sent <= 6 * began.elapsed().as_secs() + 20, "{sent} messages in {:?}", began.elapsed());

    fleet.proxy.go_silent();
    assert_eq!(c.outcome(lookup()).await, "ALLOWED");
}
