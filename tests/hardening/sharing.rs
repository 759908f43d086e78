//! Calls that share a connection, as they do behind a proxy.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use h2::Reason;
use serde_json::json;
use tonic::Code;

use crate::{
    capped,
    raw::{DECIDE, Raw, STREAM, codes, decision, frame},
    support::{Server, assert_refused, shop},
};

const GZIP: [(&str, &str); 1] = [("grpc-encoding", "gzip")];

async fn start(stream_window: u32) -> (Server, Raw, String) {
    let server = capped(&[]);
    server.admin().apply(shop::bundle()).await;
    let (raw, key) = (Raw::connect(server.grpc(), stream_window).await, server.admin_key());
    (server, raw, key)
}

async fn assert_allowed(raw: &Raw, key: &str) {
    assert_eq!(codes(&raw.call(DECIDE, key, &[], decision(&shop::refund(1))).await.unwrap()), ["ALLOWED"]);
}

/// Lets the connection's task write what is waiting.
async fn flushed() {
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
}

#[tokio::test]
async fn calls_cancelled_while_the_server_stalls_end_alone_and_are_not_decided() {
    let (server, raw, key) = start(65_535).await;
    assert_allowed(&raw, &key).await;
    let mut bystander = raw.open(STREAM, Some(&key), &[]).await;
    server.freeze().await;
    let mut calls = Vec::new();
    for _ in 0..100 {
        let mut call = raw.open(DECIDE, Some(&key), &[("grpc-timeout", "1M")]).await;
        call.request.send_data(decision(&shop::refund(1)), true).unwrap();
        calls.push(call);
    }
    flushed().await;
    calls.iter_mut().for_each(|call| call.request.send_reset(Reason::CANCEL));
    flushed().await;
    server.signal("CONT");
    bystander.request.send_data(decision(&shop::refund(1)), true).unwrap();
    assert_eq!(codes(&bystander.finish().await.unwrap()), ["ALLOWED"]);
    assert_eq!(server.admin().verified().await["decisions"], 2);
}

#[tokio::test]
async fn a_call_whose_deadline_has_passed_is_not_decided() {
    let (server, raw, key) = start(65_535).await;
    let late = raw.call(DECIDE, &key, &[("grpc-timeout", "1n")], decision(&shop::refund(1))).await;
    assert_refused(late, Code::DeadlineExceeded, &["deadline"]);
    let unsent = raw.open(DECIDE, Some(&key), &[("grpc-timeout", "20m")]).await;
    assert_refused(unsent.finish().await, Code::DeadlineExceeded, &["deadline"]);
    assert_allowed(&raw, &key).await;
    assert_eq!(server.admin().verified().await["decisions"], 1);
}

#[tokio::test]
async fn streams_that_are_not_read_hold_up_no_other_call_and_lose_nothing() {
    let (_server, raw, key) = start(1024).await;
    let call = decision(&shop::refund(1));
    let mut in_small_frames = raw.open(STREAM, Some(&key), &[]).await;
    for index in 1..=15_000 {
        in_small_frames.request.send_data(call.clone(), index == 15_000).unwrap();
    }
    // Together these are more than a connection's window used to be.
    let mut large = Vec::new();
    for _ in 0..6 {
        let mut stream = raw.open(STREAM, Some(&key), &[]).await;
        stream.request.send_data(call.repeat((2 << 20) / call.len()).into(), false).unwrap();
        large.push(stream);
    }
    for _ in 0..5 {
        flushed().await;
        assert_allowed(&raw, &key).await;
    }
    assert_eq!(codes(&in_small_frames.finish().await.unwrap()), ["ALLOWED"; 15_000]);
}

fn gzipped(message: &[u8]) -> bytes::Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(message).unwrap();
    frame(1, &encoder.finish().unwrap())
}

#[tokio::test]
async fn gzip_is_read_within_the_size_limit() {
    let (_server, raw, key) = start(65_535).await;
    let plain = |amount: u32| {
        let arguments = json!({"amount": amount, "note": "x".repeat(100_000)}).to_string();
        decision(&json!({"agent": "finance", "tool": "refund", "arguments_json": arguments}))
    };
    let packed = |amount| gzipped(&plain(amount)[5..]);
    assert_eq!(codes(&raw.call(DECIDE, &key, &GZIP, packed(1)).await.unwrap()), ["ALLOWED"]);
    let mixed = [packed(900), packed(1), plain(900), packed(1)].concat().into();
    let answers = codes(&raw.call(STREAM, &key, &GZIP, mixed).await.unwrap());
    assert_eq!(answers, ["POLICY_BLOCKED", "ALLOWED", "POLICY_BLOCKED", "ALLOWED"]);
    for path in ["/remit.v1.AdminService/ListAgents", "/grpc.health.v1.Health/Check"] {
        raw.call(path, &key, &GZIP, gzipped(b"")).await.unwrap();
    }

    // Each member of a gzip file is inflated in turn.
    let bomb = frame(1, &gzipped(&vec![0; 1 << 20])[5..].repeat(1000));
    assert_refused(raw.call(DECIDE, &key, &GZIP, bomb).await, Code::OutOfRange, &["16777216"]);
    assert_refused(raw.call(DECIDE, &key, &GZIP, frame(1, b"not gzip at all")).await, Code::Internal, &["decompress"]);
    assert_refused(
        raw.call(DECIDE, &key, &[("grpc-encoding", "zstd")], packed(1)).await,
        Code::Unimplemented,
        &["gzip"],
    );
}
