//! The compose file's stack without containers: a real Envoy on `deploy/envoy.yaml`, in front of the demo MCP
//! server, driven by the official clients. `.ci/run envoy-peers interop` installs them and runs this.

#[path = "../peers.rs"]
mod peers;
mod stack;

use serde_json::{Value, json};

use self::{
    peers::{peer, source},
    stack::Stack,
};
use crate::support::{assert_has, assert_mentions, run};

const OLD: &str = "2025-11-25";
const NEW: &str = "2026-07-28";

#[tokio::test]
#[ignore = "needs Envoy and MCP clients; run .ci/run tools envoy-peers interop"]
async fn official_clients_work_through_envoy_and_can_read_its_denials() {
    let stack = Stack::start().await;
    let node = || {
        let mut command = std::process::Command::new("node");
        command.arg(source("tests/interop/envoy/client.mjs"));
        command
    };
    let python = |environment: &str| {
        let mut command = peer(environment, "python");
        command.arg(source("tests/interop/envoy/client.py"));
        command
    };
    let clients = [
        (python("mcp1"), "1", OLD),
        (python("mcp2"), "2", OLD),
        (python("mcp2"), "2", NEW),
        (node(), "1", OLD),
        (node(), "2", OLD),
        (node(), "2", NEW),
    ];
    for (earlier, (mut command, major, revision)) in clients.into_iter().enumerate() {
        command.args([&stack.url("/mcp"), major, revision]).current_dir(stack.certs("agent"));
        eprintln!("running {command:?}");
        let seen = run(&mut command, "").ok().json();
        assert_has(&seen, json!({"revision": revision, "tools": ["refund", "wipe"]}));
        let call = |index: usize, is_error: bool, parts: &[&str]| {
            assert_eq!(seen["calls"][index]["isError"] == true, is_error, "{seen}");
            assert_mentions(seen["calls"][index]["content"][0]["text"].as_str().unwrap(), parts);
        };
        // The total shows that neither denied call ran, and the name that a forged header was overwritten.
        call(0, false, &[&format!("finance-agent refunded 40; the total is {}.", earlier * 80 + 40)]);
        call(1, true, &["POLICY_BLOCKED", "Refunds over 500 are not for agents.", "(decision "]);
        call(2, true, &["TOOL_NOT_AUTHORIZED"]);
        assert_mentions(seen["resources"].as_str().unwrap(), &["TOOL_UNKNOWN", "mcp_shop/resources"]);
        call(3, false, &[&format!("finance-agent refunded 40; the total is {}.", earlier * 80 + 80)]);
    }
}

#[tokio::test]
#[ignore = "needs Envoy and MCP clients; run .ci/run tools envoy-peers interop"]
async fn envoy_lets_nothing_round_remit_and_fails_closed_without_it() {
    let mut stack = Stack::start().await;
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let (status, body) = stack.post("operator", "/mcp", ping);
    assert_eq!(status, "200");
    assert_has(&serde_json::from_str::<Value>(&body).unwrap(), json!({"error": {"data": {"code": "AGENT_UNKNOWN"}}}));
    assert_eq!(stack.post("agent", "/mcp", &format!("[{ping}]")).0, "403");
    // An empty body is Envoy's own 404, so the server's other paths are out of reach.
    assert_eq!(stack.post("agent", "/admin", ping), ("404".into(), String::new()));
    // The demo server has no such document, and says so in words of its own.
    let metadata = "/.well-known/oauth-protected-resource";
    assert_eq!(stack.curl("agent", metadata, &[], ""), ("404".into(), "Not Found".into()));
    assert_eq!(stack.post("agent", metadata, ping), ("404".into(), String::new()));
    assert_eq!(stack.post("agent", "/mcp", &[ping, &" ".repeat(5 << 20)].concat()).0, "413");
    stack.remit.kill();
    assert_eq!(stack.post("agent", "/mcp", ping).0, "503");
}
