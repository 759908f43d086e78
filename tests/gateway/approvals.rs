//! Calls that wait for a person.

use serde_json::{Value, json};

use crate::{
    fixture::{Fixture, call, outcome, request},
    support::{assert_mentions, eventually},
};

async fn paying_needs_approval() -> Fixture {
    let fixture = Fixture::new().await;
    let when = json!({"field": "tool.key", "operator": "eq", "value": "mcp_crm__pay"});
    fixture
        .server
        .admin()
        .apply(json!({"rules": [{"id": "ask", "when": when, "then": {"decision": "REQUIRE_APPROVAL"}}]}))
        .await;
    fixture
}

async fn pending(fixture: &Fixture) -> Value {
    let (admin, mut id) = (fixture.server.admin(), Value::Null);
    eventually("an approval is pending", async || {
        id = admin.all("ListApprovals", json!({"status": "PENDING"})).await[0]["id"].clone();
        !id.is_null()
    })
    .await;
    json!({"id": id})
}

#[tokio::test]
async fn a_held_call_blocks_no_other_and_follows_the_persons_answer() {
    let fixture = paying_needs_approval().await;
    let mut client = fixture.connect(&["--approval-wait", "2m"]).await;
    for (id, verdict, expected) in [(10, "Approve", "ran pay"), (11, "Deny", "APPROVAL_DENIED")] {
        client.send(call(id, "pay", json!({"amount": id}))).await;
        assert_eq!(client.call("read").await, "ran read");
        fixture.server.admin().ok(verdict, pending(&fixture).await).await;
        let response = client.response().await;
        assert_eq!((&response["id"], outcome(&response)), (&json!(id), expected));
    }
}

#[tokio::test]
async fn a_cancelled_call_leaves_its_approval_unspent() {
    let fixture = paying_needs_approval().await;
    let mut client = fixture.connect(&[]).await;
    client.send(call(10, "pay", json!({}))).await;
    let approval = pending(&fixture).await;
    client.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 10}})).await;
    client.ping().await;
    fixture.server.admin().ok("Approve", approval).await;
    assert_eq!(client.call("pay").await, "ran pay");
    assert_eq!(fixture.mock.calls(), [call(1, "pay", json!({})).to_string()]);
}

#[tokio::test]
async fn an_approval_covers_a_retry_with_another_id_trace_and_gateway() {
    let fixture = paying_needs_approval().await;
    let attempt = async |id: u32| {
        let meta = json!({"progressToken": id, "traceparent": format!("00-{id:032x}-{id:016x}-01")});
        let message = request(id, "tools/call", json!({"name": "pay", "arguments": {"amount": 5}, "_meta": meta}));
        outcome(&fixture.connect(&["--approval-wait", "0"]).await.ask(message).await).to_owned()
    };
    assert_eq!(attempt(1).await, "APPROVAL_REQUIRED");
    fixture.server.admin().ok("Approve", pending(&fixture).await).await;
    assert_eq!(attempt(2).await, "ran pay");
}

#[tokio::test]
async fn when_the_wait_is_over_the_model_is_told_to_call_again() {
    let fixture = paying_needs_approval().await;
    for wait in ["0", "200ms"] {
        let response = fixture.connect(&["--approval-wait", wait]).await.ask(call(1, "pay", json!({}))).await;
        assert_mentions(&response.to_string(), &["waiting for approval", "APPROVAL_REQUIRED"]);
    }
    assert!(fixture.mock.calls().is_empty());
}
