//! The gateway over Streamable HTTP.

use std::process::Stdio;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use remit::{
    transport::http_client,
    upstream::{
        endpoint::read_text,
        sse::{Events, is_event_stream},
    },
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    process::Child,
};

use crate::{
    fixture::{Fixture, call, outcome, request},
    support::{column, eventually, in_time},
};

struct Proxy {
    url: String,
    _gateway: Child,
}

impl Proxy {
    async fn start(fixture: &Fixture) -> Self {
        let upstream = fixture.mock.over_http();
        let flags = ["--listen", "127.0.0.1:0", "--upstream", &upstream, "--allow-origin", "https://app.test"];
        let mut gateway = fixture.gateway(&flags).await.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(gateway.stderr.as_mut().unwrap()).lines();
        let line = in_time("its address", lines.next_line()).await.unwrap().unwrap();
        Self { url: line.split_once("listening on ").expect(&line).1.into(), _gateway: gateway }
    }

    async fn send(&self, method: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response<Incoming> {
        let usual =
            [("authorization", "Bearer upstream-token"), ("mcp-session-id", "s1"), ("accept", "text/event-stream")];
        let request = Request::builder().method(method).uri(&self.url);
        let request = usual.iter().chain(headers).fold(request, |request, (name, value)| request.header(*name, *value));
        in_time("a response", http_client::new().request(request.body(body.into().into()).unwrap())).await.unwrap()
    }

    /// The status, and the messages in the body.
    async fn post(&self, headers: &[(&str, &str)], body: impl Into<Bytes>) -> (u16, Vec<Value>) {
        let (head, body) = self.send("POST", headers, body).await.into_parts();
        let mut texts = Vec::new();
        if is_event_stream(&head.headers) {
            let mut events = Events::new(body);
            while let Some(event) = events.read().await.unwrap() {
                texts.extend(event.data);
            }
        } else {
            texts.push(read_text(body).await.unwrap());
        }
        let messages = texts.iter().filter(|it| !it.is_empty()).map(|it| serde_json::from_str(it).unwrap());
        (head.status.as_u16(), messages.collect())
    }
}

#[tokio::test]
async fn calls_are_decided_and_lists_filtered_in_json_and_in_events() {
    let fixture = Fixture::new().await;
    for sse in [false, true] {
        fixture.mock.set("sse", json!(sse));
        let proxy = Proxy::start(&fixture).await;
        let progress = json!({"jsonrpc": "2.0", "method": "notifications/progress"});
        let (status, messages) =
            proxy.post(&[("mcp-name", "pay")], call(1, "pay", json!({"send": [progress]})).to_string()).await;
        assert_eq!((status, outcome(messages.last().unwrap())), (200, "ran pay"));
        assert_eq!(messages.contains(&progress), sse);
        let (_, messages) = proxy.post(&[], request(2, "tools/list", json!({})).to_string()).await;
        assert_eq!(column(&messages[0]["result"]["tools"], "name"), ["read"]);
        assert_eq!(proxy.post(&[], progress.to_string()).await, (202, vec![]));
    }
}

#[tokio::test]
async fn a_forbidden_call_is_denied_however_it_is_dressed() {
    let fixture = Fixture::new().await;
    let (proxy, erase) = (Proxy::start(&fixture).await, call(1, "erase", json!({})).to_string());
    for headers in [&[("content-type", "APPLICATION/JSON")][..], &[("content-type", "text/plain")], &[]] {
        let (status, messages) = proxy.post(headers, erase.clone()).await;
        assert_eq!((status, outcome(&messages[0])), (200, "TOOL_NOT_AUTHORIZED"));
    }
    for body in [format!(" [{erase}]").into_bytes(), erase[..30].into(), b"\xff\xfe".into()] {
        let (status, messages) = proxy.post(&[], body).await;
        assert_eq!((status, outcome(&messages[0])), (403, "INVALID_REQUEST"));
    }
    fixture.logged_refusal("batch").await;
    assert!(fixture.mock.calls().is_empty());
}

#[tokio::test]
async fn web_pages_are_kept_out() {
    let fixture = Fixture::new().await;
    let proxy = Proxy::start(&fixture).await;
    for (header, expected) in [
        (("origin", "https://other.test"), 403),
        (("origin", "null"), 403),
        (("host", "rebound.test"), 403),
        (("origin", "https://app.test"), 200),
    ] {
        assert_eq!(proxy.post(&[header], call(1, "read", json!({})).to_string()).await.0, expected, "{header:?}");
    }
    assert_eq!(fixture.mock.calls().len(), 1);
}

#[tokio::test]
async fn the_client_learns_that_its_session_has_expired() {
    let fixture = Fixture::new().await;
    fixture.mock.set("expired", json!(true));
    assert_eq!(Proxy::start(&fixture).await.post(&[], call(1, "read", json!({})).to_string()).await.0, 404);
}

#[tokio::test]
async fn changes_are_announced_though_the_server_has_no_stream() {
    let fixture = Fixture::new().await;
    let proxy = Proxy::start(&fixture).await;
    let mut events = Events::new(proxy.send("GET", &[], "").await.into_body());
    fixture.cli("mcp approve crm --agent bot --all").ok();
    let event = in_time("an event", events.read()).await.unwrap().unwrap();
    assert_eq!(event.data.unwrap(), r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#);
}

#[tokio::test]
async fn a_client_cannot_speak_for_remit_to_the_server() {
    let fixture = Fixture::new().await;
    let forged = [("X-Remit-Agent", "boss"), ("x-remit-passport", "secret")];
    let (status, messages) = Proxy::start(&fixture).await.post(&forged, call(1, "read", json!({})).to_string()).await;
    assert_eq!((status, outcome(&messages[0])), (200, "ran read"));
}

#[tokio::test]
async fn unfinished_requests_share_one_bound_and_give_their_room_back() {
    let fixture = Fixture::new().await;
    let proxy = Proxy::start(&fixture).await;
    let address = proxy.url.trim_start_matches("http://").trim_end_matches("/mcp");
    let head = "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 16000000\r\n\r\n";
    let (unfinished, mut sockets) = (head.to_owned() + &" ".repeat(15 << 20), Vec::new());
    for _ in 0..5 {
        let mut socket = TcpStream::connect(address).await.unwrap();
        // The one that is refused is hung up on.
        let _ = in_time("a write", socket.write_all(unfinished.as_bytes())).await;
        sockets.push(socket);
    }
    fixture.logged_refusal("too many bytes").await;
    drop(sockets);
    fixture.logged_refusal("did not arrive whole").await;
    let large = call(1, "read", json!({})).to_string() + &" ".repeat(5 << 20);
    eventually("there is room again", async || proxy.post(&[], large.clone()).await.0 == 200).await;
}
