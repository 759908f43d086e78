//! The gateway over Streamable HTTP.

use remit::internals::upstream::Events;
use serde_json::json;

use crate::{
    fixture::{Fixture, call, outcome, request},
    proxy::Proxy,
    support::{column, in_time},
};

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
    let proxy = Proxy::start(&fixture).await;
    fixture.mock.set("expired", json!(true));
    assert_eq!(proxy.post(&[], call(1, "read", json!({})).to_string()).await.0, 404);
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
