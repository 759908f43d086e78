//! Scopes are checked on what a write changes, whichever method makes the change.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Server, assert_refused, shop};

const MANAGE: &str = "agent:manage";
const GRANT: &str = "agent:manage_capabilities";
const HIGH_RISK: &str = "capability:grant_high_risk";
const TOOLS: &str = "tool:manage";
const AUTHORIZE: &str = "tool:authorize";
const POLICY: &str = "policy:manage";
const ALL: [&str; 10] =
    [MANAGE, GRANT, HIGH_RISK, TOOLS, AUTHORIZE, POLICY, "decide", "admin:read", "audit:read", "key:manage"];

async fn start() -> Server {
    let server = Server::with_bundle(shop::bundle()).await;
    let risky = json!([{"id": "db.drop", "risk_level": "high"}, {"id": "db.admin", "dependencies": ["db.drop"]}]);
    server.admin().apply(json!({"capabilities": risky})).await;
    server
}

/// The call fails, and changes nothing, without any one of `needed`; and it works with those alone.
async fn assert_needs(server: &Server, method: &str, request: Value, needed: &[&str]) {
    let admin = server.admin();
    let before = admin.ok("Export", json!({})).await;
    for lacking in needed {
        let others = admin.with_scopes(&Vec::from_iter(ALL.into_iter().filter(|it| it != lacking))).await;
        let result = others.call(method, request.clone()).await;
        assert!(result.is_err(), "{method} {request} worked without {lacking}");
        assert_refused(result, Code::PermissionDenied, &[lacking]);
    }
    assert_eq!(admin.ok("Export", json!({})).await, before);
    admin.with_scopes(needed).await.ok(method, request).await;
}

#[tokio::test]
async fn an_edit_needs_the_same_scopes_by_update_and_by_apply() {
    let finance = |more: &str| json!(["order.read", "refund.create", more]);
    let edits: [(_, _, _, _, &[&str]); 15] = [
        ("Agent", "finance", "status", json!("SUSPENDED"), &[MANAGE]),
        ("Agent", "finance", "labels", json!({"tier": "gold"}), &[GRANT]),
        ("Agent", "finance", "capabilities", finance("skills"), &[GRANT]),
        ("Agent", "finance", "capabilities", finance("web_fetch"), &[GRANT, HIGH_RISK]),
        ("Agent", "finance", "capabilities", finance("db.admin"), &[GRANT, HIGH_RISK]),
        ("Agent", "finance", "tools", json!(["lookup", "refund"]), &[AUTHORIZE]),
        ("Tool", "refund", "status", json!("DISABLED"), &[TOOLS]),
        ("Tool", "lookup", "endpoint", json!("https://b.test"), &[TOOLS]),
        ("Tool", "refund", "endpoint", json!("https://b.test"), &[AUTHORIZE]),
        ("Tool", "refund", "required_capability", json!("order.read"), &[AUTHORIZE]),
        ("Tool", "refund", "destinations", json!(["b.test"]), &[AUTHORIZE]),
        ("Capability", "db.drop", "risk_level", json!("medium"), &[TOOLS, HIGH_RISK]),
        ("Capability", "order.read", "dependencies", json!(["skills"]), &[TOOLS, GRANT]),
        ("Capability", "order.read", "dependencies", json!(["db.admin"]), &[TOOLS, GRANT, HIGH_RISK]),
        ("Rule", "cap", "enabled", json!(false), &[POLICY]),
    ];
    for (kind, id, field, value, needed) in edits {
        let update = json!({"id": id, kind.to_lowercase(): {field: value}});
        assert_needs(&start().await, &format!("Update{kind}"), update, needed).await;

        let server = start().await;
        let mut bundle = server.admin().ok("Export", json!({})).await;
        let entries = bundle.as_object_mut().unwrap().values_mut().flat_map(|list| list.as_array_mut().unwrap());
        let named = |entry: &&mut Value| ["id", "key", "name"].iter().any(|key| entry[key] == id);
        entries.filter(named).for_each(|entry| entry[field] = value.clone());
        assert_needs(&server, "Apply", json!({"bundle": bundle}), needed).await;
    }
}

#[tokio::test]
async fn each_other_method_needs_its_scope() {
    let server = start().await;
    let pair = json!({"agent": "finance", "tool": "lookup"});
    let calls: [(_, _, &[&str]); 17] = [
        ("Decide", shop::refund(1), &["decide"]),
        ("Handshake", json!({"agent": "finance"}), &["decide"]),
        ("GetAgent", json!({"id": "finance"}), &["admin:read"]),
        ("ListRules", json!({}), &["admin:read"]),
        ("Export", json!({}), &["admin:read"]),
        ("ListAuditEvents", json!({}), &["audit:read"]),
        ("ListDecisions", json!({}), &["audit:read"]),
        ("AuthorizeTool", pair.clone(), &[AUTHORIZE]),
        ("RevokeTool", pair, &[AUTHORIZE]),
        ("GrantCapability", json!({"agent": "finance", "capability": "virtual_bash"}), &[GRANT, HIGH_RISK]),
        ("RevokeCapability", json!({"agent": "finance", "capability": "virtual_bash"}), &[GRANT]),
        ("CreateAgent", json!({"agent": {"name": "a", "capabilities": ["db.admin"]}}), &[MANAGE, HIGH_RISK]),
        ("CreateAgent", json!({"agent": {"name": "b", "tools": ["refund"]}}), &[MANAGE, AUTHORIZE]),
        ("CreateTool", json!({"tool": {"key": "t", "required_capability": "new.thing"}}), &[TOOLS]),
        ("DeleteAgent", json!({"id": "b"}), &[MANAGE]),
        ("CreateApiKey", json!({"api_key": {"name": "k", "scopes": ["key:manage"]}}), &["key:manage"]),
        // Pruning deletes a high-risk entry, which could then come back as low risk.
        ("Apply", json!({"bundle": {}, "prune_all": true}), &[MANAGE, TOOLS, POLICY, HIGH_RISK]),
    ];
    for (method, request, needed) in calls {
        assert_needs(&server, method, request, needed).await;
    }
}
