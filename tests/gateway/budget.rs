//! The bytes that the HTTP gateway holds.

use futures_util::{StreamExt, stream::FuturesUnordered};
use http_body_util::BodyExt;
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{
    fixture::{Fixture, call, outcome},
    mock::LARGE_BYTES,
    proxy::Proxy,
    support::{eventually, in_time},
};

const BUDGET_BYTES: usize = 128 << 20;

#[tokio::test]
async fn unread_results_make_large_ones_wait_and_small_ones_pass() {
    // An event's size is not known ahead, so it starts only when there is room for the largest, of 64 MiB.
    for (sse, fitting) in [(false, BUDGET_BYTES / LARGE_BYTES - 1), (true, BUDGET_BYTES / 2 / LARGE_BYTES)] {
        let fixture = Fixture::new().await;
        fixture.mock.set("sse", json!(sse));
        let proxy = Proxy::start(&fixture).await;
        let start_reading = async || {
            let large = call(1, "read", json!({"want": "large result"})).to_string();
            let mut body = proxy.send("POST", &[], large).await.into_body();
            let first = in_time("its start", body.frame()).await.unwrap().unwrap().into_data().unwrap();
            (first.len(), body)
        };
        let mut waiting: FuturesUnordered<_> = (0..fitting + 2).map(|_| start_reading()).collect();
        let mut unread: Vec<_> = waiting.by_ref().take(fitting).collect().await;

        let small_calls = async {
            eventually("all are asked", async || fixture.mock.calls().len() == fitting + 2).await;
            for _ in 0..20 {
                assert_eq!(outcome(&proxy.post(&[], call(2, "read", json!({})).to_string()).await.1[0]), "ran read");
            }
        };
        tokio::select! {
            () = small_calls => {}
            _ = waiting.next() => panic!("more than {fitting} results are held"),
        }

        // Room comes back from a result that is read, and from one that is given up.
        let (first, rest) = unread.pop().unwrap();
        assert!(first + rest.collect().await.unwrap().to_bytes().len() > LARGE_BYTES);
        let _next = waiting.next().await;
        unread.pop();
        assert!(waiting.next().await.is_some());
    }
}

#[tokio::test]
async fn unfinished_requests_hold_up_no_small_call_and_give_their_room_back() {
    let fixture = Fixture::new().await;
    let proxy = Proxy::start(&fixture).await;
    let address = proxy.url.trim_start_matches("http://").trim_end_matches("/mcp");
    let token = &proxy.token;
    let head =
        format!("POST / HTTP/1.1\r\nHost: localhost\r\nX-Remit-Token: {token}\r\nContent-Length: 16000000\r\n\r\n");
    let (unfinished, mut sockets) = (head + &" ".repeat(15 << 20), Vec::new());
    for _ in 0..4 {
        let mut socket = TcpStream::connect(address).await.unwrap();
        in_time("a write", socket.write_all(unfinished.as_bytes())).await.unwrap();
        sockets.push(socket);
    }
    let small = call(1, "read", json!({})).to_string();
    let mut large = Box::pin(proxy.post(&[], small.clone() + &" ".repeat(5 << 20)));
    let small_calls = async {
        for _ in 0..20 {
            assert_eq!(proxy.post(&[], small.clone()).await.0, 200);
        }
    };
    tokio::select! {
        () = small_calls => {}
        _ = &mut large => panic!("a request passed though there was no room"),
    }
    drop(sockets);
    assert_eq!(large.await.0, 200);
    fixture.logged_refusal("did not arrive whole").await;
}
