//! A rule that an earlier release accepted stays in force, and stands in nobody's way.

use remit::{
    Call,
    internals::policy::{bundle, lint},
    pb,
};
use serde_json::{Value, json};

use crate::{fixtures::*, support::from_json};

fn faulty() -> Value {
    let when = group("or", &[test("agent.name", "eq", "Finance"), test("time.hour", "gte", 0)]);
    with(block(&when), "enabled", true)
}

#[test]
fn it_still_decides_and_lint_names_it() {
    let mut snapshot = loaded(&[faulty(), json!({"id": "idle", "then": {"decision": "ALLOW"}})]);
    let call = Call { agent: "finance", tool: "refund", ..Call::default() };
    assert_eq!(remit::decide_with(&snapshot, &call, NOW, &mut Default::default()).answer.rule_id, "r");

    let tool = json!({"key": "old", "required_capability": "shell.run", "input_schema": {"type": "text"}});
    snapshot.put(&from_json::<pb::Tool>(&tool).into(), &mut Default::default());
    let findings = text_of(&lint::stored(&snapshot));
    for words in ["r.when.children[0].value", "r.when.children[1].field", "idle.lifts", "old.input_schema"] {
        assert!(findings.contains(words), "no {words} in: {findings}");
    }
    assert_eq!(findings.lines().count(), 4, "{findings}");
}

#[test]
fn only_a_change_that_keeps_it_in_force_is_refused() {
    let base = loaded(&[faulty()]);
    let save = |rule: Value| write(&base, |transaction| drop(transaction.save(from_json::<pb::Rule>(&rule))));
    assert_warned(save(faulty()), "stays in force");
    assert_warned(save(with(faulty(), "shadow", true)), "would now be refused");
    assert_silent(save(with(faulty(), "enabled", false)));
    assert_silent(save(with(block(&test("tool.key", "eq", "refund")), "id", "other")));
    assert_silent(write(&base, |transaction| transaction.delete(&from_json::<pb::Rule>(&faulty()))));
    assert_refused(save(with(faulty(), "priority", 5)), r#""finance"?"#);
    assert_refused(save(with(faulty(), "id", "copy")), r#""finance"?"#);
}

#[test]
fn a_bundle_may_list_it_again() {
    let again = with(with(registry(), "rules", json!([faulty()])), "name", "policy");
    let request = pb::ApplyRequest { bundle: Some(from_json(&again)), ..Default::default() };
    let applied = write(&loaded(&[faulty()]), |transaction| drop(bundle::apply(transaction, request).unwrap()));
    assert_warned(applied, "rules[0].when.children[0].value");
    assert_refused(compile(&again), "rules[0].when.children[0].value");
}
