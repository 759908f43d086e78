//! Clients that start and never finish. Those that never read are in `tests/server/load.rs`.

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    capped,
    support::{assert_mentions, in_time, shop},
};

async fn sent(address: &str, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(bytes).await.unwrap();
    socket
}

async fn until_closed(mut socket: TcpStream) -> String {
    let mut answer = Vec::new();
    // A reset is a way to be closed too.
    let _ = in_time("the server to hang up", socket.read_to_end(&mut answer)).await;
    String::from_utf8_lossy(&answer).into()
}

#[tokio::test]
async fn connections_that_ask_for_nothing_give_their_places_back() {
    let server = capped(&["--max-connections", "4"]);
    let stalled = [
        sent(server.grpc(), b"").await,
        sent(server.grpc(), b"PRI * HTTP/2.0\r\n").await,
        sent(server.grpc(), b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await,
        sent(server.grpc(), b"POST /v1/decide HTTP/1.1\r\nHost: x\r\n").await,
    ];
    server.admin().ok("Export", json!({})).await;
    for socket in stalled {
        until_closed(socket).await;
    }
}

#[tokio::test]
async fn bodies_that_never_end_time_out_and_hold_no_one_up() {
    let server = capped(&["--decide-timeout", "2s"]);
    let admin = server.admin();
    admin.apply(shop::bundle()).await;
    let key = server.admin_key();
    let start = format!(
        "POST /v1/decide HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nContent-Length: 16000000\r\n\r\n{{"
    );
    let mut stalled = Vec::new();
    for _ in 0..200 {
        stalled.push(sent(server.http(), start.as_bytes()).await);
    }
    assert_eq!(admin.ok("Decide", shop::refund(1)).await["code"], "ALLOWED");
    for socket in stalled {
        assert_mentions(&until_closed(socket).await, &["503", "2s"]);
    }
}
