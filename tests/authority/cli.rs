//! The operator's commands.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tonic::Code;

use crate::{
    fixtures::{shop, text},
    support::{Api, Launch, Run, Server, assert_has, assert_mentions, assert_refused, column, in_time, remit, run},
};

impl Server {
    /// A command whose arguments hold no spaces.
    fn typed(&self, line: &str) -> Run {
        self.cli(&Vec::from_iter(line.split(' ')))
    }

    fn json(&self, line: &str) -> Value {
        self.typed(&format!("{line} --output json")).ok().json()
    }

    #[track_caller]
    fn assert_decides(&self, flags: &str, code: &str) {
        let run = self.typed(&format!("decide --agent bot --tool pay {flags}--output json"));
        assert_eq!((run.json()["code"].as_str(), run.code), (Some(code), Some(if code == "ALLOWED" { 0 } else { 3 })));
    }
}

#[test]
fn each_registry_command_takes_effect() {
    let server = Server::start();
    let rule = server.file("rule.yaml", "id: stop\nthen: {decision: BLOCK}\n");
    for (command, code) in [
        ("capabilities create pay.send --risk medium", "AGENT_UNKNOWN"),
        ("agents create bot --label team=ops", "TOOL_UNKNOWN"),
        ("tools create pay --capability pay.send", "CAPABILITY_NOT_GRANTED"),
        ("agents grant bot pay.send", "TOOL_NOT_AUTHORIZED"),
        ("tools authorize pay --agent bot", "ALLOWED"),
        ("agents suspend bot", "AGENT_SUSPENDED"),
        ("agents resume bot", "ALLOWED"),
        ("tools disable pay", "TOOL_DISABLED"),
        ("tools enable pay", "ALLOWED"),
        (&format!("rules put {rule}"), "POLICY_BLOCKED"),
        ("rules disable stop", "ALLOWED"),
        ("rules enable stop", "POLICY_BLOCKED"),
        ("rules delete stop", "ALLOWED"),
        ("agents update bot require_delegation=true", "DELEGATION_INVALID"),
        ("tools revoke pay --agent bot", "TOOL_NOT_AUTHORIZED"),
        ("agents revoke bot pay.send", "CAPABILITY_NOT_GRANTED"),
        ("tools delete pay", "TOOL_UNKNOWN"),
    ] {
        assert_mentions(&server.typed(command).ok().stdout, &["revision"]);
        server.assert_decides("", code);
    }
    assert_eq!(server.json("capabilities get pay.send")["risk_level"], "medium");
    assert_eq!(column(&server.json("agents list --filter labels.team=ops")["items"], "name"), ["bot"]);
    assert_eq!(server.json("agents list --filter labels.team=hr")["total"], 0);
    server.typed("capabilities list --limit 2").failed(0, &["--limit"]);
    server.typed("agents get bto").failed(1, &["bto"]);
    server.typed("agents update bot lables.team=hr").failed(2, &["labels"]);
    run(server.cli_command(&["agents", "list"]).env_remove("REMIT_API_KEY"), "").failed(1, &["REMIT_API_KEY_FILE"]);
}

#[test]
fn sessions_delegations_and_keys_are_issued_listed_and_ended() {
    let server = Server::start();
    server.typed("tools create pay --capability pay.send").ok();
    server.typed("agents create bot --tool pay").ok();
    let issue = |group: &str, flags: &str| {
        let made = server.json(&format!("{group} create {flags}"));
        assert_mentions(&server.typed(&format!("{group} list")).ok().stdout, &["ID", &text(&made["id"])]);
        (text(&made["id"]), made)
    };
    let (session, _) = issue("sessions", "--agent bot --capability pay.send --expires 8h");
    let cap = r#"{"field":"arguments.n","operator":"lt","value":5}"#;
    let (delegation, _) = issue(
        "delegations",
        &format!("--to bot --from-person owner --capability pay.send --expires 1h --constraints {cap}"),
    );
    let call = |n| format!(r#"--session {session} --delegation {delegation} --args {{"n":{n}}} "#);
    server.assert_decides(&call(1), "ALLOWED");
    server.assert_decides(&call(9), "DELEGATION_EXCEEDED");
    server.typed(&format!("delegations revoke {delegation}")).ok();
    server.assert_decides(&call(1), "DELEGATION_INVALID");
    server.typed(&format!("sessions close {session}")).ok();
    server.assert_decides(&call(1), "SESSION_INVALID");

    let (key, made) = issue("keys", "reader --scope admin:read --expires 90d");
    let flag = format!("--api-key-file {}", server.file("reader.key", text(&made["secret"])));
    server.typed(&format!("agents list {flag}")).ok();
    server.typed(&format!("agents suspend bot {flag}")).failed(1, &["agent:manage"]);
    server.typed(&format!("keys revoke {key}")).ok();
    server.typed(&format!("agents list {flag}")).failed(1, &["API key"]);
}

#[tokio::test]
async fn history_is_listed_and_followed() {
    let (server, admin) = shop().await;
    admin.refund(json!({"request_id": "first"})).await;
    admin.refund(json!({"tool": "lookup"})).await;
    let found = server.json("decisions list --agent finance --code ALLOWED --since 1h");
    assert_eq!(column(&found["items"], "request_id"), ["first"]);
    assert_eq!(server.json(&format!("decisions get {}", text(&found["items"][0]["decision_id"]))), found["items"][0]);
    assert_eq!(column(&server.json("audit list --action rule")["items"], "target"), ["cap"]);
    for (group, expected) in [("audit", json!({"sequence": 1})), ("decisions", json!({"request_id": "first"}))] {
        let mut command =
            tokio::process::Command::from(server.cli_command(&[group, "tail", "--since", "1h", "-o", "json"]));
        let mut tail = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let line = in_time("a line", BufReader::new(tail.stdout.take().unwrap()).lines().next_line()).await;
        assert_has(&serde_json::from_str(&line.unwrap().unwrap()).unwrap(), expected);
        tail.kill().await.unwrap();
    }
}

#[tokio::test]
async fn hostile_text_stays_text() {
    const HOSTILE: &str = "a\u{1b}[2J\u{9b}\u{202e}\r\nFORGED";
    let (server, admin) = shop().await;
    admin.edit_agent("finance", json!({"system_prompt": HOSTILE})).await;
    admin
        .ok("PutRule", json!({"rule": {"id": "r", "name": HOSTILE, "then": {"decision": "BLOCK", "reason": HOSTILE}}}))
        .await;
    let logged = admin.ok("Decide", json!({"agent": HOSTILE, "tool": HOSTILE})).await;
    for args in [
        &["rules", "list"][..],
        &["rules", "get", "r"],
        &["agents", "get", "finance"],
        &["agents", "get", HOSTILE],
        &["decisions", "list"],
        &["decisions", "get", &text(&logged["decision_id"])],
        &["decide", "--agent", "lead", "--tool", "lookup"],
    ] {
        let Run { stdout, stderr, .. } = server.cli(args);
        let shown = stdout + &stderr;
        assert_mentions(&shown, &["FORGED"]);
        assert!(!shown.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']) && !shown.contains("\nFORGED"), "{shown:?}");
    }
    assert_eq!(server.json("rules get r")["name"], HOSTILE);
}

#[test]
fn init_registers_an_agent_whose_key_earns_passports() {
    let server = Server::start();
    let dir = tempfile::tempdir().unwrap();
    let init = |more: &[&str]| {
        let args = ["init", "--name", "finance-agent", "--capability", "refund.create", "--capability", "order.read"];
        run(server.cli_command(&args).args(more).current_dir(&dir), "")
    };
    assert!(!init(&[]).ok().stdout.contains("PRIVATE"));
    let key_file = dir.path().join("finance-agent.key");
    let key = fs::read(&key_file).unwrap();
    assert_eq!(fs::metadata(&key_file).unwrap().permissions().mode() & 0o777, 0o600);
    init(&[]).failed(1, &["--key-file"]);
    init(&["--key-file", "second.key"]).failed(1, &["finance-agent"]);
    assert_eq!((fs::read(&key_file).unwrap(), dir.path().join("second.key").exists()), (key, false));

    let view = server.json(&format!("handshake --agent finance-agent --key-file {}", key_file.display()));
    assert_eq!(view["capabilities"], json!(["refund.create", "order.read"]));
    assert!(view["passport"].is_string());
    server.typed("keys rotate-signing --revoke-passports").ok();
    let mut actions = column(&server.json("audit list --limit 4")["items"], "action");
    actions.sort_by_key(text);
    assert_eq!(actions, ["signing_key.create", "signing_key.create", "signing_key.delete", "signing_key.delete"]);
}

#[tokio::test]
async fn a_lost_admin_key_is_replaced_from_the_data_directory() {
    let recover = |server: &Server| run(remit(&["keys", "recover", "--data-dir"]).arg(server.data_dir()), "");
    recover(&Launch::default().prepare()).failed(1, &["holds no store"]);
    let (mut server, lost) = shop().await;
    let gateway = lost.with_scopes(&["decide"]).await;
    recover(&server).failed(1, &[]);
    server.stop().await;
    fs::remove_file(server.data_dir().join("admin.key")).unwrap();
    let said = recover(&server).ok().stdout;
    assert!(!said.contains(&server.admin_key()));
    server.resume();
    assert_refused(Api::new(server.grpc(), &lost.secret).call("Export", json!({})).await, Code::Unauthenticated, &[]);
    assert_eq!(Api::new(server.grpc(), &gateway.secret).refund(json!({})).await, "ALLOWED");
    server.admin().verified().await;
    assert_eq!(column(&server.json("audit list --limit 2")["items"], "actor"), ["system", "system"]);
}

#[test]
fn completions_need_no_server() {
    for shell in ["bash", "zsh", "fish"] {
        assert_mentions(&run(&mut remit(&["completions", shell]), "").ok().stdout, &["delegations", "rotate-signing"]);
    }
}
