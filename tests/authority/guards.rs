//! Every RPC and route, against every scope and against no key. A method with no row here fails the test.

use std::collections::BTreeSet;

use remit::internals::{
    listeners::ROUTES,
    model::Scope::{self, *},
    transport::json_call,
};
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    fixtures::{FAR_OFF, delegation, refund_request, scopes_but, shop, text},
    http::{Http, Replies},
    support::{Api, Server},
};

/// A method, a request that succeeds after the rows before it, and each set of scopes that is enough.
type Row = (String, Value, Vec<Vec<Scope>>);

async fn pending_approval(admin: &Api) -> String {
    let when = json!({"field": "agent.name", "operator": "eq", "value": "intern"});
    admin.apply(json!({"rules": [{"id": "ask", "when": when, "then": {"decision": "REQUIRE_APPROVAL"}}]})).await;
    text(&admin.ok("Decide", refund_request(json!({"agent": "intern"}))).await["approval_id"])
}

async fn rows(admin: &Api) -> Vec<Row> {
    let key = |name| json!({"name": name, "scopes": ["key:manage"]});
    let rule = |id| json!({"id": id, "then": {"decision": "BLOCK"}, "shadow": true});
    let sooner = json!({"expires_at": "2998-01-01T00:00:00Z"});
    let renamed = json!({"name": "Renamed"});
    let disabled = json!({"status": "DISABLED"});
    let limit = |id| json!({"id": id, "window": "1h", "max": 1000});
    let approval = pending_approval(admin).await;
    let either = |name: &str, request: Value, other| (name.to_owned(), request, vec![vec![AuditRead], vec![other]]);
    let mut rows = vec![
        either("ListApprovals", json!({}), ApprovalDecide),
        either("WatchApprovals", json!({}), ApprovalDecide),
        either("GetApproval", json!({"id": approval}), ApprovalDecide),
        either("ListMarks", json!({"agent": "finance"}), SessionManage),
    ];
    let mut add = |name: &str, request: Value, all: &[Scope]| rows.push((name.to_owned(), request, vec![all.to_vec()]));

    let finance = json!({"agent": "finance"});
    let pair = json!({"agent": "finance", "tool": "lookup"});
    let grant = json!({"agent": "finance", "capability": "skills"});
    let from_the_start = json!({"since": "2001-01-01T00:00:00Z"});
    add("Decide", refund_request(json!({})), &[Decide]);
    add("DecideStream", refund_request(json!({})), &[Decide]);
    add("Handshake", finance.clone(), &[Decide]);
    add("Watch", finance.clone(), &[Decide]);
    add("Challenge", finance, &[Decide]);
    add("GrantCapability", grant.clone(), &[AgentManageCapabilities]);
    add("RevokeCapability", grant, &[AgentManageCapabilities]);
    add("AuthorizeTool", pair.clone(), &[ToolAuthorize]);
    add("RevokeTool", pair, &[ToolAuthorize]);
    add("PutRule", json!({"id": "put", "rule": rule("put")}), &[PolicyManage]);
    add("RotateSigningKey", json!({}), &[KeyManage]);
    add("Apply", json!({"bundle": {"rules": [rule("applied")]}}), &[PolicyManage]);
    add("ReviewBundle", json!({"bundle": {}}), &[AdminRead]);
    add("ListOwners", json!({}), &[AdminRead]);
    add("Export", json!({}), &[AdminRead]);
    add("ListAuditEvents", json!({}), &[AuditRead]);
    add("ListDecisions", json!({}), &[AuditRead]);
    add("TailAuditEvents", from_the_start.clone(), &[AuditRead]);
    add("TailDecisions", from_the_start, &[AuditRead]);
    add("VerifyAudit", json!({}), &[AuditRead]);
    add("Backup", json!({}), &Vec::from_iter(Scope::all().filter(|scope| *scope != MetricsRead)));
    add("PutLimit", json!({"id": "put", "limit": limit("put")}), &[PolicyManage]);
    add("ListLimitUsage", json!({}), &[AuditRead]);
    add("AwaitApproval", json!({"approval_id": approval}), &[Decide]);
    add("Approve", json!({"id": approval}), &[ApprovalDecide]);
    add("Deny", json!({"id": approval}), &[ApprovalDecide]);
    add("ClearMarks", json!({"agent": "finance"}), &[SessionManage]);
    add("Explain", json!({"request": refund_request(json!({}))}), &[AdminRead]);
    add("Replay", json!({"bundle": {}}), &[AdminRead, AuditRead]);
    add("ReportShadowRules", json!({}), &[AuditRead]);

    let mcp_server = |name| json!({"name": name, "url": "https://crm.test/mcp"});
    admin.ok("CreateMcpServer", json!({"mcp_server": mcp_server("crm")})).await;
    add("SyncMcpTools", json!({"server": "crm", "definitions": [r#"{"name": "find"}"#]}), &[ToolManage]);
    add("ApproveMcpTools", json!({"server": "crm", "tools": ["find"]}), &[ToolAuthorize]);

    // For each kind: one to get, update and delete; one to create; and an edit.
    let tool = |key| json!({"key": key, "required_capability": "order.read"});
    let session = json!({"agent_id": "finance", "expires_at": FAR_OFF});
    let delegation = delegation(json!({}))["delegation"].clone();
    for (kind, plural, field, scope, [old, new], edit) in [
        (
            "Capability",
            "Capabilities",
            "capability",
            ToolManage,
            ["a.old", "a.new"].map(|id| json!({"id": id})),
            &renamed,
        ),
        (
            "Agent",
            "Agents",
            "agent",
            AgentManage,
            ["old", "new"].map(|name| json!({"name": name})),
            &json!({"status": "SUSPENDED"}),
        ),
        ("Tool", "Tools", "tool", ToolManage, ["old", "new"].map(tool), &renamed),
        ("Rule", "Rules", "rule", PolicyManage, ["old", "new"].map(rule), &renamed),
        ("Limit", "Limits", "limit", PolicyManage, ["old", "new"].map(limit), &renamed),
        ("McpServer", "McpServers", "mcp_server", ToolManage, ["old", "new"].map(mcp_server), &disabled),
        ("Session", "Sessions", "session", SessionManage, [session.clone(), session], &sooner),
        ("Delegation", "Delegations", "delegation", SessionManage, [delegation.clone(), delegation], &sooner),
        ("ApiKey", "ApiKeys", "api_key", KeyManage, ["old", "new"].map(key), &renamed),
    ] {
        let id = admin.ok(&format!("Create{kind}"), json!({field: old})).await["id"].clone();
        add(&format!("Create{kind}"), json!({field: new}), &[scope]);
        add(&format!("Get{kind}"), json!({"id": id}), &[AdminRead]);
        add(&format!("List{plural}"), json!({}), &[AdminRead]);
        add(&format!("Update{kind}"), json!({"id": id, field: edit}), &[scope]);
        add(&format!("Delete{kind}"), json!({"id": id}), &[scope]);
    }
    add("Rollback", json!({"revision": 1}), &[PolicyManage]);
    let listed: BTreeSet<_> = rows.iter().map(|(name, ..)| name.clone()).collect();
    let unlisted: Vec<_> = json_call::all().map(|it| it.name().to_owned()).filter(|it| !listed.contains(it)).collect();
    assert!(unlisted.is_empty(), "give each of these a row: {unlisted:?}");
    rows
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Done,
    NoKey,
    Denied,
    Other(String),
}

async fn over_grpc(server: &Server, api: Option<&Api>, name: &str, request: &Value) -> Outcome {
    match async { Replies::open(server, api, name, request).await?.next().await }.await {
        Ok(_) => Outcome::Done,
        Err(status) if status.code() == Code::Unauthenticated => Outcome::NoKey,
        Err(status) if status.code() == Code::PermissionDenied => Outcome::Denied,
        Err(status) => Outcome::Other(status.to_string()),
    }
}

async fn over_rest(server: &Server, api: Option<&Api>, name: &str, request: &Value) -> Outcome {
    let route = ROUTES.iter().find(|route| route.method.name() == name).unwrap();
    let (mut fields, mut path) = (request.as_object().unwrap().clone(), route.path.clone());
    for variable in route.variables() {
        path = path.replace(&format!("{{{variable}}}"), &text(&fields.remove(variable).unwrap()));
    }
    let body = match &route.body {
        Some(field) => fields[field.name()].to_string(),
        None if route.has_body() => Value::from(fields).to_string(),
        None => {
            path += "?";
            path += &Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}={}", text(value)))).join("&");
            String::new()
        }
    };
    let http = api.map_or_else(|| Http::keyless(server), |api| Http::new(server, &api.secret));
    match http.send(&format!("{} {path}", route.verb), body).await.status().as_u16() {
        200 | 201 => Outcome::Done,
        401 => Outcome::NoKey,
        403 => Outcome::Denied,
        status => Outcome::Other(status.to_string()),
    }
}

async fn check(is_served: impl Fn(&str) -> bool, call: impl AsyncFn(&Server, Option<&Api>, &str, &Value) -> Outcome) {
    let (server, admin) = shop().await;
    let made_up = Api::new(server.grpc(), "made-up");
    let mut keys = Vec::new();
    for scope in Scope::all() {
        keys.push((
            scope,
            admin.with_scopes(&[scope.name()]).await,
            admin.with_scopes(&scopes_but(scope.name())).await,
        ));
    }
    for (name, request, choices) in rows(&admin).await.iter().filter(|(name, ..)| is_served(name)) {
        for api in [None, Some(&made_up)] {
            assert_eq!(call(&server, api, name, request).await, Outcome::NoKey, "{name}");
        }
        for (scope, only, all_others) in &keys {
            if !choices.contains(&vec![*scope]) {
                assert_eq!(call(&server, Some(only), name, request).await, Outcome::Denied, "{name} with {scope:?}");
            }
            if choices.iter().all(|needed| needed.contains(scope)) {
                let outcome = call(&server, Some(all_others), name, request).await;
                assert_eq!(outcome, Outcome::Denied, "{name} without {scope:?}");
            }
        }
        for needed in choices {
            let enough = admin.with_scopes(&Vec::from_iter(needed.iter().map(|scope| scope.name()))).await;
            assert_eq!(call(&server, Some(&enough), name, request).await, Outcome::Done, "{name} with {needed:?}");
        }
    }
}

#[tokio::test]
async fn every_rpc_needs_exactly_its_scopes() {
    check(|_| true, over_grpc).await;
}

#[tokio::test]
async fn every_route_needs_exactly_its_scopes() {
    check(|name| ROUTES.iter().any(|route| route.method.name() == name), over_rest).await;
}
