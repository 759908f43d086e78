//! Replays, and the report on shadow rules.

use serde_json::{Value, json};

use crate::{
    fixtures::*,
    policy::{test, with},
    support::{Api, Server, assert_has, assert_mentions, shop},
};

/// How many decisions change, and for how many nobody can tell.
async fn counts(admin: &Api, bundle: Value) -> [u64; 2] {
    let report = replay(admin, json!({"bundle": bundle})).await;
    ["changed", "cannot_tell"].map(|field| count(&report[field]))
}

#[tokio::test]
async fn changes_are_grouped_and_a_missing_argument_is_named_only_where_it_matters() {
    let server = Server::with_bundle(shop::bundle()).await;
    let admin = server.admin();
    refunds(&admin, &[40, 300, 400, 900]).await;
    assert_eq!(counts(&admin, shop::bundle()).await, [0, 0]);
    let report = replay(&admin, json!({"bundle": {"rules": [cap(200)]}})).await;
    for (groups, name) in [("by_rule", "cap"), ("by_tool", "refund"), ("by_agent", "finance")] {
        assert_has(&report[groups][0], json!({"name": name, "from": "ALLOW", "to": "BLOCK"}));
        assert_eq!(count(&report[groups][0]["count"]), 2);
    }
    let euros = rule("euros", "BLOCK", on_refund(&[over(100), test("arguments.currency", "neq", json!("EUR"))]));
    let run = server.cli(&["replay", "--bundle", &server.file("new.json", json!({"rules": [euros]}).to_string())]).ok();
    assert_mentions(&run.stdout, &["the log lacks arguments.currency", "0 change, and for 2 we cannot tell"]);
    assert_mentions(&run.stderr, &["100%"]);
}

#[tokio::test]
async fn it_does_not_guess_at_a_limit() {
    let server = Server::with_bundle(shop_with("limits", json!([calls_a_day(1)]))).await;
    let admin = server.admin();
    refunds(&admin, &[40, 40, 900]).await;
    assert_eq!(counts(&admin, json!({})).await, [0, 0]);
    assert_eq!(counts(&admin, json!({"rules": [cap(1000)]})).await, [0, 1], "the 900 never met the limit");
    let raised = json!({"limits": [calls_a_day(9)]});
    assert_eq!(counts(&admin, raised.clone()).await, [0, 2]);
    admin.apply(raised).await;
    assert_eq!(counts(&admin, json!({})).await, [0, 2], "the limit is no longer the one that decided");
}

#[tokio::test]
async fn it_does_not_guess_at_marks_that_a_tool_would_have_left() {
    let again = rule("again", "BLOCK", on_refund(&[test("session.marks", "contains", json!("paid"))]));
    let mut bundle = shop_with("rules", json!([again]));
    let server = Server::with_bundle(bundle.clone()).await;
    refunds(&server.admin(), &[40, 40]).await;
    assert_eq!(counts(&server.admin(), bundle.clone()).await, [0, 0]);
    bundle["tools"][1]["marks"] = json!(["paid"]);
    assert_eq!(counts(&server.admin(), bundle).await, [0, 2]);
}

#[tokio::test]
async fn what_an_agent_must_prove_is_part_of_the_policy() {
    let agent = |field, value: Value| json!({"agents": [with(shop::bundle()["agents"][0].take(), field, value)]});
    let server = Server::with_bundle(shop::bundle()).await;
    let admin = server.admin();
    admin.apply(agent("require_delegation", json!(true))).await;
    refunds(&admin, &[40]).await;
    assert_eq!(counts(&admin, json!({})).await, [0, 0]);
    assert_eq!(counts(&admin, agent("require_delegation", json!(false))).await, [1, 0]);
    assert_eq!(counts(&admin, agent("identities", json!(["spiffe://shop.test/finance"]))).await, [0, 1]);
}

#[tokio::test]
async fn a_shadow_rule_changes_no_answer_and_reports_only_those_that_it_would() {
    let trial = with(rule("trial", "REQUIRE_APPROVAL", on_refund(&[over(100)])), "shadow", true);
    let bundle = with(shop_with("rules", json!([cap(500), trial])), "limits", json!([calls_a_day(2)]));
    let server = Server::with_bundle(bundle).await;
    for (amount, code) in [(40, "ALLOWED"), (200, "ALLOWED"), (900, "POLICY_BLOCKED"), (200, "LIMIT_EXCEEDED")] {
        assert_eq!(server.admin().ok("Decide", shop::refund(amount)).await["code"], code);
    }
    let report = server.cli(&["shadow", "-o", "json"]).ok().json();
    assert_eq!([count(&report["decisions"]), count(&report["changed"])], [4, 1]);
    assert_has(&report["by_rule"][0], json!({"name": "trial", "from": "ALLOW", "to": "REQUIRE_APPROVAL"}));
}
