//! Who may use the gateway, and which API key it may use.

use std::{fs, os::unix::fs::PermissionsExt};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use crate::{
    fixture::{Fixture, call},
    proxy::Proxy,
    support::{Launch, eventually, in_time, run},
};

async fn status(proxy: &Proxy, headers: &[(&str, &str)]) -> u16 {
    proxy.send("POST", headers, call(1, "read", json!({})).to_string()).await.status().as_u16()
}

#[tokio::test]
async fn a_client_needs_the_token_which_is_private_and_outlasts_a_restart() {
    let fixture = Fixture::new().await;
    let mut command = Proxy::command(&fixture, &[]).await;
    let proxy = Proxy::of(&mut command).await;
    let file = proxy.token_file.clone().unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for wrong in ["", "guess", &proxy.token[1..]] {
        assert_eq!(status(&proxy, &[("x-remit-token", wrong)]).await, 401);
    }
    assert_eq!(proxy.send("GET", &[("x-remit-token", "")], "").await.status(), 401);
    assert!(fixture.mock.calls().is_empty());

    let (token, session) = (proxy.token.clone(), proxy.session.clone());
    drop(proxy);
    let restarted = Proxy::of(&mut command).await;
    assert_eq!(status(&restarted, &[("x-remit-token", &token), ("mcp-session-id", &session)]).await, 200);
}

#[tokio::test]
async fn a_token_sent_as_the_bearer_does_not_reach_the_server() {
    let fixture = Fixture::new().await;
    fixture.mock.set("open", json!(true));
    let proxy = Proxy::start(&fixture).await;
    let bearer = format!("bearer {}", proxy.token);
    let headers = [("x-remit-token", ""), ("authorization", &bearer)];
    let session = proxy.open_session(&headers).await;
    assert_eq!(status(&proxy, &[headers[0], headers[1], ("mcp-session-id", &session)]).await, 200);
    assert_eq!(fixture.mock.get("authorization"), json!(null));
}

#[tokio::test]
async fn idle_connections_with_no_token_make_way_for_a_client() {
    let fixture = Fixture::new().await;
    let proxy = Proxy::start(&fixture).await;
    let (address, mut idle) = (proxy.url.trim_start_matches("http://").trim_end_matches("/mcp"), Vec::new());
    for _ in 0..520 {
        idle.push(tokio::net::TcpStream::connect(address).await.unwrap());
    }
    // Well before the idle ones would time out by themselves.
    let answered = tokio::time::timeout(std::time::Duration::from_secs(15), status(&proxy, &[])).await;
    assert_eq!(answered, Ok(200));
}

#[tokio::test]
async fn tokens_can_be_turned_off() {
    let fixture = Fixture::new().await;
    let proxy = Proxy::of(&mut Proxy::command(&fixture, &["--no-token"]).await).await;
    assert_eq!((status(&proxy, &[]).await, proxy.token_file), (200, None));
}

#[tokio::test]
async fn a_session_serves_only_the_client_that_opened_it() {
    let fixture = Fixture::new().await;
    fixture.mock.set("open", json!(true));
    let (file, [ann, bob]) = (fixture.dir.path().join("tokens.txt"), ["a", "b"].map(|it| it.repeat(32)));
    fs::write(&file, format!("{ann}\r\n# Bob\r\n{bob}\r\n")).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    let proxy = Proxy::of(&mut Proxy::command(&fixture, &["--token-file", file.to_str().unwrap()]).await).await;
    for other in [("x-remit-token", &*bob), ("authorization", "Bearer another"), ("mcp-session-id", "s1")] {
        assert_eq!(status(&proxy, &[other]).await, 404, "{other:?}");
        assert_eq!(proxy.send("DELETE", &[other], "").await.status(), 404, "{other:?}");
    }
    assert!(fixture.mock.calls().is_empty());

    let jwt = |sub: &str, exp: u32| {
        format!("Bearer e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(json!({"sub": sub, "exp": exp}).to_string()))
    };
    let session = proxy.open_session(&[("authorization", &jwt("ann", 1))]).await;
    for (token, expected) in [(jwt("ann", 2), 200), (jwt("bob", 1), 404)] {
        assert_eq!(status(&proxy, &[("authorization", &token), ("mcp-session-id", &session)]).await, expected);
    }
}

#[tokio::test]
async fn both_gateways_refuse_a_key_with_more_than_decide() {
    let fixture = Fixture::new().await;
    let wide = fixture.server.admin().with_scopes(&["decide", "approval:decide"]).await.secret;
    let (upstream, marker) = (fixture.mock.over_http(), fixture.dir.path().join("started"));
    for key in [fixture.server.admin_key(), wide] {
        for rest in
            [&["--", "touch", marker.to_str().unwrap()][..], &["--listen", "127.0.0.1:0", "--upstream", &upstream]]
        {
            let mut command = fixture.gateway(rest).await;
            let advice = "remit keys create gateway --scope decide --agent bot";
            run(command.env("REMIT_API_KEY", &key).as_std_mut(), "").failed(1, &["approval:decide", advice]);
        }
    }
    assert!(!marker.exists());
}

#[tokio::test]
async fn a_wide_key_is_refused_though_remit_was_away_at_the_start() {
    let mut fixture = Fixture::new().await;
    let mut command = fixture.gateway(&[]).await;
    command.env("REMIT_API_KEY", fixture.server.admin_key());
    fixture.server.launch = Launch::default().flags(&["--listen", fixture.server.grpc()]);
    fixture.server.kill();
    fixture.mock.set("pid", json!(null));
    let mut client = fixture.client_of(&mut command);
    eventually("the child runs", async || fixture.mock.get("pid").is_u64()).await;
    fixture.server.resume();
    assert_eq!(in_time("its exit", client.gateway.wait()).await.unwrap().code(), Some(1));
}
