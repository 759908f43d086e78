//! What a write costs those who watch.

use remit::pb;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{Server, assert_refused, in_time, shop};

async fn looks(server: &Server, key: &str) -> u64 {
    let mut socket = TcpStream::connect(server.http()).await.unwrap();
    let request =
        format!("GET /metrics HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nConnection: close\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut metrics = String::new();
    socket.read_to_string(&mut metrics).await.unwrap();
    metrics.lines().find_map(|line| line.strip_prefix("remit_watch_looks_total ")).expect(&metrics).parse().unwrap()
}

#[tokio::test]
async fn a_write_wakes_only_the_watchers_that_it_affects() {
    let server = Server::with_bundle(shop::bundle()).await;
    let admin = server.admin();
    let monitor = admin.with_scopes(&["metrics:read"]).await.secret;
    admin.ok("CreateAgent", json!({"agent": {"name": "other", "capabilities": ["other.do"]}})).await;
    let made = admin.ok("CreateApiKey", json!({"api_key": {"name": "gateway", "scopes": ["decide"]}})).await;
    let gateway = crate::support::Api::new(server.grpc(), made["secret"].as_str().unwrap());
    let watch = async |agent: &str| {
        let request =
            pb::HandshakeRequest { agent: agent.into(), declared_tools: vec!["new".into()], ..Default::default() };
        let response = gateway.client.handshakes().watch(request).await.unwrap();
        assert_eq!(response.metadata().get("remit-scopes").unwrap(), "decide");
        let mut views = response.into_inner();
        views.message().await.unwrap();
        views
    };
    let (mut other, mut idle) = (watch("other").await, Vec::new());
    for _ in 0..100 {
        idle.push(watch("finance").await);
    }
    let mut next = async || in_time("a view", other.message()).await;

    let before = looks(&server, &monitor).await;
    admin.ok("CreateTool", json!({"tool": {"key": "unrelated", "required_capability": "other.do"}})).await;
    admin.ok("AuthorizeTool", json!({"agent": "other", "tool": "unrelated"})).await;
    assert_eq!(next().await.unwrap().unwrap().authorized_tools.len(), 1);
    admin.ok("UpdateTool", json!({"id": "unrelated", "tool": {"status": "DISABLED"}})).await;
    assert_eq!(next().await.unwrap().unwrap().authorized_tools.len(), 0);
    let woken = looks(&server, &monitor).await - before;
    assert!(woken < 10, "{woken} looks");

    admin.ok("CreateTool", json!({"tool": {"key": "new", "required_capability": "other.do"}})).await;
    assert_eq!(next().await.unwrap().unwrap().unauthorized_tools[0].code(), pb::Code::ToolNotAuthorized);
    admin.ok("DeleteApiKey", json!({"id": made["id"]})).await;
    assert_refused(next().await, tonic::Code::Unauthenticated, &["revoked"]);
}
