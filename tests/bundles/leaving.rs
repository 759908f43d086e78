//! Entries that leave a bundle.

use serde_json::json;
use tonic::Code;

use crate::{
    fixture::*,
    support::{assert_has, assert_mentions, assert_refused, shop},
};

#[tokio::test]
async fn what_has_left_is_refused_by_name_until_it_is_pruned() {
    let server = with_shop(&generous_shop());
    for flags in [&[][..], &["--dry-run"]] {
        apply(&server, "shop.json", &shop::bundle(), flags)
            .failed(1, &[r#"rule "vip""#, r#"agent "intern""#, "--prune", "--keep"]);
    }
    assert_eq!(refund(&server, 900).await, "ALLOWED");
    let pruned = apply(&server, "shop.json", &shop::bundle(), &["--prune"]).ok();
    assert_mentions(&pruned.stdout, &[r#"agent "intern" has left the bundle, and is deleted"#, "2 deleted"]);
    assert_eq!(refund(&server, 900).await, "POLICY_BLOCKED");
    assert_eq!(call(&server, "intern", "lookup").await, "AGENT_UNKNOWN");

    apply(&server, "shop.json", &generous_shop(), &[]).ok();
    assert_eq!(call(&server, "intern", "lookup").await, "ALLOWED");
}

#[tokio::test]
async fn every_kind_is_named_and_pruned() {
    let mut bundle = shop::bundle();
    bundle["limits"] = json!([{"id": "daily", "window": "24h", "max": 5}]);
    bundle["mcp_servers"] = json!([{"name": "crm", "url": "https://crm.test/mcp"}]);
    let server = with_shop(&bundle);
    let kinds = ["agent \"", "capability \"", "limit \"", "MCP server \"", "rule \"", "tool \""];
    apply(&server, "shop.json", &json!({}), &[]).failed(1, &kinds);
    let pruned = apply(&server, "shop.json", &json!({}), &["--prune"]).ok();
    assert_mentions(pruned.stdout.split_once("What widens:").unwrap().1, &[r#"rule "cap""#, r#"limit "daily""#]);
    assert_eq!(export(&server), json!({}));
}

#[tokio::test]
async fn what_is_kept_has_no_owner_and_its_next_one_undoes_no_revocation() {
    let server = with_shop(&generous_shop());
    server.cli(&["tools", "revoke", "lookup", "--agent", "intern"]).ok();
    assert_mentions(&apply(&server, "shop.json", &shop::bundle(), &["--keep"]).ok().stdout, &["no owner"]);
    assert_mentions(&apply(&server, "shop.json", &shop::bundle(), &["--prune"]).ok().stdout, &["0 deleted"]);
    assert_eq!(refund(&server, 900).await, "ALLOWED");

    let moved = json!({"agents": [generous_shop()["agents"][1]]});
    assert_mentions(&apply(&server, "people.json", &moved, &[]).ok().stdout, &["adopts the agent", "revoked"]);
    assert_eq!(call(&server, "intern", "lookup").await, "TOOL_NOT_AUTHORIZED");
}

#[tokio::test]
async fn prune_spares_what_others_made_and_prune_all_does_not() {
    let server = with_shop(&shop::bundle());
    approve_mcp_tool(&server).await;
    server.admin().ok("PutRule", json!({"rule": block("incident", "refund")})).await;
    let before = export(&server);
    assert_mentions(&apply(&server, "shop.json", &shop::bundle(), &["--prune"]).ok().stdout, &["mcp_crm__find"]);
    assert_eq!(export(&server), before);

    assert_mentions(&apply(&server, "shop.json", &shop::bundle(), &["--prune=all"]).ok().stdout, &["incident"]);
    assert_eq!(export(&server), export(&with_shop(&shop::bundle())));
}

#[tokio::test]
async fn a_capability_that_is_still_granted_brings_nothing_once_it_has_left() {
    let mut bundle = shop::bundle();
    bundle["agents"][0]["capabilities"] = json!(["desk.work"]);
    let without = bundle.clone();
    push(&mut bundle["capabilities"], json!({"id": "desk.work", "dependencies": ["refund.create"]}));
    let server = with_shop(&bundle);
    assert_eq!(refund(&server, 1).await, "ALLOWED");
    apply(&server, "shop.json", &without, &["--prune"]).ok();
    assert_eq!(refund(&server, 1).await, "CAPABILITY_NOT_GRANTED");
}

#[tokio::test]
async fn an_export_that_is_applied_back_takes_nothing_from_its_owner() {
    let server = with_shop(&generous_shop());
    server.cli(&["tools", "revoke", "refund", "--agent", "finance"]).ok();
    let back = apply(&server, "all.json", &export(&server), &["-o", "json"]).ok().json();
    assert_has(&back, json!({"created": 0, "updated": 0, "deleted": 0, "ownership": null, "drift": null}));

    let dropped = apply(&server, "all.json", &json!({}), &["--prune"]).ok();
    assert_mentions(&dropped.stderr, &[r#"stays in force, since the bundle "shop" owns it"#]);
    assert_mentions(&apply(&server, "shop.json", &shop::bundle(), &["--prune"]).ok().stdout, &["2 deleted"]);
    assert_eq!(refund(&server, 1).await, "TOOL_NOT_AUTHORIZED");
}

#[tokio::test]
async fn a_key_neither_adopts_nor_disowns_what_it_may_not_write() {
    let server = with_shop(&generous_shop());
    let (admin, incident) = (server.admin(), block("incident", "lookup"));
    admin.ok("PutRule", json!({"rule": incident})).await;
    let narrow = admin.with_scopes(&["tool:manage"]).await;
    let disown = narrow.call("Apply", json!({"bundle": {"name": "shop"}, "keep": true})).await;
    assert_refused(disown, Code::PermissionDenied, &["disown"]);

    let mut planted = generous_shop();
    planted["name"] = "shop".into();
    push(&mut planted["rules"], incident);
    narrow.apply(planted).await;
    apply(&server, "shop.json", &generous_shop(), &["--prune"]).ok();
    assert_eq!(call(&server, "intern", "lookup").await, "POLICY_BLOCKED");
}

#[tokio::test]
async fn a_key_for_one_agent_applies_and_prunes_that_agent() {
    let server = with_shop(&shop::bundle());
    server.admin().ok("CreateAgent", json!({"agent": {"name": "helper"}})).await;
    let limited =
        server.admin().with_key(json!({"name": "own", "scopes": ["agent:manage"], "agents": ["helper"]})).await;
    limited.apply(json!({"name": "own", "agents": [{"name": "helper", "system_prompt": "Help."}]})).await;
    assert_has(&limited.ok("Apply", json!({"bundle": {"name": "own"}, "prune": true})).await, json!({"deleted": 1}));
}

#[tokio::test]
async fn a_restriction_that_another_bundle_lists_passes_to_that_one() {
    let (server, mut without) = (with_shop(&shop::bundle()), shop::bundle());
    let moved = json!({"rules": without["rules"].take()});
    without["rules"] = json!([]);
    apply(&server, "caps.json", &moved, &[]).ok();
    let pruned = apply(&server, "shop.json", &without, &["--prune"]).ok();
    assert_mentions(&pruned.stdout, &[r#"stays in force with the bundle "caps""#, "0 deleted"]);
    apply(&server, "caps.json", &moved, &[]).ok();
    assert_eq!(refund(&server, 900).await, "POLICY_BLOCKED");
    assert_mentions(&apply(&server, "caps.json", &json!({}), &["--prune"]).ok().stdout, &["1 deleted"]);
}
