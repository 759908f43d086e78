//! A registry to write rules against, with no server.

use remit::{
    Millis, Problem, Settings, Snapshot,
    internals::{
        engine::ApiKey,
        model::Report,
        policy::{Outcome, Transaction, bundle},
    },
    pb,
};
use serde_json::{Value, json};

use crate::support::from_json;

pub const NOW: Millis = Millis(1_894_017_600_000);

fn takes(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().unwrap().keys().cloned().collect();
    json!({"type": "object", "required": required, "properties": properties})
}

pub fn registry() -> Value {
    let text = json!({"type": "string"});
    json!({
        "capabilities": [{"id": "refund.create"}, {"id": "shell.run"}],
        "mcp_servers": [{"name": "files"}],
        "tools": [
            {"key": "tool_1", "required_capability": "shell.run"},
            {"key": "refund", "required_capability": "refund.create", "marks": ["untrusted"]},
            {"key": "http", "required_capability": "shell.run", "input_schema": takes(json!({"method": {"enum": ["GET", "DELETE"]}}))},
            {"key": "mcp_files__write_file", "input_schema": takes(json!({"path": text, "content": text}))},
            {"key": "mcp_files__read_many", "input_schema": takes(json!({"paths": {"type": "array", "items": text}}))},
            {"key": "mcp_files__move_file", "input_schema": takes(json!({"source": text, "destination": text}))},
            {"key": "mcp_files__list_roots", "input_schema": takes(json!({}))},
        ],
        "agents": [
            {"name": "finance", "workspace_id": "europe", "environment_id": "staging", "tools": ["refund"],
             "labels": {"environment": "sandbox", "team": "payments"}, "capabilities": ["refund.create"]},
            {"name": "helper", "environment_id": "development", "capabilities": ["refund.create"]},
        ],
    })
}

pub fn test(field: &str, operator: &str, value: impl Into<Value>) -> Value {
    json!({"field": field, "operator": operator, "value": value.into()})
}

pub fn with(mut object: Value, key: &str, value: impl Into<Value>) -> Value {
    object[key] = value.into();
    object
}

pub fn group(operator: &str, children: &[Value]) -> Value {
    json!({"operator": operator, "children": children})
}

/// `when`, for the tool that has no schema.
pub fn on_tool(when: Value) -> Value {
    group("and", &[test("tool.key", "eq", "tool_1"), when])
}

pub fn block(when: &Value) -> Value {
    json!({"id": "r", "when": when, "then": {"decision": "BLOCK"}})
}

pub fn compile(bundle: &Value) -> remit::Result<Outcome> {
    bundle::compile(from_json(bundle), Settings::default(), NOW)
}

pub fn blocking(when: &Value) -> remit::Result<Outcome> {
    compile(&with(registry(), "rules", json!([block(when)])))
}

pub fn write(base: &Snapshot, operation: impl FnOnce(&mut Transaction<'_>)) -> remit::Result<Outcome> {
    let written = Transaction::run(base, &ApiKey::system(), NOW, |transaction| {
        operation(transaction);
        Ok(())
    });
    written.map(|((), outcome)| outcome)
}

/// The registry with these rules, loaded as a store is: with no check of a write's.
pub fn loaded(rules: &[Value]) -> Snapshot {
    let (mut snapshot, mut report) = (compile(&registry()).unwrap().snapshot, Report::default());
    for rule in rules {
        snapshot.put(&from_json::<pb::Rule>(rule).into(), &mut report);
    }
    report.result().unwrap();
    snapshot
}

pub fn text_of(problems: &[Problem]) -> String {
    problems.iter().map(|problem| format!("{problem}\n")).collect()
}

#[track_caller]
pub fn assert_refused(outcome: remit::Result<Outcome>, words: &str) {
    match outcome {
        Ok(outcome) => panic!("accepted, and not refused with {words}: {}", text_of(&outcome.warnings)),
        Err(error) => assert!(error.to_string().contains(words), "no {words} in: {error}"),
    }
}

#[track_caller]
pub fn assert_warned(outcome: remit::Result<Outcome>, words: &str) {
    let warnings = text_of(&outcome.unwrap().warnings);
    assert!(warnings.contains(words), "no {words} in: {warnings}");
}

#[track_caller]
pub fn assert_silent(outcome: remit::Result<Outcome>) {
    assert_eq!(text_of(&outcome.unwrap().warnings), "");
}
