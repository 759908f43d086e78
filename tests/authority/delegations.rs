//! Delegations narrow, and never add.

use serde_json::{Value, json};
use tonic::Code;

use crate::{
    fixtures::{bundle, delegation, shop, with},
    support::{Api, assert_mentions, assert_refused, column, eventually},
};

async fn under(api: &Api, id: &str) -> String {
    api.refund(json!({"delegation_id": id})).await
}

/// From a person to `lead`, then `intern`, then `finance`.
async fn chain(api: &Api, root: Value) -> [String; 3] {
    let root = api.delegate(with(root, json!({"delegate": "lead"}))).await;
    let middle = api.delegate(json!({"parent_id": root, "delegate": "intern"})).await;
    let leaf = api.delegate(json!({"parent_id": middle})).await;
    [root, middle, leaf]
}

#[tokio::test]
async fn a_parents_cap_binds_a_child_that_states_none() {
    let (_server, admin) = shop().await;
    let cap = json!({"field": "arguments.amount", "operator": "lte", "value": 40});
    let [.., leaf] = chain(&admin, json!({"constraints": cap})).await;
    for (arguments, code) in [
        (json!({"amount": 40}), "ALLOWED"),
        (json!({"amount": 90}), "DELEGATION_EXCEEDED"),
        (json!({"amount": "10"}), "DELEGATION_EXCEEDED"),
        (json!({}), "DELEGATION_EXCEEDED"),
    ] {
        let call = json!({"delegation_id": leaf, "arguments_json": arguments.to_string()});
        assert_eq!(admin.refund(call).await, code, "{arguments}");
    }
}

#[tokio::test]
async fn only_what_is_listed_and_already_held_is_passed_on() {
    let (_server, admin) = shop().await;
    assert_eq!(
        under(&admin, &admin.delegate(json!({"capabilities": ["order.read"]})).await).await,
        "DELEGATION_EXCEEDED"
    );
    assert_eq!(under(&admin, &admin.delegate(json!({"tools": ["lookup"]})).await).await, "DELEGATION_EXCEEDED");
    let wide = admin.ok("CreateDelegation", delegation(json!({"capabilities": ["web_fetch", "order.read"]}))).await;
    assert_mentions(&wide["warnings"].to_string(), &["web_fetch", "gives nothing"]);
    for (tool, code) in [("fetch", "CAPABILITY_NOT_GRANTED"), ("lookup", "TOOL_NOT_AUTHORIZED")] {
        assert_eq!(admin.refund(json!({"tool": tool, "delegation_id": wide["id"]})).await, code);
    }

    let narrow = admin.delegate(json!({"tools": ["refund"]})).await;
    assert_eq!(under(&admin, &narrow).await, "ALLOWED");
    admin.ok("DeleteTool", json!({"id": "refund"})).await;
    admin.ok("Apply", json!({"bundle": bundle(), "force": true})).await;
    assert_eq!(under(&admin, &narrow).await, "DELEGATION_EXCEEDED", "a tool made again inherits nothing");
}

#[tokio::test]
async fn a_chain_follows_what_its_agents_hold_now() {
    let (_server, admin) = shop().await;
    let [.., leaf] = chain(&admin, json!({})).await;
    assert_eq!(admin.refund(json!({"agent": "lead", "delegation_id": leaf})).await, "DELEGATION_INVALID");
    for agent in ["lead", "intern"] {
        for (change, code) in [
            (json!({"capabilities": ["order.read"]}), "DELEGATION_EXCEEDED"),
            (json!({"capabilities": ["refund.create"]}), "ALLOWED"),
            (json!({"status": "SUSPENDED"}), "DELEGATION_INVALID"),
            (json!({"status": "ACTIVE"}), "ALLOWED"),
        ] {
            admin.edit_agent(agent, change.clone()).await;
            assert_eq!(under(&admin, &leaf).await, code, "{agent} {change}");
        }
    }
    admin.ok("DeleteAgent", json!({"id": "lead"})).await;
    admin.ok("Apply", json!({"bundle": bundle(), "force": true})).await;
    assert_eq!(under(&admin, &leaf).await, "DELEGATION_INVALID");
}

#[tokio::test]
async fn revoking_or_outliving_any_link_ends_the_chain() {
    let (_server, admin) = shop().await;
    for link in 0..3 {
        let links = chain(&admin, json!({})).await;
        assert_eq!(under(&admin, &links[2]).await, "ALLOWED");
        admin.ok("DeleteDelegation", json!({"id": links[link]})).await;
        assert_eq!(under(&admin, &links[2]).await, "DELEGATION_INVALID");
    }
    let [root, _, leaf] = chain(&admin, json!({})).await;
    admin.end_soon("Delegation", &root).await;
    eventually("the root expires", async || under(&admin, &leaf).await == "DELEGATION_INVALID").await;
}

#[tokio::test]
async fn a_bound_session_acts_under_its_delegation_and_no_other() {
    let (_server, admin) = shop().await;
    admin.edit_agent("finance", json!({"require_delegation": true})).await;
    let (bound, other) = (admin.delegate(json!({})).await, admin.delegate(json!({})).await);
    let (session, unbound) =
        (admin.open_session(json!({"delegation_id": bound})).await, admin.open_session(json!({})).await);
    for (session, delegation, code) in [
        ("", "", "DELEGATION_INVALID"),
        ("", other.as_str(), "ALLOWED"),
        (unbound.as_str(), "", "DELEGATION_INVALID"),
        (&session, "", "ALLOWED"),
        (&session, &bound, "ALLOWED"),
        (&session, &other, "DELEGATION_INVALID"),
    ] {
        assert_eq!(admin.refund(json!({"session_id": session, "delegation_id": delegation})).await, code);
    }
    admin.edit_agent("finance", json!({"require_delegation": false})).await;
    admin.ok("DeleteDelegation", json!({"id": bound})).await;
    assert_ne!(admin.refund(json!({"session_id": session})).await, "ALLOWED", "revoking must not free the session");
}

#[tokio::test]
async fn rules_and_the_handshake_see_the_narrowed_authority() {
    let (_server, admin) = shop().await;
    let (by_person, by_agent) =
        (admin.delegate(json!({})).await, admin.delegate(json!({"delegator_agent": "lead"})).await);
    for (field, operator, value, blocks) in [
        ("authority.delegated", "eq", json!(true), [false, true, true]),
        ("authority.delegator", "eq", json!("the owner"), [false, true, false]),
        ("authority.delegator", "eq", json!("lead"), [false, false, true]),
        ("authority.capabilities", "contains", json!("order.read"), [true, false, false]),
        ("agent.capabilities", "contains", json!("order.read"), [true, true, true]),
    ] {
        let when = json!({"field": field, "operator": operator, "value": value});
        admin.ok("PutRule", json!({"rule": {"id": "probe", "when": when, "then": {"decision": "BLOCK"}}})).await;
        for (id, blocks) in ["", &by_person, &by_agent].into_iter().zip(blocks) {
            assert_eq!(under(&admin, id).await, if blocks { "POLICY_BLOCKED" } else { "ALLOWED" }, "{when} {id}");
        }
    }
    let id = admin.delegate(json!({"delegate": "lead"})).await;
    let view = admin.ok("Handshake", json!({"agent": "lead", "delegation_id": id, "declared_tools": ["lookup"]})).await;
    assert_eq!(column(&view["authorized_tools"], "key"), ["refund"]);
    assert_eq!(column(&view["unauthorized_tools"], "code"), ["DELEGATION_EXCEEDED"]);
}

#[tokio::test]
async fn an_unsound_delegation_is_refused_with_its_place() {
    let (_server, admin) = shop().await;
    let parent = admin.delegate(json!({"delegate": "lead"})).await;
    for (changes, code, place) in [
        (json!({"expires_at": null}), Code::InvalidArgument, "expires_at"),
        (json!({"capabilities": []}), Code::InvalidArgument, "capabilities"),
        (json!({"tools": ["refnud"]}), Code::InvalidArgument, "tools[0]"),
        (json!({"delegator_person": "lead"}), Code::InvalidArgument, "delegator_person"),
        (json!({"constraints": {"field": "amount", "operator": "exists"}}), Code::InvalidArgument, "constraints"),
        (json!({"parent_id": "dlg_none"}), Code::NotFound, "parent_id"),
        (json!({"parent_id": parent, "delegator_agent": "intern"}), Code::FailedPrecondition, "parent_id"),
    ] {
        assert_refused(admin.call("CreateDelegation", delegation(changes)).await, code, &[place]);
    }
}
