//! Explanations, of a call and of a logged decision.

use serde_json::json;
use tonic::Code;

use crate::{
    fixtures::*,
    policy::test,
    support::{Server, assert_has, assert_mentions, assert_refused, column, shop},
};

#[tokio::test]
async fn it_shows_each_stage_and_the_values_that_conditions_saw() {
    let when = on_refund(&[over(500), test("arguments.currency", "eq", json!("EUR"))]);
    let server = Server::with_bundle(shop_with("rules", json!([rule("cap", "BLOCK", when)]))).await;
    let explanation = server.admin().ok("Explain", json!({"request": shop::refund(900)})).await;
    let outcomes = [vec!["passed"; 9], vec!["refused"], vec!["not reached"; 2]].concat();
    assert_eq!(column(&explanation["stages"], "outcome"), outcomes);
    assert_has(&explanation["rules"][0], json!({"id": "cap", "decided": true, "when": {"result": "unknown"}}));
    let children = &explanation["rules"][0]["when"]["children"];
    assert_eq!(column(children, "result"), ["true", "true", "unknown"]);
    assert_eq!(children[1]["seen"], json!(["900"]));
}

#[tokio::test]
async fn it_opens_and_uses_no_approval_and_leaves_no_mark() {
    let mut bundle = shop_with("rules", json!([rule("ask", "REQUIRE_APPROVAL", on_refund(&[]))]));
    bundle["tools"][1]["marks"] = json!(["paid"]);
    let server = Server::with_bundle(bundle).await;
    let admin = server.admin();
    let explained = async || admin.ok("Explain", json!({"request": shop::refund(1)})).await["answer"]["code"].take();
    assert_eq!(explained().await, "APPROVAL_REQUIRED");
    assert_eq!(admin.all("ListApprovals", json!({})).await, json!([]));
    let person = admin.with_scopes(&["approval:decide"]).await;
    person.ok("Approve", json!({"id": admin.ok("Decide", shop::refund(1)).await["approval_id"]})).await;
    assert_eq!([explained().await, explained().await], ["ALLOWED"; 2]);
    assert!(!admin.ok("ListMarks", json!({"agent": "finance"})).await.to_string().contains("paid"));
    assert_eq!(admin.ok("Decide", shop::refund(1)).await["code"], "ALLOWED");
}

#[tokio::test]
async fn a_logged_decision_keeps_its_answer_and_needs_a_key_that_may_read_it() {
    let server = Server::with_bundle(shop::bundle()).await;
    let admin = server.admin();
    let id = admin.ok("Decide", shop::refund(900)).await["decision_id"].take();
    admin.apply(json!({"rules": [cap(1000)], "agents": [{"name": "other"}]})).await;
    let shown = server.cli(&["explain", id.as_str().unwrap()]).ok().stdout;
    assert_mentions(&shown, &["POLICY_BLOCKED", "saw 900", "This was decided at revision"]);

    let (request, reader) = (json!({"decision_id": id}), admin.with_scopes(&["admin:read"]).await);
    assert_refused(reader.call("Explain", request.clone()).await, Code::PermissionDenied, &["audit:read"]);
    let other = admin.with_key(json!({"name": "k", "scopes": ["admin:read", "audit:read"], "agents": ["other"]})).await;
    assert_refused(other.call("Explain", request).await, Code::NotFound, &[]);
    let explanation = other.ok("Explain", json!({"request": shop::refund(900)})).await;
    assert_has(&explanation, json!({"answer": {"code": "IDENTITY_INVALID"}, "rules": []}));
    assert_refused(other.call("Apply", json!({"bundle": {}, "dry_run": true})).await, Code::PermissionDenied, &[]);
}
