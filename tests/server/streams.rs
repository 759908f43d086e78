//! A stream outlives bad requests, and sees every acknowledged write.

use serde_json::json;
use tonic::Code;

use crate::support::{Api, Server, assert_has, assert_mentions, assert_refused, shop};

#[tokio::test]
async fn a_bad_request_gets_a_block_of_its_own() {
    let server = Server::with_bundle(shop::bundle()).await;
    let mut stream = server.admin().stream().await.unwrap();
    let huge = json!({"amount": 1, "note": "x".repeat(5_000_000)}).to_string();
    let rows = [
        (json!({"agent": "finance", "tool": "€".repeat(400)}), "€"),
        (json!({"agent": "€".repeat(400), "tool": "refund"}), "€"),
        (json!({"agent": "finance", "tool": "refund", "arguments_json": huge}), "limit"),
        (json!({"agent": "finance", "tool": "refund", "arguments_json": "{"}), "JSON"),
        (json!({}), "agent"),
    ];
    for (bad, words) in rows {
        [&shop::refund(1), &bad, &shop::refund(2)].into_iter().for_each(|request| stream.send(request));
        assert_eq!(stream.next().await.unwrap().unwrap()["code"], "ALLOWED");
        let refused = stream.next().await.unwrap().unwrap();
        assert_eq!(refused["decision"], "BLOCK");
        assert_mentions(refused["reason"].as_str().unwrap(), &[words]);
        assert_eq!(stream.next().await.unwrap().unwrap()["code"], "ALLOWED");
    }
    assert_eq!(server.admin().verified().await["decisions"], 15);
}

#[tokio::test]
async fn the_first_request_after_an_acknowledgement_sees_the_write() {
    let server = Server::with_bundle(shop::bundle()).await;
    let (admin, mut stream) = (server.admin(), server.admin().stream().await.unwrap());
    let tool = json!({"agent": "finance", "tool": "refund"});
    let grant = json!({"agent": "finance", "capability": "refund.create"});
    let writes = [
        ("RevokeTool", &tool, "TOOL_NOT_AUTHORIZED"),
        ("AuthorizeTool", &tool, "ALLOWED"),
        ("RevokeCapability", &grant, "CAPABILITY_NOT_GRANTED"),
        ("GrantCapability", &grant, "ALLOWED"),
    ];
    for (method, request, code) in writes.into_iter().cycle().take(100) {
        let written = admin.ok(method, request.clone()).await;
        assert_has(&stream.ask(&shop::refund(1)).await, json!({"code": code, "revision": written["revision"]}));
    }
}

#[tokio::test]
async fn a_key_that_is_revoked_or_narrowed_ends_its_open_stream() {
    let server = Server::with_bundle(shop::bundle()).await;
    for (method, mut request, code) in [
        ("DeleteApiKey", json!({}), Code::Unauthenticated),
        ("UpdateApiKey", json!({"api_key": {"scopes": ["admin:read"]}}), Code::PermissionDenied),
    ] {
        let key = server.admin().ok("CreateApiKey", json!({"api_key": {"name": method, "scopes": ["decide"]}})).await;
        let mut stream = Api::new(server.grpc(), key["secret"].as_str().unwrap()).stream().await.unwrap();
        assert_eq!(stream.ask(&shop::refund(1)).await["code"], "ALLOWED");
        request["id"] = key["id"].clone();
        server.admin().ok(method, request).await;
        stream.send(&shop::refund(1));
        assert_refused(stream.next().await, code, &[]);
    }
}

#[tokio::test]
async fn a_client_that_has_finished_sending_gets_every_answer() {
    let server = Server::with_bundle(shop::bundle()).await;
    let stream = server.admin().stream().await.unwrap();
    (0..1000).for_each(|amount| stream.send(&shop::refund(amount)));
    drop(stream.requests);
    let replies: Vec<_> = futures_util::TryStreamExt::try_collect(stream.replies).await.unwrap();
    let allowed = replies.iter().filter(|reply| reply.code() == remit::pb::Code::Allowed).count();
    assert_eq!((replies.len(), allowed), (1000, 501));
}

#[tokio::test]
async fn sigterm_answers_what_was_sent_and_then_ends_the_stream() {
    let mut server = Server::with_bundle(shop::bundle()).await;
    let mut stream = server.admin().stream().await.unwrap();
    (0..200).for_each(|amount| stream.send(&shop::refund(amount)));
    stream.next().await.unwrap();
    server.signal("TERM");
    for _ in 1..200 {
        assert_eq!(stream.next().await.unwrap().unwrap()["code"], "ALLOWED");
    }
    assert_refused(stream.next().await, Code::Unavailable, &["shutting down"]);
    drop(stream);
    assert!(server.exited().await.success());
    assert!(!server.stderr().contains("outlasted"));
}
