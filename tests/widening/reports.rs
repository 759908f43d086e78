//! A running server tells of what widens in the dry run, the reply, the audit event and on the command line.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Api, Server, assert_has, assert_mentions, assert_refused, shop};

async fn last_event(admin: &Api) -> Value {
    admin.ok("ListAuditEvents", json!({"page_size": 1})).await["items"][0].clone()
}

fn blocking(field: &str, operator: &str, value: &str) -> Value {
    json!({"id": "stop", "when": {"field": field, "operator": operator, "value": value}, "then": {"decision": "BLOCK"}})
}

#[tokio::test]
async fn the_dry_run_the_reply_and_the_audit_event_say_the_same() {
    let server = Server::with_bundle(shop::bundle()).await;
    let (admin, mut bundle) = (server.admin(), shop::bundle());
    bundle["rules"][0]["when"]["children"][1]["value"] = json!(600);
    let planned = admin.ok("Apply", json!({"bundle": bundle, "dry_run": true})).await["plan"]["loosened"].clone();
    assert_mentions(&planned.to_string(), &["cap", "may no longer stop"]);

    let apply =
        async || admin.call_with("Apply", json!({"bundle": bundle}), &[("idempotency-key", "k")]).await.unwrap();
    assert_eq!(apply().await["widens"], planned);
    assert_eq!(apply().await["widens"], planned, "a retry is told too");
    assert_has(&last_event(&admin).await, json!({"widens": planned, "flags": ["widens"]}));

    assert_has(&admin.apply(shop::bundle()).await, json!({"updated": 1, "widens": null}));
    assert_has(&last_event(&admin).await, json!({"widens": null, "flags": null}));
}

#[tokio::test]
async fn the_command_line_prints_it() {
    let server = Server::with_bundle(shop::bundle()).await;
    let shown = server.cli(&["tools", "authorize", "lookup", "--agent", "finance"]).ok().stdout;
    assert_mentions(&shown, &["What widens:", "The agent \"finance\" can now call \"lookup\"."]);
    assert_mentions(&server.cli(&["rules", "delete", "cap"]).ok().stdout, &["The rule \"cap\" goes away"]);
    assert!(!server.cli(&["tools", "revoke", "lookup", "--agent", "finance"]).ok().stdout.contains("widens"));
}

#[tokio::test]
async fn a_lost_restriction_is_not_hidden_behind_a_fleet() {
    let server = Server::with_bundle(shop::bundle()).await;
    let mut bundle = shop::bundle();
    bundle["agents"] = (0..300).map(|n| json!({"name": format!("a{n}"), "capabilities": ["order.read"]})).collect();
    bundle["rules"][0]["enabled"] = json!(false);
    let request = json!({"bundle": bundle, "keep": true});
    let widens = server.admin().ok("Apply", request).await["widens"].clone();
    assert_mentions(widens[0].as_str().unwrap(), &["cap", "goes away"]);
    assert_mentions(widens[200].as_str().unwrap(), &["101 more"]);
}

#[tokio::test]
async fn a_route_that_guards_another_goes_only_with_tool_authorize() {
    let tool = |key, path| json!({"key": key, "required_capability": "a.b", "route": {"host": "a.test", "path": path}});
    let tools = [tool("open", "/api/**"), tool("admin", "/api/admin/**"), tool("apart", "/x/**"), tool("rest", "/**")];
    let agent = json!({"name": "a", "capabilities": ["a.b"], "tools": ["open"]});
    let server = Server::with_bundle(json!({"tools": tools, "agents": [agent]})).await;
    let manager = server.admin().with_scopes(&["tool:manage"]).await;
    for (method, request) in [
        ("DeleteTool", json!({"id": "admin"})),
        ("UpdateTool", json!({"id": "admin", "update_mask": {"paths": ["route"]}})),
        ("UpdateTool", json!({"id": "admin", "tool": {"route": {"host": "b.test", "path": "/api/admin/**"}}})),
    ] {
        assert_refused(manager.call(method, request).await, Code::PermissionDenied, &["tool:authorize", "\"open\""]);
    }
    for harmless in ["apart", "rest"] {
        assert_has(&manager.ok("DeleteTool", json!({"id": harmless})).await, json!({"widens": null}));
    }
    let both = server.admin().with_scopes(&["tool:manage", "tool:authorize"]).await;
    assert_mentions(&both.ok("DeleteTool", json!({"id": "admin"})).await["widens"].to_string(), &["route"]);
}

#[tokio::test]
async fn tool_manage_alone_lifts_no_block() {
    let server = Server::with_bundle(shop::bundle()).await;
    let (admin, manager) = (server.admin(), server.admin().with_scopes(&["tool:manage"]).await);
    let risk = |level| json!({"id": "refund.create", "capability": {"risk_level": level}, "update_mask": {"paths": ["risk_level"]}});
    manager.ok("UpdateCapability", risk("medium")).await;
    admin.ok("PutRule", json!({"rule": blocking("grant.risk_level", "eq", "medium")})).await;
    for level in ["low", "high"] {
        assert_refused(
            manager.call("UpdateCapability", risk(level)).await,
            Code::PermissionDenied,
            &["tool:authorize"],
        );
    }

    let edit = |changes| json!({"id": "refund", "tool": changes});
    let schema = |most| json!({"input_schema": {"properties": {"amount": {"maximum": most}}}});
    manager.ok("UpdateTool", edit(schema(5))).await;
    manager.ok("UpdateTool", edit(json!({"status": "DISABLED"}))).await;
    for changes in [
        schema(6),
        json!({"check_arguments": false}),
        json!({"approval_ignores": ["arguments.amount"]}),
        json!({"status": "ENABLED"}),
    ] {
        assert_refused(manager.call("UpdateTool", edit(changes)).await, Code::PermissionDenied, &["tool:authorize"]);
    }
}

#[tokio::test]
async fn a_dry_run_reports_another_mcp_url_or_command() {
    let servers = |url, command, env| json!({"mcp_servers": [{"name": "web", "url": url}, {"name": "local", "command": [command], "env": env}]});
    let server = Server::with_bundle(servers("https://a.test/mcp", "one", json!([]))).await;
    let changed = servers("https://b.test/mcp", "another", json!(["TOKEN"]));
    let shown = server.cli(&["apply", "--dry-run", &server.file("next.json", changed.to_string())]).ok().stdout;
    assert_mentions(&shown, &["What widens:", "another URL", "another command", "environment variables"]);
}

#[tokio::test]
async fn what_a_limited_key_gives_its_agent_is_flagged() {
    let server = Server::with_bundle(shop::bundle()).await;
    let admin = server.admin();
    let when = json!({"field": "agent.labels.tier", "operator": "eq", "value": "gold"});
    admin
        .ok("PutRule", json!({"rule": {"id": "gold", "when": when, "lifts": ["cap"], "then": {"decision": "ALLOW"}}}))
        .await;
    let scopes = ["tool:authorize", "agent:manage_capabilities"];
    let limited = admin.with_key(json!({"name": "team", "scopes": scopes, "agents": ["finance"]})).await;
    let label = |key: &str| json!({"id": "finance", "agent": {"labels": {key: "gold"}}});
    for (method, request, flags) in [
        ("AuthorizeTool", json!({"agent": "finance", "tool": "lookup"}), json!(["widens"])),
        ("UpdateAgent", label("tier"), json!(["widens"])),
        ("UpdateAgent", label("colour"), json!(null)),
    ] {
        limited.ok(method, request).await;
        assert_has(&last_event(&admin).await, json!({"flags": flags, "actor_name": "team"}));
    }
}

#[tokio::test]
async fn a_key_revokes_or_changes_only_keys_that_it_could_have_made() {
    let server = Server::start();
    let admin = server.admin();
    let admin_id = admin.ok("ListApiKeys", json!({})).await["items"][0]["id"].clone();
    let manager = admin.with_scopes(&["key:manage", "audit:read"]).await;
    for (method, request) in [
        ("DeleteApiKey", json!({"id": admin_id})),
        ("UpdateApiKey", json!({"id": admin_id, "api_key": {"scopes": ["key:manage"]}})),
    ] {
        assert_refused(manager.call(method, request).await, Code::PermissionDenied, &["could have made"]);
    }
    let made = manager.ok("CreateApiKey", json!({"api_key": {"name": "scraper", "scopes": ["metrics:read"]}})).await;
    manager.ok("DeleteApiKey", json!({"id": made["id"]})).await;
}
