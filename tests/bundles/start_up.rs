//! `serve --bundle`.

use serde_json::{Value, json};

use crate::{
    fixture::*,
    support::{Launch, Server, assert_mentions, shop},
};

pub fn give(server: &mut Server, name: &str, bundle: impl ToString) {
    server.launch.flags = vec!["--bundle".into(), server.file(name, bundle.to_string())];
}

fn started_with(bundle: &Value) -> Server {
    let mut server = Launch::default().prepare();
    give(&mut server, "shop.json", bundle);
    server.resume();
    server
}

#[tokio::test]
async fn what_has_left_is_deleted_and_logged_whatever_the_path() {
    let (mut server, mut next) = (started_with(&generous_shop()), shop::bundle());
    server.admin().ok("PutRule", json!({"rule": block("incident", "lookup")})).await;
    (next["tests"], next["name"]) = (expecting(900, "BLOCK"), "other".into());
    give(&mut server, "elsewhere.json", next);
    server.restart().await;
    assert_mentions(&server.stderr(), &["vip", "intern", "is deleted"]);
    assert_eq!(refund(&server, 900).await, "POLICY_BLOCKED");
    assert_eq!(call(&server, "intern", "lookup").await, "AGENT_UNKNOWN");
    server.admin().ok("GetRule", json!({"id": "incident"})).await;
}

#[tokio::test]
async fn an_incident_neither_is_undone_nor_keeps_the_server_from_starting() {
    for (method, request, code) in [
        ("RevokeTool", json!({"agent": "finance", "tool": "refund"}), "TOOL_NOT_AUTHORIZED"),
        ("PutRule", json!({"rule": block("incident", "refund")}), "POLICY_BLOCKED"),
    ] {
        let (mut server, mut tested) = (started_with(&shop::bundle()), shop::bundle());
        server.admin().ok(method, request).await;
        tested["tests"] = expecting(1, "ALLOW");
        give(&mut server, "shop.json", tested);
        server.restart().await;
        assert_mentions(&server.stderr(), &["fails", "outside the bundle"]);
        assert_eq!(refund(&server, 1).await, code);
    }
}

#[tokio::test]
async fn a_test_that_gets_a_milder_answer_does_keep_it_from_starting() {
    let (mut server, mut tested) = (started_with(&shop::bundle()), shop::bundle());
    server.admin().ok("PutRule", json!({"rule": generous_shop()["rules"][1]})).await;
    tested["tests"] = expecting(900, "BLOCK");
    give(&mut server, "shop.json", tested);
    server.stop().await;
    assert!(!server.try_resume().unwrap_err().success());
    assert_mentions(&server.stderr(), &["tests[0].expect", "vip"]);
}

#[tokio::test]
async fn applying_its_file_names_what_only_a_restart_would_delete() {
    let server = started_with(&generous_shop());
    let applied = apply(&server, "shop.json", &shop::bundle(), &["--prune"]).ok();
    assert_mentions(&applied.stderr, &["still in force", "vip", "intern", "restart"]);
    assert_eq!(apply(&server, "one.json", &json!({"tools": [shop::bundle()["tools"][0]]}), &[]).ok().stderr, "");
}

#[tokio::test]
async fn what_has_left_is_deleted_also_if_the_same_bundle_was_first_applied_by_hand() {
    let mut server = Launch::default().start();
    server.admin().ok("Apply", json!({"bundle": generous_shop(), "default_name": "shop"})).await;
    for (bundle, code) in [(generous_shop(), "ALLOWED"), (shop::bundle(), "POLICY_BLOCKED")] {
        give(&mut server, "shop.json", bundle);
        server.restart().await;
        assert_eq!(refund(&server, 900).await, code);
    }
}

#[tokio::test]
async fn a_revocation_does_not_keep_the_next_apply_from_passing_its_tests() {
    let (server, mut tested) = (Launch::default().start(), shop::bundle());
    (tested["tests"], tested["name"]) = (expecting(1, "ALLOW"), "shop".into());
    server.admin().ok("Apply", json!({"bundle": tested})).await;
    server.admin().ok("RevokeTool", json!({"agent": "finance", "tool": "refund"})).await;
    let reply = server.admin().ok("Apply", json!({"bundle": tested})).await;
    assert_mentions(&reply["warnings"].to_string(), &["fails", "outside the bundle"]);
    assert_eq!(refund(&server, 1).await, "TOOL_NOT_AUTHORIZED");
}
