//! Each operator's three values, and each field.

use prost::Message;
use remit::{Call, Settings, pb};
use serde_json::{Value, json};

use crate::{
    policy::*,
    support::{assert_mentions, from_json},
};

#[test]
fn equality_and_order() {
    assert_operator("eq", json!(5), json!([5, 5.0]), json!([5.5, -5]), json!(["5", true, [5]]));
    assert_operator("eq", json!("a"), json!(["a"]), json!(["A", "", "a "]), json!([1, ["a"]]));
    assert_operator("eq", json!(true), json!([true]), json!([false]), json!([1, "true"]));
    assert_operator("gt", json!(200), json!([201, 200.001, u64::MAX]), json!([200, 200.0, i64::MIN]), json!(["950"]));
    assert_operator("gte", json!(-0.5), json!([-0.5, 0]), json!([-1, -0.51]), json!([[1], false]));
    assert_truths(&test("arguments.x", "eq", json!(0)), &[(r#"{"x":-0.0}"#, YES), (r#"{"x":0e5}"#, YES)]);
}

#[test]
fn membership() {
    assert_operator("in", json!([]), json!([]), json!(["a", 1]), json!([["a"]]));
    let many = (0..100).map(|n| n.to_string()).collect();
    assert_operator("in", many, json!(["0", "99"]), json!(["100"]), json!([7]));
    assert_operator("in", json!(["a", "b"]), json!(["a", "b"]), json!(["ab", "B"]), json!([1, ["a"]]));
    assert_operator("in", json!([1, 2.5]), json!([1.0, 2.5]), json!([2]), json!(["1"]));
    assert_operator("contains", json!("ab"), json!(["cabd", ["x", "ab"]]), json!(["a", []]), json!([1, [1], ["cabd"]]));
    assert_operator("contains", json!(2), json!([[1, 2.0]]), json!([[1]]), json!(["2", 2, ["2"]]));
}

#[test]
fn text() {
    assert_operator("starts_with", json!("€a"), json!(["€a", "€ab"]), json!(["€", " €a"]), json!([1, ["€a"]]));
    assert_operator("ends_with", json!(".sh"), json!(["a.sh"]), json!(["a.sh\n", "ash"]), json!([true]));
    assert_operator("matches", json!("a.*|b"), json!(["a\nz", "b"]), json!(["ba", "b\n", "\na"]), json!([7]));
}

#[test]
fn ignore_case_folds_beyond_ascii() {
    let operators = ["eq", "contains", "starts_with", "ends_with", "matches"].map(|it| (it, json!("ékσ")));
    for (operator, value) in operators.into_iter().chain([("in", json!(["ékσ", "z"]))]) {
        let when = test("arguments.x", operator, value);
        assert_truths(&when, &[(r#"{"x":"ÉKΣ"}"#, NO)]);
        let rows = [(r#"{"x":"ÉKΣ"}"#, YES), (r#"{"x":"é\u212aς"}"#, YES), (r#"{"x":"ekσ"}"#, NO)];
        assert_truths(&with(when, "ignore_case", true), &rows);
    }
}

#[test]
fn existence_answers_for_an_absent_value_but_not_for_an_ambiguous_one() {
    for (operator, holds) in [("exists", true), ("not_exists", false)] {
        let rows = [
            (r#"{"a":{"b":false}}"#, Some(holds)),
            (r#"{"a":{"b":null}}"#, Some(!holds)),
            ("{}", Some(!holds)),
            (r#"{"a":{"B":1}}"#, UNKNOWN),
            (r#"{"a":"b"}"#, UNKNOWN),
        ];
        assert_truths(&json!({"field": "arguments.a.b", "operator": operator}), &rows);
    }
}

/// A backtracking engine would need about 2^60 steps, so finishing is the proof.
#[test]
fn nested_repetition_takes_linear_time() {
    let nearly = format!("{}!", "a".repeat(60));
    assert_operator("matches", json!("(a+)+"), json!(["a".repeat(60)]), json!([nearly]), json!([]));
}

#[test]
fn a_key_in_another_case_makes_the_value_unknown() {
    let rows = [
        (r#"{"task":{"size":1}}"#, YES),
        (r#"{"t\u0061sk":{"size":1},"other":1,"OTHER":2}"#, YES),
        (r#"{"task":{"size":1,"SIZE":2}}"#, UNKNOWN),
        (r#"{"Task":{},"task":{"size":1}}"#, UNKNOWN),
        (r#"{"TASK":{"size":1}}"#, UNKNOWN),
        // The Kelvin sign folds to k, and the long s to s.
        (r#"{"task":{"size":1},"tas\u212a":{}}"#, UNKNOWN),
        (r#"{"task":{"size":1,"ſize":2}}"#, UNKNOWN),
        (r#"{"task":{"size":1,"síze":2}}"#, YES),
    ];
    let when = test("arguments.task.size", "eq", json!(1));
    assert_truths(&when, &rows);
    assert_truths(&with(when, "optional", true), &rows);
}

#[test]
fn paths_range_over_lists_and_name_odd_keys() {
    let lists = ["[]", "[2,2]", "[2,0]", "[0]", r#"[2,"2"]"#, "[0,null]", "2"];
    let any = [NO, YES, YES, NO, YES, UNKNOWN, UNKNOWN];
    let all = [YES, YES, NO, NO, UNKNOWN, NO, UNKNOWN];
    for (field, truths) in [(r#"arguments["a.b"][any]"#, any), (r#"arguments["a.b"][all]"#, all)] {
        let rows: Vec<_> = lists.iter().map(|list| format!(r#"{{"a.b":{list}}}"#)).zip(truths).collect();
        assert_truths(&test(field, "gt", json!(1)), &rows);
    }
    let rows = [(r#"{"a":[{"b":[0,2]},{"b":[2]}]}"#, YES), (r#"{"a":[{"b":[2]},{"b":[]}]}"#, NO)];
    assert_truths(&test("arguments.a[all].b[any]", "gt", json!(1)), &rows);
}

#[test]
fn integers_are_exact_as_text_and_unknown_as_large_doubles() {
    let rows = [(r#"{"x":18446744073709551615}"#, YES), (r#"{"x":18446744073709551614}"#, NO)];
    assert_truths(&test("arguments.x", "eq", json!(u64::MAX)), &rows);

    for root in ["arguments", "context"] {
        let snapshot = compile(&blocking(&test(&format!("{root}.x"), "gt", json!(0)))).unwrap().snapshot;
        let limit = 2f64.powi(53);
        for (x, expected) in [(limit - 1.0, YES), (1.0 - limit, NO), (limit, UNKNOWN), (-limit, UNKNOWN)] {
            let request: pb::DecideRequest = from_json(&json!({"agent": "finance", "tool": "refund", root: {"x": x}}));
            assert_eq!(truth_in(&snapshot, &Call::decode(&request.encode_to_vec())), expected, "{root}.x = {x}");
        }
    }
}

#[test]
fn registry_fields_are_never_unknown() {
    let rows = [
        ("capability", "eq", json!("refund.create")),
        ("agent.id", "starts_with", json!("agt_")),
        ("agent.name", "eq", json!("finance")),
        ("agent.capabilities", "contains", json!("order.read")),
        ("agent.capabilities", "not_contains", json!("web_fetch")),
        ("agent.workspace_id", "eq", json!("eu")),
        ("agent.environment_id", "eq", json!("")),
        ("agent.labels.team", "eq", json!("Money")),
        ("agent.labels.tier", "neq", json!("gold")),
        ("authority.capabilities", "contains", json!("refund.create")),
        ("authority.delegated", "eq", json!(false)),
        ("authority.delegator", "eq", json!("")),
        ("tool.key", "in", json!(["refund"])),
        ("tool.risk", "eq", json!("high")),
        ("tool.mcp_server", "eq", json!("")),
        ("grant.risk_level", "eq", json!("medium")),
        ("grant.config.cap", "eq", json!(40)),
        ("session.marks", "not_contains", json!("web")),
        ("time.hour", "eq", json!(23)),
        ("time.weekday", "eq", json!("mon")),
    ];
    let unset = json!({"field": "agent.environment_id", "operator": "not_exists"});
    for when in rows.into_iter().map(|(field, operator, value)| test(field, operator, value)).chain([unset]) {
        assert_truths(&when, &[("{}", YES)]);
        assert_truths(&group("not", &[when]), &[("{}", NO)]);
    }
}

#[test]
fn time_is_read_in_the_configured_zone() {
    let when = group("and", &[test("time.hour", "eq", json!(1)), test("time.weekday", "eq", json!("tue"))]);
    let settings = Settings { time_zone: Some(jiff::tz::TimeZone::fixed(jiff::tz::offset(2))), ..Settings::default() };
    let compiled = remit::internals::policy::compile(from_json(&blocking(&when)), settings, NOW).unwrap();
    assert_eq!(truth_in(&compiled.snapshot, &refund("{}")), YES);
}

#[test]
fn an_undecidable_reason_says_how_to_mend_the_call() {
    let snapshot = compile(&blocking(&test("arguments.amount", "gt", Value::from(200)))).unwrap().snapshot;
    for (arguments, found) in [("{}", "missing"), (r#"{"amount":"9"}"#, "text"), (r#"{"Amount":9}"#, "letter case")] {
        let answer = remit::decide(&snapshot, &refund(arguments), NOW).answer;
        assert_mentions(&answer.reason, &["arguments.amount must be a number", found]);
    }
}
