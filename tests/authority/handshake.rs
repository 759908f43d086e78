//! The handshake's view, and watching it.

use serde_json::json;
use tonic::Code;

use crate::{
    fixtures::{shop, text},
    http::Replies,
    support::{assert_has, assert_refused, column},
};

#[tokio::test]
async fn the_view_has_dependencies_first_with_configs_and_features() {
    let (_server, admin) = shop().await;
    let grants = json!([{"ref": "virtual_bash", "config": {"shell": "sh"}}, "sample_data", "session_storage"]);
    admin.edit_agent("finance", json!({"capabilities": grants})).await;
    let view = admin.ok("Handshake", json!({"agent": "finance"})).await;
    assert_eq!(view["capabilities"], json!(["session_file_system", "virtual_bash", "sample_data", "session_storage"]));
    assert_eq!(view["configs"], json!({"virtual_bash": {"shell": "sh"}}));
    let mut features: Vec<_> = view["features"].as_array().unwrap().iter().map(text).collect();
    features.sort();
    assert_eq!(features, ["file_system", "key_value", "secrets"]);
    assert_has(&view, json!({"authorized_tools": [], "passport": null}));
}

#[tokio::test]
async fn each_declared_tool_gets_the_code_that_a_call_would() {
    let (_server, admin) = shop().await;
    admin
        .ok("CreateTool", json!({"tool": {"key": "old", "required_capability": "order.read", "status": "DISABLED"}}))
        .await;
    let declared = ["refund", "fetch", "lookup", "missing", "old"];
    let view = admin.ok("Handshake", json!({"agent": "finance", "declared_tools": declared})).await;
    assert_eq!(column(&view["authorized_tools"], "key"), ["refund"]);
    assert_has(&view["authorized_tools"][0], json!({"capability": "refund.create", "status": "ENABLED"}));
    let codes = ["CAPABILITY_NOT_GRANTED", "TOOL_NOT_AUTHORIZED", "TOOL_UNKNOWN", "TOOL_DISABLED"];
    assert_eq!(column(&view["unauthorized_tools"], "key"), declared[1..]);
    assert_eq!(column(&view["unauthorized_tools"], "code"), codes);
    for (tool, code) in declared[1..].iter().zip(codes) {
        assert_eq!(admin.refund(json!({"tool": tool})).await, code);
    }
    assert_refused(admin.call("Handshake", json!({"agent": "nobody"})).await, Code::NotFound, &["AGENT_UNKNOWN"]);
}

#[tokio::test]
async fn a_watch_streams_changes_to_the_view_until_its_key_is_revoked() {
    let (server, admin) = shop().await;
    let gateway = admin.with_key(json!({"name": "gateway", "scopes": ["decide"]})).await;
    let request = json!({"agent": "finance", "declared_tools": ["lookup"]});
    let mut watch = Replies::open(&server, Some(&gateway), "Watch", &request).await.unwrap();
    assert_eq!(column(&watch.next().await.unwrap()["unauthorized_tools"], "key"), ["lookup"]);

    admin.edit_agent("lead", json!({"status": "SUSPENDED"})).await;
    let written = admin.ok("AuthorizeTool", json!({"agent": "finance", "tool": "lookup"})).await;
    assert_has(&watch.next().await.unwrap(), json!({"unauthorized_tools": [], "revision": written["revision"]}));
    admin.edit_agent("finance", json!({"status": "SUSPENDED"})).await;
    assert_has(&watch.next().await.unwrap(), json!({"refusal": "AGENT_SUSPENDED", "authorized_tools": []}));
    admin.edit_agent("finance", json!({"status": "ACTIVE"})).await;
    assert_has(&watch.next().await.unwrap(), json!({"refusal": null, "unauthorized_tools": []}));

    let keys = admin.all("ListApiKeys", json!({"filter": {"name": "gateway"}})).await;
    admin.ok("DeleteApiKey", json!({"id": keys[0]["id"]})).await;
    assert_refused(watch.next().await, Code::Unauthenticated, &[]);
}
