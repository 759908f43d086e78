//! Every road to a high-risk capability needs `capability:grant_high_risk`.

use serde_json::{Value, json};
use tonic::Code;

use crate::{
    fixtures::{FAR_OFF, scopes_but},
    support::{Api, Server, assert_refused},
};

const SCOPE: &str = "capability:grant_high_risk";

/// Returns the ids of a plain session, and of one that holds `db.drop`.
async fn reset(admin: &Api) -> (String, String) {
    admin.ok("Apply", json!({"prune_all": true, "force": true, "bundle": bundle()})).await;
    let risky = admin.open_session(json!({"agent_id": "dba", "capabilities": ["db.drop"]})).await;
    (admin.open_session(json!({"capabilities": ["notes.read"]})).await, risky)
}

fn bundle() -> Value {
    json!({
        "capabilities": [
            {"id": "db.drop", "risk_level": "high"}, {"id": "db.spare", "risk_level": "high"},
            {"id": "db.admin", "dependencies": ["db.drop"]}, {"id": "db.owner", "dependencies": ["db.admin"]},
            {"id": "order.read"}, {"id": "order.audit", "dependencies": ["order.read"]}, {"id": "notes.read"},
        ],
        "tools": [{"key": "drop", "required_capability": "db.drop"}],
        "agents": [
            {"name": "finance", "capabilities": ["order.audit"], "tools": ["drop"]},
            {"name": "dba", "capabilities": [{"ref": "db.drop", "config": {"only": "staging"}}]},
        ],
    })
}

fn roads(plain_session: &str, risky_session: &str) -> Vec<(&'static str, Value)> {
    let mut roads = Vec::new();
    for risky in ["web_fetch", "db.drop", "db.owner"] {
        roads.extend([
            ("CreateAgent", json!({"agent": {"name": "new", "capabilities": [risky]}})),
            ("UpdateAgent", json!({"id": "finance", "agent": {"capabilities": [risky]}})),
            ("GrantCapability", json!({"agent": "finance", "capability": risky})),
            ("CreateSession", json!({"session": {"agent_id": "finance", "capabilities": [risky]}})),
            ("UpdateSession", json!({"id": plain_session, "session": {"capabilities": [risky]}})),
            ("Apply", json!({"bundle": {"agents": [{"name": "new", "capabilities": [risky]}]}})),
            ("Apply", json!({"bundle": {"agents": [{"name": "finance", "capabilities": [risky]}]}})),
        ]);
        // Held directly, through a dependency, and only by a session.
        for held in ["order.audit", "order.read", "notes.read"] {
            let edit = json!({"id": held, "dependencies": [risky]});
            roads.extend([
                ("UpdateCapability", json!({"capability": edit})),
                ("Apply", json!({"bundle": {"capabilities": [edit]}})),
            ]);
        }
    }
    let holder = |id| json!([{"name": "finance", "capabilities": [id]}]);
    roads.extend([
        ("UpdateCapability", json!({"capability": {"id": "db.drop", "risk_level": "medium"}})),
        ("DeleteCapability", json!({"id": "db.spare"})),
        ("Apply", json!({"bundle": {"capabilities": [{"id": "db.drop"}], "agents": holder("db.drop")}})),
        ("Apply", json!({"bundle": {"capabilities": [{"id": "a.new", "risk_level": "high"}], "agents": holder("a.new")}})),
        ("Apply", json!({"bundle": {"capabilities": [{"id": "a.new", "dependencies": ["db.drop"]}], "agents": holder("a.new")}})),
        ("GrantCapability", json!({"agent": "dba", "capability": {"ref": "db.drop", "config": {"only": "live"}}})),
        ("UpdateAgent", json!({"id": "dba", "agent": {"capabilities": ["db.drop"]}})),
        ("UpdateSession", json!({"id": risky_session, "session": {"expires_at": FAR_OFF}})),
        ("UpdateTool", json!({"id": "drop", "tool": {"required_capability": "order.read"}})),
        ("CreateApiKey", json!({"api_key": {"name": "stronger", "scopes": [SCOPE]}})),
    ]);
    roads
}

#[tokio::test]
async fn each_road_is_closed_without_the_scope_and_open_with_it() {
    let server = Server::start();
    let admin = server.admin();
    let cautious = admin.with_scopes(&scopes_but(SCOPE)).await;
    for index in 0..roads("", "").len() {
        let (plain, risky) = reset(&admin).await;
        let (method, request) = roads(&plain, &risky).swap_remove(index);
        let result = cautious.call(method, request.clone()).await;
        assert!(result.is_err(), "{method} {request} worked without the scope");
        assert_refused(result, Code::PermissionDenied, &[SCOPE]);
        assert_eq!(admin.code("finance", "drop", json!({})).await, "CAPABILITY_NOT_GRANTED");
        admin.ok(method, request).await;
        admin.ok("Apply", json!({"prune_all": true, "force": true, "bundle": {}})).await;
    }
}

#[tokio::test]
async fn neither_a_delegation_nor_a_built_ins_entry_is_a_road() {
    let server = Server::start();
    let admin = server.admin();
    reset(&admin).await;
    let cautious = admin.with_scopes(&scopes_but(SCOPE)).await;
    let id = cautious.delegate(json!({"delegator_agent": "dba", "capabilities": ["db.drop"]})).await;
    assert_eq!(admin.refund(json!({"tool": "drop", "delegation_id": id})).await, "CAPABILITY_NOT_GRANTED");
    let lowered = json!({"id": "web_fetch", "risk_level": "medium"});
    admin.call("UpdateCapability", json!({"capability": lowered})).await.unwrap_err();
    admin.call("DeleteCapability", json!({"id": "web_fetch"})).await.unwrap_err();
    assert_eq!(admin.ok("GetCapability", json!({"id": "web_fetch"})).await["risk_level"], "high");
}
