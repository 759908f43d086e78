//! An approval binds and shows the whole call, and only to those who may answer it.

use serde_json::{Value, json};

use crate::{
    desk::Desk,
    fixtures::with,
    policy::{call, wire},
    support::{assert_has, assert_mentions},
};

fn in_context(context: Value) -> Value {
    with(wire(5), json!({"context": context}))
}

#[tokio::test]
async fn another_context_is_another_call() {
    let desk = Desk::open(&[]).await;
    let id = desk.approved(in_context(json!({"tenant": "a", "n": 1}))).await;
    for other in [in_context(json!({"tenant": "b", "n": 1})), wire(5)] {
        assert_ne!(desk.pending(other).await, id);
    }
    let shown = desk.server.cli(&["approvals", "get", &id]).ok().stdout;
    assert_mentions(&shown, &["context:", r#""tenant": "a""#, "approver: admin"]);
    assert_eq!(desk.code(in_context(json!({"n": 1.0, "tenant": "a"}))).await, "ALLOWED");
    assert_has(
        &desk.admin.ok("GetApproval", json!({"id": id})).await,
        json!({"status": "SPENT", "context_json": null}),
    );

    // Nor does an approval for a call with no context admit one with.
    desk.approved(wire(6)).await;
    desk.pending(with(wire(6), json!({"context": {"tenant": "b"}}))).await;
}

#[tokio::test]
async fn a_tool_says_where_a_retry_may_differ() {
    let desk = Desk::open(&[]).await;
    let ignores = ["context.trace", "nonce", "arguments.items[all].seen"];
    desk.admin.ok("UpdateTool", json!({"id": "wire", "tool": {"approval_ignores": ignores}})).await;
    let attempt = |number: u32, sku: &str| {
        let arguments = json!({"nonce": number, "items": [{"sku": sku, "seen": number}]});
        with(call("wire", arguments), json!({"context": {"trace": number}}))
    };
    let id = desk.approved(attempt(1, "a")).await;
    assert_mentions(&desk.server.cli(&["approvals", "get", &id]).ok().stdout, &[r#""nonce": 1"#, "context.trace"]);
    assert_ne!(desk.pending(attempt(1, "b")).await, id);
    assert_eq!(desk.code(attempt(2, "a")).await, "ALLOWED");
}

#[tokio::test]
async fn only_an_approver_reads_a_pending_call() {
    let desk = Desk::open(&[]).await;
    let id = desk
        .pending(with(call("wire", json!({"password": "hunter2"})), json!({"context": {"token": "hunter3"}})))
        .await;
    for (scope, is_shown) in [("audit:read", false), ("approval:decide", true)] {
        let reader = desk.admin.with_scopes(&[scope]).await;
        let query = remit::pb::ApprovalQuery::default();
        let watched = reader.client.admin().watch_approvals(query).await.unwrap().into_inner().message().await.unwrap();
        let got = reader.ok("GetApproval", json!({"id": id})).await;
        for shown in [got.to_string(), reader.all("ListApprovals", json!({})).await.to_string(), format!("{watched:?}")]
        {
            assert_eq!([shown.contains("hunter2"), shown.contains("hunter3")], [is_shown; 2], "{scope}: {shown}");
        }
    }
}

#[tokio::test]
async fn vowel_signs_reach_the_approver_as_they_are() {
    let desk = Desk::open(&[]).await;
    desk.pending(call("wire", json!({"note": "नमस्ते สวัสดี\u{202e}"}))).await;
    assert_mentions(&desk.server.cli(&["approvals", "list"]).ok().stdout, &[r"नमस्ते สวัสดี\u{202e}"]);
}
