//! An ALLOW rule lifts the restrictions that it names, and no others.

use remit::{
    Snapshot,
    internals::{
        engine::ApiKey,
        policy::{Transaction, entries},
    },
    pb::{self, Code},
};
use serde_json::{Value, json};

use crate::{
    policy::*,
    support::{assert_mentions, from_json},
};

fn rule(id: &str, decision: &str, priority: i32) -> Value {
    json!({"id": id, "priority": priority, "then": {"decision": decision}})
}

fn exception(priority: i32, lifts: &[&str]) -> Value {
    with(rule("except", "ALLOW", priority), "lifts", lifts)
}

fn answer(snapshot: &Snapshot) -> (Code, String) {
    let answer = remit::decide(snapshot, &refund("{}"), NOW).answer;
    (answer.code, answer.rule_id.into())
}

fn put(snapshot: &Snapshot, rule: Value) -> remit::Result<Snapshot> {
    let request = from_json(&json!({"rule": rule}));
    Ok(Transaction::run(snapshot, &ApiKey::system(), NOW, |it| entries::put::<pb::Rule>(it, request))?.1.snapshot)
}

#[test]
fn a_new_block_blocks_whatever_the_priorities() {
    for priority in [-9, 0, 9] {
        let snapshot =
            compile(&shop(json!([rule("usual", "BLOCK", 0), exception(priority, &["usual"])]))).unwrap().snapshot;
        assert_eq!(answer(&snapshot), (Code::Allowed, "except".into()));
        let frozen = put(&snapshot, rule("incident", "BLOCK", 0)).unwrap();
        assert_eq!(answer(&frozen), (Code::PolicyBlocked, "incident".into()));
        let asking = put(&snapshot, rule("ask", "REQUIRE_APPROVAL", -20)).unwrap();
        assert_eq!(answer(&asking), (Code::ApprovalRequired, "ask".into()));
    }
}

#[test]
fn an_exception_must_name_restrictions() {
    let restrictions = [rule("first", "BLOCK", 9), rule("cap", "BLOCK", 0), rule("ask", "REQUIRE_APPROVAL", 0)];
    for (wrong, parts) in [
        (exception(5, &[]), &["rules[3].lifts", r#"lifts: ["ask", "cap"]"#][..]),
        (exception(-5, &[]), &["must name the restrictions"]),
        (exception(5, &["capp"]), &["names no rule", "did you mean \"cap\""]),
        (exception(5, &["except"]), &["is an ALLOW rule"]),
        (with(rule("stop", "BLOCK", 0), "lifts", ["cap"]), &["only an ALLOW rule"]),
    ] {
        let rules = [&restrictions[..], &[wrong]].concat();
        assert_mentions(&compile(&shop(rules.into())).err().expect("a refusal").to_string(), parts);
    }
}

#[test]
fn a_restriction_that_goes_away_leaves_every_lifts() {
    let disabled = with(with(exception(0, &["cap"]), "id", "dormant"), "enabled", false);
    let snapshot = compile(&shop(json!([rule("cap", "BLOCK", 0), exception(0, &["cap"]), disabled]))).unwrap().snapshot;
    let delete = |it: &mut Transaction<'_>| entries::delete::<pb::Rule>(it, from_json(&json!({"id": "cap"})));
    let deleted = Transaction::run(&snapshot, &ApiKey::system(), NOW, delete).unwrap().1.snapshot;
    for id in ["except", "dormant"] {
        assert!(deleted.get::<pb::Rule>(id).unwrap().lifts.is_empty());
    }
    // So another of the same id is not lifted, and the emptied exception can still be edited.
    let again = put(&deleted, rule("cap", "BLOCK", 0)).unwrap();
    assert_eq!(answer(&put(&again, exception(1, &[])).unwrap()), (Code::PolicyBlocked, "cap".into()));
}
