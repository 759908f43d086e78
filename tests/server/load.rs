//! What a slow or busy client may cost.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream};
use remit::pb;
use serde_json::{Value, json};
use tonic::{Code, Status, client::Grpc};

use crate::support::{Api, Server, assert_refused, eventually, from_json, in_time, shop};

const MIB: u64 = 1 << 20;

/// A unary call whose request never arrives.
async fn stalled_call(api: Api) -> Result<tonic::Response<pb::DecideResponse>, Status> {
    let mut grpc = Grpc::new(api.client.channel());
    grpc.ready().await.unwrap();
    let request = tonic::Request::new(stream::pending::<pb::DecideRequest>());
    let path = "/remit.v1.DecideService/Decide".parse().unwrap();
    grpc.client_streaming(request, path, tonic_prost::ProstCodec::default()).await
}

#[tokio::test]
async fn calls_past_the_limit_are_shed_and_the_rest_of_the_server_goes_on() {
    let server = Server::with_flags(&["--max-in-flight", "2", "--decide-timeout", "10m"]);
    let api = server.admin();
    let mut stalled: stream::FuturesUnordered<_> = (0..3).map(|_| tokio::spawn(stalled_call(api.clone()))).collect();
    let shed = in_time("one call to be shed", stalled.next()).await.unwrap().unwrap();
    assert_refused(shed, Code::ResourceExhausted, &["limit of 2"]);
    assert_refused(server.admin().call("Decide", shop::refund(1)).await, Code::ResourceExhausted, &[]);
    server.admin().apply(shop::bundle()).await;
    server.admin().with_scopes(&["decide"]).await.ok("Decide", shop::refund(1)).await;
    assert!(server.is_serving("").await);

    stalled.iter().for_each(|call| call.abort());
    eventually("there is room again", async || api.call("Decide", shop::refund(1)).await.is_ok()).await;
}

#[tokio::test]
async fn a_stalled_call_times_out() {
    let server = Server::with_flags(&["--decide-timeout", "50ms"]);
    assert_refused(in_time("the timeout", stalled_call(server.admin())).await, Code::DeadlineExceeded, &["50ms"]);
}

#[tokio::test]
async fn a_client_that_never_reads_stops_being_read_and_cannot_hold_up_the_drain() {
    const OFFERED: usize = 1_000_000;
    let mut server = Server::with_flags(&["--drain-timeout", "1s"]);
    server.admin().apply(shop::bundle()).await;
    let before = server.resident_bytes();
    let request = pb::DecideRequest { request_id: "x".repeat(120), ..from_json(&shop::refund(1)) };
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    let requests = stream::repeat(request).take(OFFERED).inspect(move |_| _ = counter.fetch_add(1, Relaxed));
    let _unread = server.admin().client.decisions().decide_stream(requests).await.unwrap();

    eventually("sending stalls", async || {
        let earlier = sent.load(Relaxed);
        tokio::time::sleep(Duration::from_secs(1)).await;
        sent.load(Relaxed) == earlier
    })
    .await;
    assert!(sent.load(Relaxed) < OFFERED / 10, "the server took {sent:?} requests");
    assert!(server.resident_bytes() < before + 64 * MIB, "from {before} to {}", server.resident_bytes());
    assert_eq!(server.admin().ok("Decide", shop::refund(1)).await["code"], "ALLOWED");
    server.stop().await;
}

/// Each version has its own tool capability, grant and deciding rule, so a mix of two would show in the answer.
fn policy(version: u64) -> Value {
    let (capability, id) = (format!("cap.v{version}"), format!("v{version}"));
    let when = json!({"field": "arguments.note", "operator": "not_matches", "value": format!("(a|b)*{version}")});
    json!({
        "tools": [{"key": "t", "required_capability": capability}],
        "agents": [{"name": "a", "capabilities": [capability], "tools": ["t"]}],
        "rules": [{"id": id, "when": when, "then": {"decision": "BLOCK"}}],
    })
}

#[tokio::test]
async fn a_policy_replaced_500_times_is_never_seen_mixed_and_memory_levels_off() {
    let server = Server::start();
    let (admin, done) = (server.admin(), AtomicBool::new(false));
    let first = admin.apply(policy(0)).await["revision"].as_u64().unwrap();
    let replace = async {
        let mut halfway = 0;
        for version in 1..=500 {
            admin.ok("Apply", json!({"bundle": policy(version), "prune": true})).await;
            halfway = if version == 250 { server.resident_bytes() } else { halfway };
        }
        done.store(true, Relaxed);
        halfway
    };
    let decide = async {
        let (mut stream, mut revisions) = (server.admin().stream().await.unwrap(), Vec::new());
        while !done.load(Relaxed) {
            for reply in stream.repeat(&json!({"agent": "a", "tool": "t", "arguments": {"note": "ab"}}), 8).await {
                assert_eq!(reply.code(), pb::Code::PolicyBlocked);
                assert_eq!(reply.rule_id, format!("v{}", reply.revision - first));
                revisions.push(reply.revision);
            }
        }
        revisions
    };
    let (halfway, mut revisions) = tokio::join!(replace, decide);
    assert!(revisions.is_sorted());
    revisions.dedup();
    assert!(revisions.len() > 50, "decisions saw only {} versions", revisions.len());
    assert!(server.resident_bytes() < halfway + 32 * MIB, "from {halfway} to {}", server.resident_bytes());
}
