//! The same mistakes in limits, delegations and exceptions.

use remit::{Settings, internals::policy::bundle, pb};
use serde_json::{Value, json};

use crate::{
    fixtures::*,
    support::{self, from_json},
};

fn limited(key: &str, value: Value) -> Value {
    with(registry(), "limits", json!([with(json!({"id": "l", "window": "1h", "max": 5}), key, value)]))
}

fn excepted(restriction: &Value, exception: &Value) -> Value {
    let exception = json!({"id": "e", "when": exception, "lifts": ["r"], "then": {"decision": "ALLOW"}});
    with(registry(), "rules", json!([block(restriction), exception]))
}

#[test]
fn a_limit_is_checked_in_when_and_per() {
    assert_refused(compile(&limited("when", test("tool.key", "eq", "write_file"))), "limits[0].when.value");
    assert_refused(compile(&limited("per", json!(["agent.labels.tema"]))), r#"limits[0].per: no agent has the label"#);
    assert_refused(compile(&limited("per", json!(["time.weekday"]))), "time zone");
    assert_silent(compile(&limited("per", json!(["agent.labels.team"]))));
}

#[test]
fn a_delegations_constraints_are_checked() {
    let base = compile(&registry()).unwrap().snapshot;
    let delegate = |constraints: Value| {
        let delegation: pb::Delegation = from_json(&json!({
            "delegate": "helper", "delegator_agent": "finance", "capabilities": ["refund.create"],
            "expires_at": "2031-01-01T00:00:00Z", "constraints": constraints,
        }));
        write(&base, |transaction| drop(transaction.save(delegation)))
    };
    assert_refused(delegate(test("arguments.path", "not_matches", r"\.env$")), "constraints.value");
    assert_refused(delegate(test("tool.key", "neq", "Refund")), r#""refund"?"#);
    assert_refused(delegate(test("time.hour", "lt", 17)), "time zone");
    assert_silent(delegate(test("arguments.amount", "lt", 100)));
}

#[test]
fn an_exception_is_refused_only_where_its_mistake_would_widen() {
    let on_refund = test("tool.key", "eq", "refund");
    let team = |operator| test("agent.labels.team", operator, "Payments");
    assert_warned(compile(&excepted(&on_refund, &team("eq"))), r#""payments"?"#);
    assert_warned(compile(&excepted(&on_refund, &group("not", &[team("neq")]))), r#""payments"?"#);
    assert_refused(compile(&excepted(&on_refund, &team("neq"))), r#""payments"?"#);
    assert_refused(compile(&excepted(&on_refund, &group("not", &[team("eq")]))), r#""payments"?"#);
    assert_refused(compile(&excepted(&on_refund, &test("arguments.p", "not_path_within", "/home/*"))), "wildcard");
    assert_refused(compile(&excepted(&on_refund, &test("time.hour", "lt", 17))), "time zone");
}

#[test]
fn an_exception_is_held_against_what_it_lifts_and_nothing_else() {
    let (on_refund, finance) = (test("tool.key", "eq", "refund"), test("agent.name", "eq", "finance"));
    assert_warned(compile(&excepted(&on_refund, &test("capability", "eq", "refund.create"))), "always hidden by");
    assert_warned(compile(&excepted(&on_refund, &test("tool.key", "eq", "tool_1"))), r#"can never meet "r""#);

    // The exception is true whenever the last rule is, and comes first, but does not lift it.
    let mut bundle = excepted(&on_refund, &finance);
    bundle["rules"][1]["priority"] = json!(10);
    bundle["rules"].as_array_mut().unwrap().push(with(block(&finance), "id", "other"));
    assert_silent(compile(&bundle));
}

#[test]
fn the_clock_needs_a_zone_and_utc_is_one() {
    let other_field = json!({"field": "arguments.hour", "operator": "gt", "value_field": "time.hour"});
    for when in [test("time.hour", "gte", 17), test("time.weekday", "eq", "sun"), on_tool(other_field)] {
        assert_refused(blocking(&when), "--time-zone");
        let settings = Settings { time_zone: Some(jiff::tz::TimeZone::UTC), ..Settings::default() };
        assert_silent(bundle::compile(from_json(&with(registry(), "rules", json!([block(&when)]))), settings, NOW));
    }
    assert_refused(blocking(&with(test("time.hour", "gte", 17), "as_written", true)), "--time-zone");

    let recipe = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/recipes/business-hours.yaml");
    for command in [&["lint"][..], &["test"], &["check", "--bundle"]] {
        support::run(support::remit(command).arg(recipe), "").failed(2, &["business-hours.yaml:", "--time-zone"]);
        support::run(support::remit(command).args([recipe, "--time-zone", "UTC"]), "").ok();
    }
}
