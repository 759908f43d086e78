//! What a dry run says widens.

use serde_json::{Value, json};

use crate::{
    fixtures::*,
    policy::{test, with},
    support::{Server, assert_has, assert_mentions, shop},
};

fn base() -> Value {
    let unchecked = rule("check-first", "BLOCK", on_refund(&[test("session.marks", "not_contains", json!("checked"))]));
    let mut bundle = with(shop_with("limits", json!([calls_a_day(5)])), "rules", json!([cap(500), unchecked]));
    bundle["tools"][1]["destinations"] = json!(["pay.test"]);
    bundle["tools"][1]["route"] = json!({"host": "shop.test", "path": "/**"});
    let route = json!({"host": "shop.test", "path": "/admin/**"});
    let admin = json!({"key": "admin", "required_capability": "shop.admin", "route": route});
    bundle["tools"].as_array_mut().unwrap().push(admin);
    bundle
}

fn edited(pointer: &str, value: Value) -> Value {
    let (mut bundle, (parent, key)) = (base(), pointer.rsplit_once('/').unwrap());
    bundle.pointer_mut(parent).unwrap()[key] = value;
    json!({"bundle": bundle, "dry_run": true, "prune": true})
}

#[tokio::test]
async fn each_way_to_loosen_is_reported_and_tightening_is_not() {
    let server = Server::with_bundle(base()).await;
    let admin = server.admin();
    let exception = with(rule("vip", "ALLOW", on_refund(&[over(900)])), "lifts", json!(["cap"]));
    let mut unbounded = base()["tools"][1].clone();
    unbounded.as_object_mut().unwrap().remove("destinations");
    let has_amount = json!({"field": "arguments.amount", "operator": "exists"});
    for (pointer, value, words) in [
        ("/rules", json!([]), "goes away"),
        ("/rules/0/shadow", json!(true), "goes away"),
        ("/rules/0/when", on_refund(&[over(600)]), "may no longer stop"),
        ("/rules/0/when", on_refund(&[has_amount, over(500)]), "may no longer stop"),
        ("/rules/0/then/decision", json!("REQUIRE_APPROVAL"), "asks a person"),
        ("/rules", json!([base()["rules"][0], base()["rules"][1], exception]), "vip"),
        ("/limits/0/max", json!(6), "higher max"),
        ("/limits/0/window", json!("1h"), "shorter window"),
        ("/tools", json!([base()["tools"][0], unbounded, base()["tools"][2]]), "any host"),
        ("/tools/0/marks", json!(["checked"]), "new mark"),
        ("/tools", json!([base()["tools"][0], base()["tools"][1]]), "another tool's route"),
        ("/agents/0/tools", json!(["refund", "admin"]), "once a session"),
    ] {
        assert_mentions(&admin.ok("Apply", edited(pointer, value)).await["plan"]["loosened"].to_string(), &[words]);
    }
    for (pointer, value) in [
        ("/rules/0/when", on_refund(&[over(400)])),
        ("/rules/0/when", on_refund(&[])),
        ("/rules/0/name", json!("Renamed")),
        ("/limits/0/max", json!(4)),
        ("/agents/0/tools", json!([])),
    ] {
        assert_has(&admin.ok("Apply", edited(pointer, value)).await["plan"], json!({"loosened": [], "reach": []}));
    }
}

#[tokio::test]
async fn it_shows_the_diff_and_new_reach_and_writes_nothing() {
    let server = Server::with_bundle(shop::bundle()).await;
    let (before, mut bundle) = (server.cli(&["audit", "list"]).ok().stdout, shop_with("rules", json!([cap(600)])));
    bundle["agents"][0]["tools"] = json!(["refund", "lookup"]);
    let shown = server.cli(&["apply", "--dry-run", &server.file("new.json", bundle.to_string())]).ok().stdout;
    assert_mentions(&shown, &["~ rule cap", "value: 600", "What widens:", "finance can now call lookup"]);
    assert_eq!(server.cli(&["audit", "list"]).ok().stdout, before);
    assert_eq!(server.admin().code("finance", "lookup", json!({})).await, "TOOL_NOT_AUTHORIZED");
}
