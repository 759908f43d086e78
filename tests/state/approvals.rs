//! Which call an approval is for, and how long it lasts.

use remit::{Settings, pb::Code};
use serde_json::json;

use crate::{
    desk::Desk,
    fixtures::with,
    memory::{HOUR, Memory},
    policy::{call, policy, wire},
    support::{assert_has, assert_mentions, eventually},
};

#[tokio::test]
async fn an_approval_lets_that_call_through_once() {
    let desk = Desk::open(&[]).await;
    let id = desk.pending(wire(20)).await;
    assert_eq!(desk.approved(wire(20)).await, id);
    assert_ne!(desk.pending(wire(200)).await, id);
    assert_has(&desk.decide(wire(20)).await, json!({"code": "ALLOWED", "approval_id": id}));
    assert_ne!(desk.pending(wire(20)).await, id);
}

#[tokio::test]
async fn the_form_of_the_arguments_does_not_matter() {
    let desk = Desk::open(&[]).await;
    desk.approved(call("wire", json!({"qty": 3, "a": 1}))).await;
    assert_eq!(
        desk.code(json!({"agent": "finance", "tool": "wire", "arguments": {"a": 1, "qty": 3}})).await,
        "ALLOWED"
    );
}

#[test]
fn arguments_that_differ_at_all_are_other_calls() {
    let mut memory = Memory::new(&[]);
    let values =
        ["1", "-1", "\"1\"", "[1]", "[1, 2]", "[2, 1]", "null", "0.1", "0.10000000000000000001", "1e400", "1e401"];
    let mut ids = std::collections::BTreeSet::new();
    for value in values.into_iter().chain(["9007199254740992", "9007199254740993", "0", "1e-400", r#"1, "X": 1"#]) {
        assert!(ids.insert(memory.decide(0, "wire", &format!(r#"{{"x": {value}}}"#)).trail.approval_id), "{value}");
    }
}

#[tokio::test]
async fn it_is_bound_to_agent_session_delegation_and_destination() {
    let desk = Desk::open(&[]).await;
    let id = desk.approved(wire(20)).await;
    for change in [
        json!({"agent": "lead"}),
        json!({"session_id": desk.admin.open_session(json!({})).await}),
        json!({"delegation_id": desk.admin.delegate(json!({})).await}),
        json!({"destination": "bank.test"}),
    ] {
        assert_ne!(desk.pending(with(wire(20), change)).await, id);
    }
    desk.admin.edit_agent("finance", json!({"status": "SUSPENDED"})).await;
    assert_eq!(desk.code(wire(20)).await, "AGENT_SUSPENDED");
    desk.admin.edit_agent("finance", json!({"status": "ACTIVE"})).await;
    assert_eq!(desk.code(wire(20)).await, "ALLOWED");
}

#[tokio::test]
async fn a_change_to_the_tool_or_to_the_rules_that_ask_voids_it() {
    let desk = Desk::open(&[]).await;
    for (method, request) in [
        ("UpdateTool", json!({"id": "wire", "tool": {"endpoint": "https://other.test"}})),
        ("UpdateRule", json!({"id": "ask", "rule": {"priority": 1}})),
        ("PutRule", json!({"rule": {"id": "ask-too", "then": {"decision": "REQUIRE_APPROVAL"}}})),
    ] {
        let id = desk.approved(wire(20)).await;
        desk.admin.ok(method, request).await;
        assert_ne!(desk.pending(wire(20)).await, id, "{method}");
    }
}

#[tokio::test]
async fn a_denial_outlasts_a_change_to_the_tool_or_to_the_rules() {
    let desk = Desk::open(&[]).await;
    desk.admin.ok("Deny", json!({"id": desk.pending(wire(20)).await})).await;
    desk.admin.ok("UpdateTool", json!({"id": "wire", "tool": {"name": "Wires"}})).await;
    desk.admin.ok("UpdateRule", json!({"id": "ask", "rule": {"priority": 1}})).await;
    assert_eq!([desk.code(wire(20)).await, desk.code(wire(21)).await], ["APPROVAL_DENIED", "APPROVAL_REQUIRED"]);
}

#[tokio::test]
async fn pending_approvals_are_capped_for_each_agent() {
    let desk = Desk::with_flags(&["--max-pending-approvals", "2"]).await;
    let first = desk.pending(wire(1)).await;
    desk.pending(wire(2)).await;
    let refused = desk.decide(wire(3)).await;
    assert_has(&refused, json!({"code": "LIMIT_EXCEEDED", "approval_id": null}));
    assert_mentions(&refused.to_string(), &["max_pending_approvals"]);
    desk.pending(with(wire(3), json!({"agent": "lead"}))).await;
    assert_eq!(desk.approved(wire(1)).await, first);
    desk.pending(wire(3)).await;
}

#[test]
fn so_is_their_size_and_they_are_forgotten_when_they_expire() {
    let mut memory = Memory::of(&policy(&[]), Settings { max_argument_bytes: 1000, ..Settings::default() });
    let large = |number: usize| json!({"number": number, "text": "x".repeat(900)}).to_string();
    assert!((0..4).all(|number| memory.code(0, "wire", &large(number)) == Code::ApprovalRequired));
    assert_eq!(memory.code(HOUR - 1, "wire", &large(4)), Code::LimitExceeded);
    memory.decide(HOUR, "lookup", "{}");
    assert_eq!(memory.stored_bytes(), 0);
}

#[tokio::test]
async fn answers_expire() {
    let desk = Desk::with_flags(&["--approval-lifetime", "3s"]).await;
    let approved = desk.approved(wire(1)).await;
    let denied = desk.pending(wire(2)).await;
    desk.admin.ok("Deny", json!({"id": denied})).await;
    eventually("both expire", async || desk.admin.all("ListApprovals", json!({})).await == json!([])).await;
    assert_eq!(desk.gateway.ok("AwaitApproval", json!({"approval_id": approved})).await["status"], "EXPIRED");
    assert_ne!(desk.pending(wire(1)).await, approved);
    assert_ne!(desk.pending(wire(2)).await, denied);
}
