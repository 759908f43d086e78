//! The gateway as Remit, its client and its child come and go.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    fixture::{Fixture, call, outcome, request},
    support::{Launch, assert_mentions, eventually, in_time, run},
};

fn pid(id: u64) -> Pid {
    Pid::from_raw(id as i32).unwrap()
}

#[tokio::test]
async fn it_fails_closed_while_remit_is_away_and_then_reconnects() {
    let mut fixture = Fixture::new().await;
    let mut client = fixture.connect(&[]).await;
    assert_eq!(client.call("read").await, "ran read");
    fixture.server.launch = Launch::default().flags(&["--listen", fixture.server.grpc()]);
    fixture.server.kill();
    for _ in 0..3 {
        assert_eq!(client.call("read").await, "UNAVAILABLE");
    }
    assert_eq!(fixture.mock.calls().len(), 1);
    fixture.server.resume();
    eventually("calls pass again", async || client.call("read").await == "ran read").await;
    fixture.cli("mcp approve crm --agent bot --all").ok();
    assert_eq!(client.next().await["method"], "notifications/tools/list_changed");
}

#[tokio::test]
async fn at_the_end_of_input_it_finishes_what_was_asked() {
    let fixture = Fixture::new().await;
    let mut client = fixture.connect(&[]).await;
    client.send(call(1, "read", json!({}))).await;
    client.stdin = None;
    assert_eq!(outcome(&client.response().await), "ran read");
    assert!(in_time("its exit", client.gateway.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_child_that_would_stay_is_ended() {
    let fixture = Fixture::new().await;
    fixture.mock.set("stubborn", json!(true));
    for signal in [Some(Signal::TERM), Some(Signal::QUIT), Some(Signal::HUP), None] {
        let mut client = fixture.connect(&[]).await;
        let child = pid(fixture.mock.get("pid").as_u64().unwrap());
        match signal {
            Some(signal) => kill_process(pid(client.gateway.id().unwrap().into()), signal).unwrap(),
            None => client.stdin = None,
        }
        assert!(in_time("its exit", client.gateway.wait()).await.unwrap().success());
        assert!(test_kill_process(child).is_err());
    }
}

#[tokio::test]
async fn a_child_that_would_stay_does_not_outlive_a_killed_gateway() {
    let fixture = Fixture::new().await;
    fixture.mock.set("stubborn", json!(true));
    let mut command = fixture.gateway(&[]).await;
    command.arg("--").args(fixture.mock.command()).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut gateway = command.spawn().unwrap();
    let ping = format!("{}\n", request(77, "ping", json!({})));
    gateway.stdin.as_mut().unwrap().write_all(ping.as_bytes()).await.unwrap();
    eventually("the child is asked", async || fixture.mock.received().iter().any(|it| it.contains(":77,"))).await;
    gateway.start_kill().unwrap();
    // The child shares this pipe, so it ends only when both have.
    in_time("the child's end", gateway.stderr.take().unwrap().read_to_end(&mut Vec::new())).await.unwrap();
}

#[tokio::test]
async fn what_only_the_operator_can_mend_ends_it_at_once() {
    let fixture = Fixture::new().await;
    fixture.narrow_cli("gateway --agent nobody --server crm -- cat").await.failed(1, &["AGENT_UNKNOWN"]);
    fixture.narrow_cli("gateway --agent bot --server crm -- false").await.failed(1, &["the MCP server ended"]);
    let mut command = fixture.server.cli_command(&["gateway", "--agent", "bot", "--server", "crm", "--", "cat"]);
    run(command.env("REMIT_API_KEY", "wrong"), "").failed(1, &["key"]);
}

#[tokio::test]
async fn it_ends_with_its_client_though_the_child_reads_nothing() {
    let fixture = Fixture::new().await;
    fixture.mock.set("deaf", json!(true));
    fixture.mock.set("pid", json!(null));
    let mut client = fixture.spawn(&[]).await;
    eventually("the child runs", async || fixture.mock.get("pid").is_u64()).await;
    // The first fills the child's pipe, and the others the gateway's queue.
    client.send(request(0, "ping", json!({"padding": "x".repeat(100_000)}))).await;
    for id in 1..300 {
        client.send(request(id, "ping", json!({}))).await;
    }
    client.stdin = None;
    assert!(in_time("its exit", client.gateway.wait()).await.unwrap().success());
    assert!(test_kill_process(pid(fixture.mock.get("pid").as_u64().unwrap())).is_err());
}

#[tokio::test]
async fn a_mistyped_server_is_told_from_one_with_nothing_approved() {
    let fixture = Fixture::empty(Launch::default()).await;
    fixture.add("crm").ok();
    let hint = async |server: &str| {
        fixture.narrow_cli(&format!("gateway --agent bot --server {server} -- cat")).await.ok().stderr
    };
    assert_mentions(&hint("crn").await, &["no MCP server is called crn", "--server"]);
    assert_mentions(&hint("crm").await, &["remit mcp approve"]);
}
