//! What a limit counts, and for whom.

use remit::{
    Settings,
    pb::Code::{Allowed, LimitExceeded},
};
use serde_json::json;

use crate::{
    memory::{HOUR, Memory, compile},
    policy::{budget, policy},
    support::assert_mentions,
};

#[test]
fn sums_are_decimal() {
    let mut memory = Memory::new(&[budget(json!({"max": "0.3"}))]);
    assert!(memory.admits(0, "0.1") && memory.admits(0, "2e-1"));
    assert!(!memory.admits(0, "0.0000000000001"), "a tiny amount is not rounded to nothing");
    assert!(memory.admits(0, 0));

    let mut memory = Memory::new(&[budget(json!({"max": "9007199254740993"}))]);
    assert!(memory.admits(0, "9007199254740992") && memory.admits(0, 1));
    assert!(!memory.admits(0, 1));
}

#[test]
fn a_negative_or_unknown_amount_blocks_and_costs_nothing() {
    let mut memory = Memory::new(&[budget(json!({}))]);
    for amount in ["-50", "-0.0000000000001", "null", "\"5\"", "[5]", "true", "1e40", r#"1, "AMOUNT": 900"#] {
        assert!(!memory.admits(0, amount), "{amount}");
    }
    assert_mentions(&memory.decide(0, "refund", "{}").answer.reason, &["budget", "arguments.amount"]);
    assert!(memory.admits(0, 100));
    assert!(!memory.admits(0, 1));
}

#[test]
fn a_call_is_charged_to_all_its_limits_or_none() {
    let mut memory =
        Memory::new(&[budget(json!({})), budget(json!({"id": "calls", "sum": "", "max": 2, "window": "1s"}))]);
    assert!(memory.admits(0, 10));
    assert_eq!(memory.decide(0, "refund", r#"{"amount": 91}"#).answer.rule_id, "budget");
    assert!(memory.admits(0, 10));
    assert_eq!(memory.decide(0, "refund", r#"{"amount": 80}"#).answer.rule_id, "calls");
    assert!(memory.admits(1000, 80));
}

#[test]
fn an_unknown_when_counts() {
    let when = json!({"field": "arguments.currency", "operator": "eq", "value": "EUR"});
    let mut memory = Memory::new(&[budget(json!({"when": when}))]);
    assert!(memory.admits(0, r#"500, "currency": "USD""#) && memory.admits(0, 100));
    assert!(!memory.admits(0, r#"1, "currency": "EUR""#));
}

#[test]
fn each_per_value_has_a_budget_until_there_is_no_room() {
    let settings = Settings { max_limit_keys: 2, ..Settings::default() };
    let mut memory = Memory::of(&policy(&[budget(json!({"per": ["arguments.to"]}))]), settings);
    for (time, to, amount, code) in [
        (0, json!("a"), 100, Allowed),
        (0, json!(null), 1, LimitExceeded),
        (0, json!(["b"]), 1, LimitExceeded),
        (0, json!("b"), 50, Allowed),
        (0, json!("c"), 1, LimitExceeded),
        (0, json!("a"), 1, LimitExceeded),
        (0, json!("b"), 50, Allowed),
        (HOUR, json!("c"), 1, Allowed),
    ] {
        let arguments = json!({"to": to, "amount": amount}).to_string();
        assert_eq!(memory.code(time, "refund", &arguments), code, "{arguments}");
    }
}

#[test]
fn a_bad_limit_is_refused_at_its_place() {
    for (field, value) in [
        ("window", json!("soon")),
        ("window", json!("0s")),
        ("window", json!("10M")),
        ("max", json!(-1)),
        ("max", json!("many")),
        ("sum", json!("agent.name")),
        ("sum", json!("arguments.items[any].price")),
        ("per", json!(["agent.capabilities"])),
        ("per", json!(["agnet.id"])),
    ] {
        let refused = compile(&policy(&[budget(json!({field: value}))]), Settings::default()).err();
        assert_mentions(&refused.expect(field).to_string(), &[&format!("limits[0].{field}")]);
    }
}
