//! grpcio and grpc-js, directly and through Envoy, with callers who cancel or stall beside one who does neither.
//! `.ci/run envoy-peers grpc-peers interop` installs them and runs this.

#[path = "../peers.rs"]
mod peers;

use std::{fs, process::Command};

use prost::Message;
use remit::pb;
use serde_json::{Value, json};

use self::peers::{Running, free_port, source};
use crate::support::{Server, assert_has, from_json, run, shop};

fn python() -> Command {
    let mut command = Command::new(source("target/tools/grpc/bin/python"));
    command.arg(source("tests/interop/grpc/client.py"));
    command
}

fn node() -> Command {
    let mut command = Command::new("node");
    command.arg(source("tests/interop/grpc/client.mjs"));
    command
}

async fn proxy(server: &Server) -> (Running, String) {
    let (port, config) = (free_port(), fs::read_to_string(source("tests/interop/grpc/envoy.yaml")).unwrap());
    let config = config
        .replace("PROXY_PORT", &port.to_string())
        .replace("REMIT_PORT", server.grpc().rsplit_once(':').unwrap().1);
    (Running::envoy(&server.file("envoy.yaml", config), port).await, format!("127.0.0.1:{port}"))
}

fn share_a_connection(mut client: Command, server: &Server, address: &str) {
    let encoded = |request: &Value| hex::encode(from_json::<pb::DecideRequest>(request).encode_to_vec());
    let long = json!({"agent": "finance", "tool": "refund", "arguments": {"amount": 1, "note": "x".repeat(20_000)}});
    client.args([address, &server.admin_key(), &server.pid().to_string(), &encoded(&shop::refund(1)), &encoded(&long)]);
    let seen = run(&mut client, "").ok().json();
    assert_has(&seen, json!({"read_late": 60_000}));
    // The first few may have been answered before the signal had stopped the server.
    assert!(seen["failures"].as_u64().unwrap() > 25, "{seen}");
    let code =
        |reply: &Value| pb::DecideResponse::decode(&*hex::decode(reply.as_str().unwrap()).unwrap()).unwrap().code();
    assert_eq!(seen["replies"].as_array().unwrap().iter().map(code).collect::<Vec<_>>(), [pb::Code::Allowed; 4]);
}

async fn directly_and_through_envoy(client: fn() -> Command) {
    let server = Server::with_bundle(shop::bundle()).await;
    share_a_connection(client(), &server, server.grpc());
    let (_envoy, address) = proxy(&server).await;
    share_a_connection(client(), &server, &address);
}

#[tokio::test]
#[ignore = "needs Envoy and grpcio; run .ci/run tools envoy-peers grpc-peers interop"]
async fn with_grpcio_no_caller_ends_anothers_calls() {
    directly_and_through_envoy(python).await;
}

#[tokio::test]
#[ignore = "needs Envoy and grpc-js; run .ci/run tools envoy-peers grpc-peers interop"]
async fn with_grpc_js_no_caller_ends_anothers_calls() {
    directly_and_through_envoy(node).await;
}
