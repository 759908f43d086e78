//! Delegating sheds neither a mark nor the lack of an authorization.

use serde_json::{Value, json};

use crate::{desk::Desk, fixtures::text, policy::in_session};

#[tokio::test]
async fn each_delegating_agents_marks_and_authorizations_apply() {
    let desk = Desk::open(&[]).await;
    let helper = json!({"name": "helper", "capabilities": ["refund.create"], "tools": ["email", "lookup"]});
    desk.admin.ok("CreateAgent", json!({"agent": helper})).await;
    let expires_at = (remit::now() + std::time::Duration::from_secs(3600)).to_string();
    let delegate = async |mut delegation: Value| {
        (delegation["capabilities"], delegation["expires_at"]) = (json!(["refund.create"]), json!(expires_at));
        text(&desk.admin.ok("CreateDelegation", json!({"delegation": delegation})).await["id"])
    };
    let parent = delegate(json!({"delegator_agent": "finance", "delegate": "lead"})).await;
    let id = delegate(json!({"parent_id": parent, "delegate": "helper"})).await;
    let code = async |tool: &str| desk.code(json!({"agent": "helper", "tool": tool, "delegation_id": id})).await;
    assert_eq!([code("email").await, code("lookup").await], ["ALLOWED"; 2]);

    let session = desk.admin.ok("CreateSession", json!({"session": {"agent_id": "finance"}})).await;
    desk.decide(in_session("browse", &text(&session["id"]))).await;
    desk.admin.ok("RevokeTool", json!({"agent": "finance", "tool": "lookup"})).await;
    assert_eq!([code("email").await, code("lookup").await], ["POLICY_BLOCKED", "DELEGATION_EXCEEDED"]);
    assert_eq!(desk.code(json!({"agent": "helper", "tool": "email"})).await, "ALLOWED", "by itself it is unmarked");
}

#[tokio::test]
async fn a_delegators_mark_lifts_nothing() {
    let desk = Desk::open(&[]).await;
    let helper = json!({"name": "helper", "capabilities": ["refund.create"], "tools": ["lookup"]});
    desk.admin.ok("CreateAgent", json!({"agent": helper})).await;
    let mark = desk.admin.ok("GetTool", json!({"id": "browse"})).await["marks"][0].clone();
    let is_lookup = json!({"field": "tool.key", "operator": "eq", "value": "lookup"});
    let is_unmarked = json!({"field": "session.marks", "operator": "not_contains", "value": mark});
    let rule = json!({"id": "browse-first", "then": {"decision": "BLOCK"}, "when": {"operator": "and", "children": [is_lookup, is_unmarked]}});
    desk.admin.ok("PutRule", json!({"rule": rule})).await;
    let expires_at = (remit::now() + std::time::Duration::from_secs(3600)).to_string();
    let delegation = json!({
        "delegator_agent": "finance", "delegate": "helper", "capabilities": ["refund.create"], "expires_at": expires_at,
    });
    let id = text(&desk.admin.ok("CreateDelegation", json!({"delegation": delegation})).await["id"]);

    assert_eq!(desk.code(json!({"agent": "finance", "tool": "browse"})).await, "ALLOWED");
    assert_eq!(desk.code(json!({"agent": "finance", "tool": "lookup"})).await, "ALLOWED");
    assert_eq!(desk.code(json!({"agent": "helper", "tool": "lookup", "delegation_id": id})).await, "POLICY_BLOCKED");
}
