//! Who may call, and what keys a key may make.

use std::{fs, os::unix::fs::PermissionsExt};

use remit::pb::decide_service_client::DecideServiceClient;
use serde_json::json;
use tonic::Code;

use crate::support::{Api, Server, assert_refused, column, eventually, from_json, shop};

#[tokio::test]
async fn every_call_but_health_needs_a_key() {
    let server = Server::with_bundle(shop::bundle()).await;
    let mut keyless = DecideServiceClient::new(server.channel());
    let request: remit::pb::DecideRequest = from_json(&shop::refund(1));
    assert_refused(keyless.decide(request).await, Code::Unauthenticated, &["authorization: Bearer"]);
    let stranger = Api::new(server.grpc(), "not-a-key");
    for method in ["Decide", "Handshake", "ListAgents", "Apply"] {
        assert_refused(stranger.call(method, json!({})).await, Code::Unauthenticated, &["unknown"]);
    }
    assert_refused(stranger.stream().await, Code::Unauthenticated, &[]);
    assert_refused(server.admin().with_scopes(&["admin:read"]).await.stream().await, Code::PermissionDenied, &[]);
    for service in ["", "remit.v1.DecideService", "remit.v1.HandshakeService", "remit.v1.AdminService"] {
        assert!(server.is_serving(service).await, "{service}");
    }
}

#[tokio::test]
async fn a_secret_is_shown_once_and_stored_only_as_a_hash() {
    let mut server = Server::start();
    let (admin, first_key) = (server.admin(), server.admin_key());
    let secret = admin.with_scopes(&["decide"]).await.secret;
    for method in ["ListApiKeys", "ListAuditEvents"] {
        let listed = admin.all(method, json!({})).await.to_string();
        assert!(!listed.contains(&secret) && !listed.contains("secret"), "{listed}");
    }
    assert!(!server.stderr().contains(&first_key));
    server.restart().await;
    assert_eq!(server.admin_key(), first_key);
    assert_eq!(fs::metadata(server.data_dir().join("admin.key")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!String::from_utf8_lossy(&fs::read(server.data_dir().join("store/db")).unwrap()).contains(&secret));
}

#[tokio::test]
async fn no_key_makes_one_that_exceeds_it() {
    let server = Server::with_bundle(json!({"agents": [{"name": "a"}, {"name": "b"}]})).await;
    let within =
        json!({"name": "k", "scopes": ["key:manage", "decide"], "agents": ["a"], "expires_at": "2200-01-01T00:00:00Z"});
    let maker = server.admin().with_key(within.clone()).await;
    let made = maker.ok("CreateApiKey", json!({"api_key": within})).await;
    for (field, value) in [
        ("scopes", json!(["decide", "policy:manage"])),
        ("agents", json!(["a", "b"])),
        ("agents", json!([])),
        ("expires_at", json!("2200-01-01T00:00:01Z")),
        ("expires_at", json!(null)),
    ] {
        let mut beyond = within.clone();
        beyond[field] = value;
        // JSON may leave a bound out, but may not give it empty.
        beyond.as_object_mut().unwrap().retain(|_, value| *value != json!([]));
        assert_refused(maker.call("CreateApiKey", json!({"api_key": beyond})).await, Code::PermissionDenied, &[field]);
        let widen = json!({"id": made["id"], "api_key": beyond, "update_mask": {"paths": [field]}});
        assert_refused(maker.call("UpdateApiKey", widen).await, Code::PermissionDenied, &[field]);
    }
}

#[tokio::test]
async fn a_key_limited_to_some_agents_reaches_no_others() {
    let server = Server::with_bundle(shop::bundle()).await;
    let admin = server.admin();
    admin.apply(json!({"agents": [{"name": "other", "capabilities": ["order.read"], "tools": ["lookup"]}]})).await;
    let limited = admin.with_key(json!({"name": "k", "scopes": ["decide", "admin:read"], "agents": ["finance"]})).await;
    assert_eq!(limited.ok("Decide", shop::refund(1)).await["code"], "ALLOWED");
    assert_eq!(admin.code("other", "lookup", json!({})).await, "ALLOWED");
    assert_eq!(limited.ok("Decide", json!({"agent": "other", "tool": "lookup"})).await["decision"], "BLOCK");
    assert_eq!(column(&limited.all("ListAgents", json!({})).await, "name"), ["finance"]);

    admin.ok("DeleteAgent", json!({"id": "finance"})).await;
    admin.ok("Apply", json!({"bundle": shop::bundle(), "force": true})).await;
    assert_eq!(limited.ok("Decide", shop::refund(1)).await["decision"], "BLOCK", "a namesake is another agent");
}

#[tokio::test]
async fn an_expired_key_stops_working() {
    let server = Server::with_bundle(shop::bundle()).await;
    let soon = (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(4)).to_string();
    let api = server.admin().with_key(json!({"name": "k", "scopes": ["decide"], "expires_at": soon})).await;
    eventually("the key expires", async || api.call("Decide", shop::refund(1)).await.is_err()).await;
    assert_refused(api.call("Decide", shop::refund(1)).await, Code::Unauthenticated, &["expired"]);
}
