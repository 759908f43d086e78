//! A store from before bundles owned their entries. `format-1/make` says what it holds.

use std::fs;

use serde_json::json;

use crate::{
    fixture::*,
    start_up::give,
    support::{self, Launch, Server, assert_mentions},
};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bundles/format-1");
const STARTED: &str = include_str!("format-1/started.yaml");

fn restored() -> Server {
    let server = Launch::default().prepare();
    let (backup, data_dir) = (format!("{FOLDER}/backup"), server.data_dir());
    support::run(&mut support::remit(&["restore", &backup, "--data-dir", data_dir.to_str().unwrap()]), "").ok();
    if !data_dir.join("admin.key").exists() {
        fs::write(data_dir.join("admin.key"), "the-admin-key-of-this-test-store").unwrap();
    }
    server
}

fn without_the_intern() -> String {
    STARTED.lines().filter(|line| !line.contains("intern")).collect::<Vec<_>>().join("\n")
}

async fn assert_only_the_intern_is_gone(server: &Server) {
    assert_eq!(call(server, "intern", "lookup").await, "AGENT_UNKNOWN");
    assert_eq!(call(server, "finance", "refund").await, "TOOL_NOT_AUTHORIZED");
    assert_eq!(call(server, "temp", "lookup").await, "POLICY_BLOCKED");
    assert_eq!(call(server, "support", "lookup").await, "ALLOWED");
}

#[tokio::test]
async fn the_same_start_up_bundle_changes_nothing_and_comes_to_own_its_entries() {
    let mut server = restored();
    give(&mut server, "shop.yaml", STARTED);
    server.resume();
    assert_mentions(&server.stderr(), &["no-temps", "stays in force"]);
    assert_eq!(call(&server, "intern", "lookup").await, "ALLOWED");
    give(&mut server, "shop.yaml", without_the_intern());
    server.restart().await;
    assert_only_the_intern_is_gone(&server).await;
}

#[tokio::test]
async fn a_changed_start_up_bundle_deletes_what_left_but_no_restriction() {
    let mut server = restored();
    give(&mut server, "shop.yaml", without_the_intern());
    server.resume();
    assert_only_the_intern_is_gone(&server).await;
}

#[tokio::test]
async fn the_first_apply_undoes_no_revocation_from_before_or_after_the_upgrade() {
    let mut server = restored();
    server.resume();
    server.cli(&["tools", "revoke", "lookup", "--agent", "support"]).ok();
    let before = export(&server);
    let applied = server.cli(&["apply", &format!("{FOLDER}/applied.yaml")]).ok();
    assert_mentions(&applied.stdout, &["adopts", r#""refund" in tools revoked"#, r#""trainee" was deleted"#]);
    assert_eq!(export(&server), before);
}

#[tokio::test]
async fn the_first_apply_names_what_may_have_left_it() {
    let mut server = restored();
    server.resume();
    let other = server.file("applied.yaml", "agents: [{name: trainee}]");
    assert_mentions(&server.cli(&["apply", "--prune", "--force", &other]).ok().stderr, &["no owner", "support"]);
}

#[tokio::test]
async fn an_inferred_listing_keeps_no_restriction_weaker_than_the_file_has_it() {
    let named = |name| json!({"field": "agent.name", "operator": "eq", "value": name});
    let rule = |when| json!({"id": "no-temps", "when": when, "then": {"decision": "BLOCK"}});
    let disabled = json!({"id": "no-temps", "rule": {"enabled": false}, "update_mask": {"paths": ["enabled"]}});
    for (method, request, for_the_intern) in [
        ("DeleteRule", json!({"id": "no-temps"}), "ALLOWED"),
        ("UpdateRule", disabled, "ALLOWED"),
        ("PutRule", json!({"rule": rule(named("intern"))}), "ALLOWED"),
        // One that stops all that the file's does, and more, stands.
        ("PutRule", json!({"rule": {"id": "no-temps", "then": {"decision": "BLOCK"}}}), "POLICY_BLOCKED"),
    ] {
        let mut server = restored();
        server.resume();
        server.admin().ok(method, request).await;
        apply(&server, "freeze.json", &json!({"rules": [rule(named("temp"))]}), &[]).ok();
        assert_eq!(call(&server, "temp", "lookup").await, "POLICY_BLOCKED", "{method}");
        assert_eq!(call(&server, "intern", "lookup").await, for_the_intern, "{method}");
    }
}
