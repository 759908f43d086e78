//! `value_field`: comparing one field with another.

use remit::{
    Settings,
    pb::Code::{Allowed as False, PolicyBlocked as True, PolicyUndecidable as Unknown},
};
use serde_json::{Value, json};

use crate::{
    fixtures::with,
    memory::{Memory, compile},
    policy::policy,
    support::assert_mentions,
};

fn blocking(operator: &str, other: &str, changes: Value) -> Value {
    let when = with(json!({"field": "arguments.x", "operator": operator, "value_field": other}), changes);
    let mut policy = with(policy(&[]), json!({"rules": [{"id": "r", "when": when, "then": {"decision": "BLOCK"}}]}));
    let config = json!({"cap": 40, "payees": ["ann", "bo"], "nobody": []});
    policy["agents"][0]["capabilities"] = json!([{"ref": "refund.create", "config": config}]);
    policy
}

#[test]
fn comparisons_have_three_values() {
    let plain = json!({});
    let each = json!({"field": "arguments.x[any]"});
    for (operator, other, changes, x, expected) in [
        ("gt", "grant.config.cap", &plain, json!(40.5), True),
        ("gt", "grant.config.cap", &plain, json!(40), False),
        ("gte", "grant.config.cap", &plain, json!(40), True),
        ("lt", "grant.config.cap", &plain, json!(40), False),
        ("lte", "grant.config.cap", &plain, json!(40.0), True),
        ("gt", "grant.config.cap", &plain, json!("41"), Unknown),
        ("gt", "grant.config.payees", &plain, json!(1), Unknown),
        ("gt", "grant.config.missing", &plain, json!(1), Unknown),
        ("gt", "grant.config.missing", &json!({"optional": true}), json!(1), Unknown),
        ("gt", "grant.config.cap", &json!({"optional": true}), json!(null), False),
        ("not_in", "grant.config.payees", &plain, json!("bo"), False),
        ("not_in", "grant.config.payees", &plain, json!("BO"), True),
        ("not_in", "grant.config.payees", &json!({"ignore_case": true}), json!("BO"), False),
        ("not_in", "grant.config.payees", &plain, json!(7), Unknown),
        ("not_in", "grant.config.payees", &plain, json!(["bo"]), Unknown),
        ("not_in", "grant.config.payees", &plain, json!(null), Unknown),
        ("not_in", "grant.config.payees", &each, json!(["bo", "cy"]), True),
        ("not_in", "grant.config.payees", &each, json!(["bo", "ann"]), False),
        ("not_in", "grant.config.nobody", &plain, json!("bo"), True),
        ("in", "grant.config.cap", &plain, json!(40), Unknown),
        ("eq", "agent.name", &plain, json!("finance"), True),
        ("neq", "arguments.y", &plain, json!(5.0), False),
        ("neq", "arguments.y", &plain, json!("5"), Unknown),
    ] {
        let mut memory = Memory::of(&blocking(operator, other, changes.clone()), Settings::default());
        let code = memory.code(0, "refund", &json!({"x": x, "y": 5}).to_string());
        assert_eq!(code, expected, "{x} {operator} {other}, with {changes}");
    }
}

#[test]
fn comparisons_that_cannot_work_are_refused() {
    for (operator, other, changes, words) in [
        ("eq", "arguments.y", json!({"value": 1}), "not both"),
        ("matches", "arguments.y", json!({}), "works with eq"),
        ("eq", "agnet.name", json!({}), "agent.name"),
        ("in", "agent.name", json!({}), "not a list"),
        ("eq", "arguments.y[any]", json!({}), "many values"),
        ("in", "arguments.y", json!({"field": "arguments.x[any]"}), "not with the call itself"),
        ("gt", "grant.config.cap", json!({"field": "agent.name"}), "cannot be compared"),
    ] {
        let refused = compile(&blocking(operator, other, changes), Settings::default()).err();
        assert_mentions(&refused.expect(words).to_string(), &["rules[0].when.value", words]);
    }
}
