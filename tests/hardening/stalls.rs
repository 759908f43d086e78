//! Clients that start and never finish. Those that never read are in `tests/server/load.rs`.

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tonic::Code;

use crate::{
    capped,
    raw::{Raw, STREAM, codes, decision, frame},
    support::{assert_mentions, assert_refused, in_time, shop},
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

#[tokio::test]
async fn an_unfinished_message_ends_its_stream_and_an_idle_stream_stays() {
    let server = capped(&["--admin-timeout", "2s"]);
    let (raw, key) = (Raw::connect(server.grpc(), 65_535).await, server.admin_key());
    let (mut idle, mut stalled) = (raw.open(STREAM, Some(&key), &[]).await, raw.open(STREAM, Some(&key), &[]).await);
    let request = decision(&shop::refund(1));
    idle.request.send_data(request.clone(), false).unwrap();
    stalled.request.send_data(request.slice(..10), false).unwrap();
    assert_refused(stalled.finish().await, Code::DeadlineExceeded, &["whole", "2s"]);
    idle.request.send_data(request, true).unwrap();
    assert_eq!(codes(&idle.finish().await.unwrap()).len(), 2);
}

#[tokio::test]
async fn a_reply_that_is_never_read_is_cut_off() {
    let server = capped(&["--admin-timeout", "2s"]);
    let raw = Raw::connect(server.grpc(), 1).await;
    let mut call = raw.open("/remit.v1.AdminService/ListCapabilities", Some(&server.admin_key()), &[]).await;
    call.request.send_data(frame(0, b""), true).unwrap();
    let mut body = in_time("a response", call.response).await.unwrap().into_body();
    assert_eq!(body.data().await.unwrap().unwrap().len(), 1);
    let reset = in_time("a reset", body.data()).await.unwrap().unwrap_err();
    assert_eq!(reset.reason(), Some(h2::Reason::CANCEL));
}
