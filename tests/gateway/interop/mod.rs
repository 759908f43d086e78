//! Real servers behind the gateway, driven by the official TypeScript clients.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::{
    fixture::{Fixture, outcome},
    support::{Launch, assert_mentions, run},
};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gateway/interop");
const INSTALLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/mcp-gateway");
const CLIENTS: [&str; 2] = ["sdk", "client"];

fn add(fixture: &Fixture, command: &[&str]) -> String {
    fixture.server.cli(&[&["mcp", "add", "real", "--"], command].concat()).ok().stdout
}

/// What `client` saw when it listed the tools and made `calls`.
async fn drive(fixture: &Fixture, client: &str, command: &[&str], calls: Value) -> Value {
    let mut gateway =
        fixture.server.cli_command(&[&["gateway", "--agent", "bot", "--server", "real", "--"], command].concat());
    gateway.env("REMIT_API_KEY", fixture.server.admin().with_scopes(&["decide"]).await.secret);
    let text = |it: &std::ffi::OsStr| it.to_str().unwrap().to_owned();
    let server = json!({
        "command": text(gateway.get_program()),
        "args": gateway.get_args().map(text).collect::<Value>(),
        "env": gateway.get_envs().filter_map(|(name, value)| Some((text(name), text(value?)))).collect::<Value>(),
    });
    let mut node = Command::new("node");
    node.arg(Path::new(HERE).join("drive.cjs")).env("NODE_PATH", format!("{INSTALLED}/node_modules"));
    run(&mut node, json!({"client": client, "server": server, "calls": calls}).to_string()).ok().json()
}

#[tokio::test]
#[ignore = "needs node; run .ci/run mcp-servers interop"]
async fn the_filesystem_server_reads_but_does_not_write_or_move_its_roots() {
    let fixture = Fixture::empty(Launch::default()).await;
    let dir = fixture.dir.path().canonicalize().unwrap();
    fs::write(dir.join("note.txt"), "hello").unwrap();
    let command = [&format!("{INSTALLED}/node_modules/.bin/mcp-server-filesystem"), dir.to_str().unwrap()];
    add(&fixture, &command);
    fixture.cli("mcp approve real --agent bot --tool read_text_file list_allowed_directories").ok();
    let calls = json!([
        {"name": "read_text_file", "arguments": {"path": dir.join("note.txt")}},
        {"name": "write_file", "arguments": {"path": dir.join("new.txt"), "content": "x"}},
        {"name": "list_allowed_directories", "arguments": {}},
    ]);
    for client in CLIENTS {
        let seen = drive(&fixture, client, &command, calls.clone()).await;
        assert_eq!(seen["tools"], json!(["read_text_file", "list_allowed_directories"]));
        assert_eq!([outcome(&seen["calls"][0]), outcome(&seen["calls"][1])], ["hello", "TOOL_NOT_AUTHORIZED"]);
        assert_eq!(seen["asked_for_roots"], true);
        assert_mentions(outcome(&seen["calls"][2]), &[command[1]]);
    }
    assert!(!dir.join("new.txt").exists());
}

#[tokio::test]
#[ignore = "needs node; run .ci/run mcp-servers interop"]
async fn the_everything_server_samples_and_reports_progress_and_sees_no_key() {
    let fixture = Fixture::empty(Launch::default()).await;
    let command = [&format!("{INSTALLED}/node_modules/.bin/mcp-server-everything"), "stdio"];
    assert_mentions(&add(&fixture, &command), &["19 new"]);
    fixture.cli("mcp approve real --agent bot --all").ok();
    let calls = json!([
        {"name": "trigger-sampling-request", "arguments": {"prompt": "hi"}},
        {"name": "trigger-long-running-operation", "arguments": {"duration": 0.6, "steps": 3}},
        {"name": "get-env", "arguments": {}},
    ]);
    for client in CLIENTS {
        let seen = drive(&fixture, client, &command, calls.clone()).await;
        assert_mentions(outcome(&seen["calls"][0]), &["sampled by the client"]);
        assert!(seen["progress"].as_u64().unwrap() > 0, "{seen}");
        let variables = outcome(&seen["calls"][2]);
        assert!(variables.contains("PATH") && !variables.contains("REMIT_"), "{variables}");
    }
}
