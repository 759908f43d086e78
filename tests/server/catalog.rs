//! Capabilities, their dependencies, and what a handshake says of them.

use serde_json::json;
use tonic::Code;

use crate::support::{Server, assert_has, assert_mentions, assert_refused, column, shop};

#[tokio::test]
async fn built_ins_are_there_and_read_only() {
    let server = Server::start();
    let api = server.admin();
    assert_eq!(api.ok("ListCapabilities", json!({})).await["total"], 12);
    let high = api.all("ListCapabilities", json!({"filter": {"risk_level": "high"}})).await;
    assert_eq!(column(&high, "id"), ["codesandbox", "daytona", "docker_container", "virtual_bash", "web_fetch"]);
    let plain = json!({"is_mcp": false, "dependencies": [], "features": [], "risk_level": null});
    assert_has(&api.ok("GetCapability", json!({"id": "current_time"})).await, plain);
    for (method, request) in [
        ("UpdateCapability", json!({"capability": {"id": "web_fetch", "risk_level": "medium"}})),
        ("DeleteCapability", json!({"id": "web_fetch"})),
        ("Apply", json!({"bundle": {"capabilities": [{"id": "web_fetch"}]}})),
    ] {
        assert_refused(api.call(method, request).await, Code::FailedPrecondition, &["built in"]);
    }
}

#[tokio::test]
async fn an_unknown_or_unconventional_id_is_added_with_a_warning() {
    let server = Server::start();
    let made = server.admin().ok("CreateAgent", json!({"agent": {"name": "a", "capabilities": ["doStuff"]}})).await;
    assert_mentions(&made["warnings"].to_string(), &["added to the catalog", "convention"]);
    assert_eq!(server.admin().ok("GetCapability", json!({"id": "doStuff"})).await["id"], "doStuff");
}

#[tokio::test]
async fn dependencies_are_implied_kept_and_free_of_cycles() {
    let server = Server::with_bundle(json!({
        "capabilities": [{"id": "a.top", "dependencies": ["a.mid"]}, {"id": "a.mid", "dependencies": ["a.low"]}],
        "tools": [{"key": "t", "required_capability": "a.low"}],
        "agents": [{"name": "a", "capabilities": ["a.top"], "tools": ["t"]}],
    }))
    .await;
    let api = server.admin();
    assert_eq!(column(&api.ok("GetAgent", json!({"id": "a"})).await["capabilities"], "ref"), ["a.top"]);
    assert_eq!(api.ok("Handshake", json!({"agent": "a"})).await["capabilities"], json!(["a.low", "a.mid", "a.top"]));
    assert_eq!(api.code("a", "t", json!({})).await, "ALLOWED");

    let cycle = api.call("UpdateCapability", json!({"capability": {"id": "a.low", "dependencies": ["a.top"]}})).await;
    assert_refused(cycle, Code::InvalidArgument, &["a.low -> a.top -> a.mid -> a.low"]);
    for (method, request, needer) in [
        ("RevokeCapability", json!({"agent": "a", "capability": "a.mid"}), "a.top"),
        ("DeleteCapability", json!({"id": "a.mid"}), "a.top"),
        ("DeleteCapability", json!({"id": "a.top"}), "the agent \"a\""),
    ] {
        assert_refused(api.call(method, request).await, Code::FailedPrecondition, &[needer]);
    }

    api.ok("UpdateCapability", json!({"id": "a.mid", "update_mask": {"paths": ["dependencies"]}})).await;
    assert_eq!(api.code("a", "t", json!({})).await, "CAPABILITY_NOT_GRANTED");
    assert_refused(api.call("DeleteCapability", json!({"id": "a.low"})).await, Code::FailedPrecondition, &["\"t\""]);
}

#[tokio::test]
async fn a_handshake_says_what_the_agent_has_and_what_would_be_refused() {
    let server = Server::with_bundle(shop::bundle()).await;
    let grant = json!({"agent": "finance", "capability": {"ref": "sample_data", "config": {"rows": 5}}});
    server.admin().ok("GrantCapability", grant).await;
    let request = json!({"agent": "finance", "declared_tools": ["refund", "lookup", "nothing"]});
    let view = server.admin().with_scopes(&["decide"]).await.ok("Handshake", request).await;
    assert_has(&view, json!({"features": ["file_system"], "configs": {"sample_data": {"rows": 5}}}));
    assert_eq!(column(&view["authorized_tools"], "key"), ["refund"]);
    assert_has(&view["authorized_tools"][0], json!({"capability": "refund.create", "status": "ENABLED"}));
    assert_eq!(column(&view["unauthorized_tools"], "code"), ["TOOL_NOT_AUTHORIZED", "TOOL_UNKNOWN"]);
}
