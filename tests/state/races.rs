//! Many calls at once, over connections and on one stream.

use futures_util::future::join_all;
use remit::pb::Code;
use serde_json::{Value, json};

use crate::{
    desk::Desk,
    fixtures::with,
    policy::{budget, in_session, refund, wire},
    support::{assert_has, eventually},
};

/// Sends `request` `each` times on every one of `connections`, and counts the ALLOWs.
async fn allowed(desk: &Desk, request: Value, connections: usize, each: usize) -> usize {
    let gateways = Vec::from_iter((0..connections).map(|_| desk.connect()));
    let mut streams = join_all(gateways.iter().map(async |gateway| gateway.stream().await.unwrap())).await;
    let replies = join_all(streams.iter_mut().map(|stream| stream.repeat(&request, each))).await;
    replies.concat().iter().filter(|reply| reply.code() == Code::Allowed).count()
}

#[tokio::test]
async fn parallel_calls_spend_a_budget_exactly() {
    let desk = Desk::open(&[budget(json!({}))]).await;
    assert_eq!(allowed(&desk, refund(30), 10, 1).await, 3);
    assert_eq!(desk.code(refund(-50)).await, "LIMIT_EXCEEDED");
    desk.admin.ok("UpdateLimit", json!({"id": "budget", "limit": {"max": 1000}})).await;
    assert_eq!(allowed(&desk, refund(1), 32, 50).await, 910);
    assert_eq!(desk.used("budget").await, ["1000"]);
}

#[tokio::test]
async fn parallel_calls_open_one_approval_and_spend_it_once() {
    let desk = Desk::open(&[]).await;
    for amount in 0..5 {
        assert_eq!(allowed(&desk, wire(amount), 16, 4).await, 0);
        desk.approved(wire(amount)).await;
        assert_eq!(allowed(&desk, wire(amount), 16, 4).await, 1);
    }
    assert_eq!(desk.admin.all("ListApprovals", json!({})).await.as_array().unwrap().len(), 10);
}

#[tokio::test]
async fn a_denial_and_the_approved_call_never_both_succeed() {
    let desk = Desk::open(&[]).await;
    for amount in 0..20 {
        let id = desk.approved(wire(amount)).await;
        let (denied, code) = tokio::join!(desk.admin.call("Deny", json!({"id": id})), desk.code(wire(amount)));
        assert_ne!(denied.is_ok(), code == "ALLOWED", "{denied:?}, {code}");
    }
}

#[tokio::test]
async fn a_mark_stops_the_next_pipelined_call() {
    let desk = Desk::open(&[]).await;
    let mut stream = desk.gateway.stream().await.unwrap();
    let steps = [("email", "ALLOWED"), ("browse", "ALLOWED"), ("email", "POLICY_BLOCKED")];
    for _ in 0..30 {
        let session = desk.admin.open_session(json!({})).await;
        for (tool, expected) in steps {
            stream.send(&with(in_session(tool, &session), json!({"request_id": expected})));
        }
        for _ in steps {
            let reply = stream.next().await.unwrap().unwrap();
            assert_eq!(reply["code"], reply["request_id"]);
        }
    }
}

#[tokio::test]
async fn a_stateless_answer_overtakes_one_that_waits_for_the_disk() {
    let desk = Desk::open(&[budget(json!({"max": 1_000_000}))]).await;
    let mut stream = desk.gateway.stream().await.unwrap();
    eventually("an answer overtakes", async || {
        stream.send(&with(refund(1), json!({"request_id": "charged"})));
        stream.send(&with(in_session("lookup", ""), json!({"request_id": "free"})));
        let replies = [stream.next().await.unwrap().unwrap(), stream.next().await.unwrap().unwrap()];
        replies.iter().for_each(|reply| assert_has(reply, json!({"code": "ALLOWED"})));
        replies.map(|reply| reply["request_id"].clone()) == ["free", "charged"]
    })
    .await;
}
