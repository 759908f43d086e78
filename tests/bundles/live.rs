//! Tests, lint and replay against the policy as it will stand.

use serde_json::json;
use tonic::Code;

use crate::{
    fixture::*,
    support::{assert_mentions, assert_refused, shop},
};

#[tokio::test]
async fn tests_see_the_rules_that_others_wrote() {
    let (server, mut tested) = (with_shop(&shop::bundle()), shop::bundle());
    server.admin().ok("PutRule", json!({"rule": generous_shop()["rules"][1]})).await;
    tested["tests"] = expecting(900, "BLOCK");
    apply(&server, "shop.json", &tested, &[]).failed(1, &["shop.json:1:", "got ALLOW", "vip"]);
    apply(&server, "shop.json", &tested, &["--prune=all"]).ok();
}

#[tokio::test]
async fn a_file_of_rules_alone_is_linted_tested_and_applied_against_the_registry() {
    let server = with_shop(&shop::bundle());
    let rules = json!({"rules": [block("stop", "refund"), block("idle", "lookup")], "tests": expecting(1, "BLOCK")});
    let (path, before) = (server.file("rules.json", rules.to_string()), export(&server));
    server.cli(&["lint", &path]).failed(1, &[]);
    server.cli(&["lint", "--server", &path]).ok();
    let results = server.cli(&["test", "--server", &path, "-o", "json"]).ok().json();
    assert_eq!(results["rules_never_true"], json!(["idle"]));
    assert_eq!(export(&server), before);

    let wrong = server.file("wrong.json", json!({"tests": expecting(900, "ALLOW")}).to_string());
    assert_mentions(&server.cli(&["test", "--server", &wrong]).failed(1, &[]).stdout, &["wrong.json:1:", "saw 900"]);
    server.cli(&["apply", &path]).ok();
}

#[tokio::test]
async fn lint_with_no_path_reads_what_is_stored() {
    let server = with_shop(&shop::bundle());
    server.cli(&["lint", "--server"]).ok();
    server.admin().ok("PutRule", json!({"rule": block("stale", "teleport")})).await;
    assert_mentions(&server.cli(&["lint", "--server"]).failed(1, &[]).stdout, &["stale", "teleport"]);
}

#[tokio::test]
async fn a_key_for_one_agent_learns_nothing_of_another_through_a_test() {
    let server = with_shop(&generous_shop());
    let key = json!({"name": "intern's", "scopes": ["agent:manage", "admin:read"], "agents": ["intern"]});
    let limited = server.admin().with_key(key).await;
    let request = json!({"bundle": {"tests": expecting(1, "BLOCK")}});
    for method in ["Apply", "ReviewBundle"] {
        assert_refused(limited.call(method, request.clone()).await, Code::PermissionDenied, &["API key"]);
    }
}

#[tokio::test]
async fn replay_takes_the_bundle_as_apply_would() {
    let server = with_shop(&generous_shop());
    assert_eq!(refund(&server, 900).await, "ALLOWED");
    let path = server.file("shop.json", shop::bundle().to_string());
    server.cli(&["replay", "--bundle", &path]).failed(1, &["vip", "--prune"]);
    for (flag, changed) in [("--prune", "1 change"), ("--prune=all", "1 change"), ("--keep", "0 change")] {
        assert_mentions(&server.cli(&["replay", "--bundle", &path, flag]).ok().stdout, &[changed]);
    }
}

#[tokio::test]
async fn a_rollback_restores_lifts_says_what_widens_and_can_be_conditional() {
    let server = with_shop(&generous_shop());
    let revision = server.admin().ok("GetRule", json!({"id": "cap"})).await["revision"].to_string().replace('"', "");
    server.cli(&["rules", "delete", "cap"]).ok();
    server.admin().ok("PutRule", json!({"rule": block("incident", "refund")})).await;
    server.cli(&["rollback", &revision, "--if-revision", &revision]).failed(1, &["if_revision"]);
    assert_mentions(&server.cli(&["rollback", &revision]).ok().stdout, &["What widens:", "incident"]);
    assert_eq!([refund(&server, 900).await, refund(&server, 9000).await], ["ALLOWED", "POLICY_BLOCKED"]);
}
