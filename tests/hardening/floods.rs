//! Floods, under a memory cap and default settings. Through each, a bystander decides and an admin revokes.

use futures_util::{StreamExt, stream::FuturesUnordered};
use prost::Message;
use remit::pb;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tonic::Code;

use crate::{
    capped,
    raw::{APPLY, Call, DECIDE, Raw, STREAM, codes, frame},
    support::{Api, Server, assert_mentions, assert_refused, eventually, in_time, shop},
};

const MIB: usize = 1 << 20;

struct Scene {
    server: Server,
    bystander: String,
    /// The key that floods.
    key: String,
    key_id: Value,
}

impl Scene {
    async fn new(flags: &[&str], scope: &str) -> Self {
        let server = capped(flags);
        let admin = server.admin();
        admin.apply(shop::bundle()).await;
        let made = admin.ok("CreateApiKey", json!({"api_key": {"name": "flood", "scopes": [scope]}})).await;
        let bystander = admin.with_scopes(&["decide"]).await.secret;
        Self { server, bystander, key: made["secret"].as_str().unwrap().into(), key_id: made["id"].clone() }
    }

    async fn connect(&self) -> Raw {
        Raw::connect(self.server.grpc(), 65_535).await
    }

    /// Each on a new connection.
    async fn others_are_served(&self) {
        let bystander = Api::new(self.server.grpc(), &self.bystander);
        assert_eq!(bystander.ok("Decide", shop::refund(1)).await["code"], "ALLOWED");
        assert_eq!(bystander.code("finance", "refund", json!({"amount": 1, "note": "x".repeat(MIB)})).await, "ALLOWED");
        bystander.ok("Handshake", json!({"agent": "finance"})).await;
        assert!(self.server.is_serving("").await);
        self.server.admin().ok("DeleteApiKey", json!({"id": self.key_id})).await;
        eprintln!("resident: {} MiB", self.server.resident_bytes() >> 20);
    }

    async fn post(&self, path: &str, key: &str, body: &[u8]) -> String {
        let mut socket = TcpStream::connect(self.server.http()).await.unwrap();
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            body.len().max(1)
        );
        socket.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
        let mut answer = String::new();
        in_time("an answer", socket.read_to_string(&mut answer)).await.unwrap();
        answer
    }
}

/// Waits until `count` of these unfinished calls have been refused for want of room, and returns the rest.
async fn refused(calls: Vec<Call>, count: usize) -> impl Sized {
    let mut calls: FuturesUnordered<_> = calls.into_iter().map(Call::finish).collect();
    for _ in 0..count {
        assert_refused(calls.next().await.unwrap(), Code::ResourceExhausted, &["retry"]);
    }
    calls
}

/// 20 MB of agents with nothing in them, which take gigabytes once they are decoded.
fn hollow_bundle() -> bytes::Bytes {
    let agent = pb::Bundle { agents: vec![pb::Agent::default()], ..Default::default() }.encode_to_vec();
    let mut request = pb::ApplyRequest { bundle: Some(Default::default()), ..Default::default() }.encode_to_vec();
    request.truncate(1);
    prost::encoding::encode_varint(20_000_000, &mut request);
    request.extend(agent.repeat(20_000_000 / agent.len()));
    frame(0, &request)
}

#[tokio::test]
async fn a_call_without_its_scope_is_refused_before_any_body_is_sent() {
    let scene = Scene::new(&[], "decide").await;
    let raw = scene.connect().await;
    let unused = scene.server.admin().with_scopes(&["metrics:read"]).await.secret;
    for method in remit::internals::transport::all() {
        let call = raw.open(&remit::internals::transport::path(&method), Some(&unused), &[]).await;
        assert_refused(call.finish().await, Code::PermissionDenied, &["scope"]);
    }
    assert_refused(raw.call(APPLY, &scene.key, &[], hollow_bundle()).await, Code::PermissionDenied, &["policy:manage"]);
    assert_mentions(&scene.post("/v1/apply", &scene.key, b"").await, &["403", "policy:manage"]);
    scene.others_are_served().await;
}

#[tokio::test]
async fn a_message_that_would_decode_to_gigabytes_is_refused_whoever_sends_it() {
    let scene = Scene::new(&[], "admin:read").await;
    let sent = scene.connect().await.call(APPLY, &scene.key, &[], hollow_bundle()).await;
    assert_refused(sent, Code::OutOfRange, &["max_bundle_size"]);
    let hollow = format!(r#"{{"bundle":{{"agents":[{}{{}}]}}}}"#, "{},".repeat(2_000_000));
    assert_mentions(&scene.post("/v1/apply", &scene.key, hollow.as_bytes()).await, &["400", "max_bundle_size"]);
    scene.others_are_served().await;
}

#[tokio::test]
async fn a_bundle_too_large_to_decode_is_refused_on_its_header() {
    let scene = Scene::new(&[], "admin:read").await;
    let mut call = scene.connect().await.open(APPLY, Some(&scene.key), &[]).await;
    call.request.send_data([&[0][..], &(129 * MIB as u32).to_be_bytes()].concat().into(), false).unwrap();
    assert_refused(call.finish().await, Code::OutOfRange, &[&(128 * MIB).to_string()]);
}

#[tokio::test]
async fn calls_with_no_bodies_cannot_block_their_own_revocation() {
    let scene = Scene::new(&[], "decide").await;
    let mut calls = Vec::new();
    for raw in [scene.connect().await, scene.connect().await] {
        for _ in 0..600 {
            calls.push(raw.open("/remit.v1.HandshakeService/Handshake", Some(&scene.key), &[]).await);
        }
    }
    let _held = refused(calls, 1200 - 1024).await;
    scene.others_are_served().await;
}

#[tokio::test]
async fn admin_calls_that_were_given_up_count_until_their_work_is_done() {
    const LIST: &str = "/remit.v1.AdminService/ListRules";
    let scene = Scene::new(&[], "admin:read").await;
    let prompt = || hex::encode((0..40_000).map(|_| rand::random()).collect::<Vec<u8>>());
    let agents = (0..50).map(|index| json!({"name": format!("a{index}"), "system_prompt": prompt()}));
    scene.server.admin().apply(json!({"agents": agents.collect::<Vec<_>>()})).await;
    // Backups that nobody reads take every thread that reads.
    let (stalled, mut backups) = (Raw::connect(scene.server.grpc(), 1).await, Vec::new());
    for _ in 0..12 {
        let mut call = stalled.open("/remit.v1.AdminService/Backup", Some(&scene.server.admin_key()), &[]).await;
        call.request.send_data(frame(0, b""), true).unwrap();
        backups.push(in_time("a backup", call.response).await.unwrap());
    }
    let raw = scene.connect().await;
    let list = || raw.call(LIST, &scene.key, &[("grpc-timeout", "1S")], frame(0, b""));
    let is_refused = |answer: &Result<_, tonic::Status>| answer.as_ref().unwrap_err().code() == Code::ResourceExhausted;
    let mut refusals = 0;
    for _ in 0..3 {
        refusals +=
            futures_util::future::join_all((0..500).map(|_| list())).await.into_iter().filter(is_refused).count();
    }
    assert!((1..=1500 - 1024).contains(&refusals), "{refusals}");
}

#[tokio::test]
async fn unfinished_large_calls_get_only_their_keys_share() {
    let scene = Scene::new(&["--decide-timeout", "5m"], "decide").await;
    let unfinished = frame(0, &vec![0; 4 * MIB]).slice(..4 * MIB);
    let (raw, mut calls) = (scene.connect().await, Vec::new());
    for _ in 0..200 {
        let mut call = raw.open(DECIDE, Some(&scene.key), &[]).await;
        call.request.send_data(unfinished.clone(), false).unwrap();
        calls.push(call);
    }
    let _held = refused(calls, 170).await;
    scene.others_are_served().await;
}

#[tokio::test]
async fn callers_with_no_key_get_a_small_share_and_never_fail_a_health_check() {
    let scene = Scene::new(&["--decide-timeout", "5m"], "decide").await;
    let symbol = b"remit.v1.AdminService";
    let ask = frame(0, &[&[4 << 3 | 2, symbol.len() as u8][..], symbol].concat()).repeat(50);
    let (mut streams, mut checks) = (Vec::new(), Vec::new());
    for _ in 0..50 {
        let raw = Raw::connect(scene.server.grpc(), 1).await;
        for _ in 0..50 {
            let mut stream = raw.open("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", None, &[]).await;
            let _ = stream.request.send_data(ask.clone().into(), false);
            streams.push(stream);
            checks.push(raw.open("/grpc.health.v1.Health/Check", None, &[]).await);
        }
    }
    let _held = refused(checks, 900).await;
    scene.others_are_served().await;
}

#[tokio::test]
async fn neither_idle_connections_nor_one_keys_take_every_place() {
    let scene = Scene::new(&["--max-connections", "20"], "decide").await;
    let (mut keyed, mut idle) = (Vec::new(), Vec::new());
    for _ in 0..20 {
        let api = Api::new(scene.server.grpc(), &scene.key);
        api.ok("Decide", shop::refund(1)).await;
        keyed.push(api);
    }
    let mut stream = Api::new(scene.server.grpc(), &scene.bystander).stream().await.unwrap();
    for _ in 0..4 {
        idle.push(TcpStream::connect(scene.server.grpc()).await.unwrap());
    }
    // This waits behind the idle ones, so by its answer each has had its seat.
    eventually("a newcomer is served", async || scene.server.admin().call("ListRules", json!({})).await.is_ok()).await;
    assert_eq!(stream.ask(&shop::refund(1)).await["code"], "ALLOWED");
    scene.others_are_served().await;
}

#[tokio::test]
async fn replies_that_are_never_read_get_only_their_keys_share() {
    let scene = Scene::new(&[], "admin:read").await;
    let agents = (0..50).map(|index| json!({"name": format!("a{index}"), "system_prompt": "x".repeat(80_000)}));
    scene.server.admin().apply(json!({"agents": agents.collect::<Vec<_>>()})).await;
    let (raw, mut unread, mut refusals) = (scene.connect().await, Vec::new(), 0);
    for _ in 0..40 {
        let mut call = raw.open("/remit.v1.AdminService/Export", Some(&scene.key), &[]).await;
        call.request.send_data(frame(0, b""), true).unwrap();
        let response = in_time("an export", call.response).await.unwrap();
        refusals += usize::from(response.headers().get("grpc-status").is_some_and(|status| status == "8"));
        unread.push(response);
    }
    assert!((10..20).contains(&refusals), "{refusals}");
    scene.others_are_served().await;
}

#[tokio::test]
async fn decisions_that_were_made_are_answered_though_their_key_has_no_room() {
    let scene = Scene::new(&["--decide-timeout", "5m"], "decide").await;
    let raw = scene.connect().await;
    let mut stream = raw.open(STREAM, Some(&scene.key), &[]).await;
    // Each of these takes about 20 KiB of the key's share, on its headers alone.
    let (padding, mut calls) = ("x".repeat(12_000), Vec::new());
    for _ in 0..8 {
        let raw = scene.connect().await;
        for _ in 0..1000 {
            calls.push(raw.open(DECIDE, Some(&scene.key), &[("x-padding", &padding)]).await);
        }
    }
    let _held = refused(calls, 100).await;
    stream.request.send_data(frame(0, b"").repeat(500).into(), true).unwrap();
    assert_eq!(codes(&stream.finish().await.unwrap()).len(), 500);
}

/// Without the cap, since the write itself takes more memory than that.
#[tokio::test]
#[ignore = "slow in a debug build; run it with --release"]
async fn a_bundle_of_50_000_agents_is_admitted_and_applies() {
    let server = Server::start();
    let tool = |index: usize| format!("tool_{}", index % 100);
    let tools = (0..100).map(|index| pb::Tool {
        key: tool(index),
        required_capability: "thing.do".into(),
        ..Default::default()
    });
    let agents = (0..50_000).map(|index| pb::Agent {
        name: format!("agent-{index}"),
        capabilities: vec![pb::Grant { r#ref: "thing.do".into(), ..Default::default() }],
        labels: [("team".into(), format!("team-{}", index % 50))].into(),
        tools: (index..index + 10).map(tool).collect(),
        ..Default::default()
    });
    let bundle =
        pb::Bundle { name: "fleet".into(), tools: tools.collect(), agents: agents.collect(), ..Default::default() };
    let request = pb::ApplyRequest { bundle: Some(bundle), ..Default::default() };
    assert!(server.admin().client.admin().apply(request).await.unwrap().get_ref().created >= 50_100);
}
