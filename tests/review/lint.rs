//! Each warning, and silence on what is correct.

use serde_json::{Value, json};

use crate::{
    fixtures::*,
    policy::{group, test, with},
    support::{Server, assert_mentions, shop},
};

fn with_schema(rules: Value) -> Value {
    let mut bundle = shop_with("rules", rules);
    bundle["tools"][1]["input_schema"] = json!({"type": "object", "required": ["amount", "items"], "properties": {
        "amount": {"type": "number"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "items": {"type": "array", "items": {"required": ["qty"], "properties": {"qty": {"type": "integer"}}}},
        "extra": {"type": "object"},
    }});
    bundle
}

fn blocking(conditions: &[Value]) -> Value {
    with_schema(json!([rule("r", "BLOCK", on_refund(conditions))]))
}

fn note() -> Value {
    test("arguments.note", "eq", json!("x"))
}

fn behind_exception(amount: u32) -> Value {
    with_schema(json!([cap(500), with(rule("vip", "ALLOW", over(amount)), "lifts", json!(["cap"]))]))
}

#[tokio::test]
async fn each_finding_has_a_line_and_advice_and_a_write_warns_of_it_too() {
    let server = Server::start();
    let named = |field, name: &str| with_schema(json!([rule("r", "BLOCK", test(field, "eq", json!(name)))]));
    let mut deprecated = shop::bundle();
    deprecated["capabilities"][0]["status"] = json!("deprecated");
    for (bundle, words) in [
        (blocking(&[test("arguments.amuont", "gt", json!(1))]), r#"did you mean "amount"?"#),
        (blocking(&[test("arguments.amount", "eq", json!("1"))]), "types it as number"),
        (blocking(&[test("arguments.items.qty", "gt", json!(1))]), "[any] or [all]"),
        (blocking(&[note()]), "add optional: true"),
        (named("tool.key", "ship"), "there is no tool"),
        (named("agent.labels.team", "ops"), "no agent has the label"),
        (blocking(&[test("capability", "eq", json!("order.read"))]), "can never be true"),
        (behind_exception(100), "always hidden"),
        (shop_with("agents", json!([{"name": "finance", "tools": ["refund"]}])), "refund.create"),
        (json!({"capabilities": [{"id": "doStuff"}]}), "resource.action"),
        (deprecated, "deprecated"),
    ] {
        assert_mentions(&on_file(&["lint"], format!("{bundle:#}")).failed(1, &[]).stdout, &["policy.yaml:", words]);
        let warnings = server.admin().ok("Apply", json!({"bundle": bundle, "dry_run": true})).await["warnings"].take();
        assert!(warnings.as_array().unwrap().iter().any(|it| it.as_str().unwrap().contains(words)), "{warnings}");
    }
}

#[test]
fn a_correct_bundle_is_silent() {
    let hour = |operator, hour: u32| test("time.hour", operator, json!(hour));
    for bundle in [
        blocking(&[over(5), test("arguments.amount", "lt", json!(5.5))]),
        blocking(&[with(note(), "optional", true)]),
        blocking(&[json!({"field": "arguments.note", "operator": "exists"}), note()]),
        blocking(&[test("arguments.items[any].qty", "gt", json!(5)), test("arguments.items[any].qty", "lt", json!(2))]),
        blocking(&[with(test("arguments.extra.free", "eq", json!(1)), "optional", true)]),
        blocking(&[group("or", &[hour("lt", 9), hour("gte", 17)])]),
        blocking(&[test("agent.name", "starts_with", json!("fin")), test("capability", "contains", json!("fund"))]),
        with_schema(json!([cap(500), with(rule("r", "ALLOW", on_refund(&[note()])), "lifts", json!(["cap"]))])),
        behind_exception(900),
    ] {
        let run = on_file(&["lint", "--time-zone", "UTC"], &bundle);
        assert_eq!((run.code, &*run.stdout, &*run.stderr), (Some(0), "", ""), "{}", bundle["rules"]);
    }
}
