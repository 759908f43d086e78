//! What is refused, or warned of, when it is written.

use remit::{ErrorKind, Settings, internals::formats::read, pb};
use serde_json::{Value, json};

use crate::{
    policy::*,
    support::{assert_mentions, from_json},
};

#[track_caller]
fn assert_bundle_refused(bundle: &Value, place: &str, words: &str) {
    let error = read::message::<pb::Bundle>(bundle).and_then(|_| compile(bundle)).err();
    let error = error.unwrap_or_else(|| panic!("accepted: {}", bundle["rules"]));
    assert_eq!((error.kind, &*error.problems[0].place), (ErrorKind::Invalid, place), "{error}");
    assert_mentions(&error.problems[0].message, &[words]);
}

#[test]
fn a_test_that_cannot_mean_what_it_says() {
    let rows = [
        ("capabilty", "eq", json!("a"), "field", r#"did you mean "capability"?"#),
        ("argument.x", "eq", json!("a"), "field", "arguments"),
        ("arguments.items[*].qty", "eq", json!(1), "field", "[any] or [all]"),
        ("arguments.x", "start_with", json!("a"), "operator", r#"did you mean "starts_with"?"#),
        ("arguments.x", "in", json!("prod"), "value", r#"write ["prod"], or use eq"#),
        ("arguments.x", "in", json!(["a", 1]), "value", "use one type"),
        ("arguments.x", "host_in", json!([]), "value", "empty"),
        ("arguments.x", "eq", json!(["a"]), "value", "use in"),
        ("arguments.x", "eq", json!(null), "value", "not_exists"),
        ("arguments.x", "gt", json!("500"), "value", "leave out the quotes"),
        ("arguments.x", "starts_with", json!(1), "value", "must be text"),
        ("arguments.x", "exists", json!(false), "value", "no value"),
        ("arguments.x", "matches", json!("ab(c"), "value", "at character 3"),
        ("arguments.x", "matches", json!("a)|(b"), "value", "bad regex"),
        ("arguments.x", "matches", json!("((a{999}){999}){999}"), "value", "too large"),
        ("arguments.x", "path_within", json!(["data"]), "value", "absolute"),
        ("arguments.x", "host_in", json!(["a.*.test"]), "value", "a.*.test"),
        ("arguments.x", "host_in", json!(["10.0.0.0/33"]), "value", "10.0.0.0/33"),
        ("agent.capabilities", "eq", json!("a"), "value", "use contains"),
        ("agent.name", "gt", json!(1), "value", "is text"),
        ("time.hour", "eq", json!(24), "value", "0 to 23"),
        ("time.weekday", "eq", json!("monday"), "value", "mon"),
        ("tool.risk", "eq", json!("hihg"), "value", "high"),
    ];
    for (field, operator, value, key, words) in rows {
        let when = group("or", &[test("tool.key", "eq", json!("refund")), test(field, operator, value)]);
        assert_bundle_refused(&blocking(&when), &format!("rules[0].when.children[1].{key}"), words);
    }
}

#[test]
fn a_misshapen_condition() {
    let leaf = test("arguments.x", "eq", json!(1));
    let named = with(leaf.clone(), "id", "c1");
    let rows = [
        (json!({"kind": "group", "operator": "and"}), ".children", "empty"),
        (group("not", &[leaf.clone(), leaf.clone()]), ".children", "one child"),
        (group("and", &[named.clone(), named]), ".children[1].id", "twice"),
        (with(leaf.clone(), "optinal", true), ".optinal", r#"did you mean "optional"?"#),
        (with(leaf.clone(), "kind", "conditon"), ".kind", r#"did you mean "condition"?"#),
        (with(leaf.clone(), "ignore_case", true), ".ignore_case", "text"),
        (with(group("and", &[leaf]), "optional", true), ".optional", "a group takes no"),
        (json!(null), "", "empty"),
    ];
    for (when, place, words) in rows {
        assert_bundle_refused(&blocking(&when), &format!("rules[0].when{place}"), words);
    }
}

#[test]
fn a_rule_with_no_decision_or_a_repeated_id() {
    assert_bundle_refused(&shop(json!([{"id": "r", "then": {}}])), "rules[0].then.decision", "required");
    let rule = json!({"id": "r", "then": {"decision": "BLOCK"}});
    assert_bundle_refused(&shop(json!([rule, rule])), "rules[1].id", "twice");
}

#[test]
fn a_condition_deeper_than_the_limit() {
    let nested = |depth| (1..depth).fold(test("tool.key", "eq", json!("refund")), |inner, _| group("and", &[inner]));
    assert_truths(&nested(32), &[("{}", YES)]);
    assert_mentions(&compile(&blocking(&nested(33))).err().unwrap().to_string(), &["rules[0].when", "32"]);
}

#[test]
fn a_double_that_may_have_lost_digits() {
    let compile_with = |number: f64| {
        let mut bundle: pb::Bundle = from_json(&blocking(&test("arguments.x", "eq", json!(1))));
        bundle.rules[0].when.as_mut().unwrap().value = Some(number.into());
        remit::internals::policy::compile(bundle, Settings::default(), NOW).map(drop)
    };
    assert_eq!(compile_with(2f64.powi(53) - 1.0), Ok(()));
    for number in [2f64.powi(53), -(2f64.powi(53))] {
        assert_mentions(&compile_with(number).unwrap_err().to_string(), &["rules[0].when.value", "2^53", "value_json"]);
    }
}

#[test]
fn every_fault_is_reported_at_once() {
    let when = group("and", &[test("capabilty", "eq", json!("a")), test("tool.key", "in", json!("a"))]);
    assert_eq!(compile(&blocking(&when)).err().unwrap().problems.len(), 2);
}

fn rule_warnings(when: Value) -> String {
    let warnings = compile(&blocking(&when)).unwrap().warnings;
    warnings.iter().filter(|it| it.place.starts_with("rules")).map(|it| format!("{it}\n")).collect()
}

#[test]
fn a_near_miss_is_refused_and_a_name_that_the_registry_lacks_earns_a_warning() {
    let rows = [
        ("capability", "eq", "refund.creat", "refund.create"),
        ("agent.capabilities", "not_contains", "order.raed", "order.read"),
        ("tool.key", "eq", "refnud", "refund"),
        ("agent.name", "neq", "finanse", "finance"),
    ];
    for (field, operator, typo, meant) in rows {
        assert_mentions(&rule_warnings(test(field, operator, json!("elsewhere"))), &["elsewhere"]);
        let refusal = compile(&blocking(&test(field, operator, json!(typo)))).err().unwrap().to_string();
        assert_mentions(&refusal, &["rules[0].when.value", typo, &format!("did you mean {meant:?}?")]);
        assert_eq!(rule_warnings(test(field, operator, json!(meant))), "");
    }
}

#[test]
fn a_restriction_on_every_tools_arguments_earns_a_warning() {
    let both = [test("tool.key", "eq", json!("refund")), test("arguments.x", "gt", json!(1))];
    assert_eq!(rule_warnings(group("and", &both)), "");
    assert_mentions(&rule_warnings(group("or", &both)), &["rules[0]", "every tool"]);
    assert_mentions(&rule_warnings(both[1].clone()), &["rules[0]", "every tool"]);
    assert_eq!(rule_warnings(with(both[1].clone(), "optional", true)), "");
}
