//! A small policy to try rules in.

use remit::{Call, Millis, Settings, Snapshot, internals::policy::Outcome, pb::Code};
use serde_json::{Value, json};

use crate::support::from_json;

/// True, false or unknown.
pub type Truth = Option<bool>;
pub const YES: Truth = Some(true);
pub const NO: Truth = Some(false);
pub const UNKNOWN: Truth = None;

/// Monday 1 January 2024, 23:30 UTC.
pub const NOW: Millis = Millis(1_704_151_800_000);

pub fn shop(rules: Value) -> Value {
    json!({
        "capabilities": [{"id": "refund.create", "risk_level": "medium", "dependencies": ["order.read"]}],
        "tools": [{"key": "refund", "required_capability": "refund.create", "risk": "high"}],
        "agents": [{
            "name": "finance", "workspace_id": "eu", "labels": {"team": "Money"}, "tools": ["refund"],
            "capabilities": [{"ref": "refund.create", "config": {"cap": 40}}],
        }],
        "rules": rules,
    })
}

pub fn compile(bundle: &Value) -> remit::Result<Outcome> {
    let settings = Settings { time_zone: Some(jiff::tz::TimeZone::UTC), ..Settings::default() };
    remit::internals::policy::compile(from_json(bundle), settings, NOW)
}

pub fn test(field: &str, operator: &str, value: Value) -> Value {
    json!({"field": field, "operator": operator, "value": value})
}

pub fn with(mut object: Value, key: &str, value: impl Into<Value>) -> Value {
    object[key] = value.into();
    object
}

pub fn group(operator: &str, children: &[Value]) -> Value {
    json!({"operator": operator, "children": children})
}

pub fn blocking(when: &Value) -> Value {
    shop(json!([{"id": "r", "when": when, "then": {"decision": "BLOCK"}}]))
}

pub fn refund(arguments: &str) -> Call<'_> {
    Call { agent: "finance", tool: "refund", arguments: remit::Json::Text(arguments), ..Call::default() }
}

/// What the condition of a lone BLOCK rule came to.
pub fn truth_in(snapshot: &Snapshot, call: &Call) -> Truth {
    let answer = remit::decide_with(snapshot, call, NOW, &mut Default::default()).answer;
    match answer.code {
        Code::PolicyBlocked => YES,
        Code::Allowed => NO,
        Code::PolicyUndecidable => UNKNOWN,
        _ => panic!("the call did not reach the rules: {answer:?}"),
    }
}

#[track_caller]
pub fn assert_truths(when: &Value, rows: &[(impl AsRef<str>, Truth)]) {
    let snapshot = compile(&blocking(when)).unwrap().snapshot;
    for (arguments, expected) in rows {
        assert_eq!(truth_in(&snapshot, &refund(arguments.as_ref())), *expected, "{when} on {}", arguments.as_ref());
    }
}

/// Tries an operator on `arguments.x` with each value in three lists, and its opposite if it has one.
#[track_caller]
pub fn assert_operator(operator: &str, value: Value, yes: Value, no: Value, unknown: Value) {
    let opposite = match operator {
        "eq" => "neq".into(),
        "gt" => "lte".into(),
        "gte" => "lt".into(),
        _ => format!("not_{operator}"),
    };
    for (operator, holds) in [(operator, true), (&opposite, false)] {
        let mut rows = vec![("{}".to_owned(), UNKNOWN), (r#"{"x": null}"#.to_owned(), UNKNOWN)];
        for (values, truth) in [(&yes, Some(holds)), (&no, Some(!holds)), (&unknown, UNKNOWN)] {
            rows.extend(values.as_array().unwrap().iter().map(|x| (json!({"x": x}).to_string(), truth)));
        }
        let when = test("arguments.x", operator, value.clone());
        assert_truths(&when, &rows);
        assert_truths(&with(when, "optional", true), &[("{}", NO), (r#"{"x": null}"#, NO), (r#"{"x": {}}"#, UNKNOWN)]);
    }
}
