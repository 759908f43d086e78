//! What version 0.1 stored must open, whole, in every later version. `v1/` therefore never changes: a new format
//! gets a folder of its own beside it.

use std::{path::Path, process::Command};

use serde_json::{Value, json};

use crate::support::{Api, Launch, Server, assert_has, column, remit, run};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hardening/v1");
const ADMIN_KEY: &str = "the-admin-key-of-the-v1-fixture";
const FAR_OFF: &str = "2999-01-01T00:00:00Z";

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

/// Without a rotation, which would add to the audit chain.
fn launch() -> Launch {
    Launch::default().flags(&[
        "--signing-key-lifetime",
        "100y",
        "--approval-lifetime",
        "100y",
        "--passport-lifetime",
        "100y",
    ])
}

fn pay(amount: u32, facts: &Value) -> Value {
    json!({"agent": "clerk", "tool": "pay", "arguments": {"amount": amount}, "passport": facts["passport"]})
}

async fn check(mut server: Server) {
    server.resume();
    let admin = Api::new(server.grpc(), ADMIN_KEY);
    let facts: Value = serde_json::from_slice(&std::fs::read(format!("{FIXTURE}/facts.json")).unwrap()).unwrap();
    // The chains still pass through the stored head. The upgrade adds one event after it.
    let verified = admin.ok("VerifyAudit", json!({"head": facts["verified"]["head"]})).await;
    let events = facts["verified"]["events"].as_u64().unwrap() + 1;
    assert_has(&verified, json!({"ok": true, "events": events, "decisions": facts["verified"]["decisions"]}));
    assert_has(&admin.ok("Export", json!({})).await, facts["export"].clone());
    assert_eq!(
        column(&admin.all("ListDecisions", json!({})).await, "code"),
        ["APPROVAL_REQUIRED", "ALLOWED", "ALLOWED"]
    );

    let gateway = Api::new(server.grpc(), facts["gateway_key"].as_str().unwrap());
    let code = async |request: Value| gateway.ok("Decide", request).await["code"].take();
    let in_session =
        |tool| json!({"agent": "clerk", "tool": tool, "session_id": facts["session"], "passport": facts["passport"]});
    assert_eq!(code(in_session("mcp_files__read")).await, "POLICY_BLOCKED", "the mark is there");
    assert_eq!(code(in_session("pay")).await, "DELEGATION_EXCEEDED");
    assert_eq!(code(pay(500, &facts)).await, "ALLOWED", "the approval is there");
    assert_eq!(admin.ok("GetApproval", json!({"id": facts["approval"]})).await["status"], "SPENT");
    // The charge of 40 counts for ten years from when it was made.
    let is_charged = remit::now().to_jiff() < "2036-12-01T00:00:00Z".parse().unwrap();
    assert_eq!(column(&admin.all("ListLimitUsage", json!({})).await, "used"), [if is_charged { "540" } else { "500" }]);
}

#[tokio::test]
async fn a_data_directory_of_format_1_opens_whole() {
    let server = launch().prepare();
    copy(&Path::new(FIXTURE).join("data"), &server.data_dir());
    check(server).await;
}

#[tokio::test]
async fn a_backup_of_format_1_restores_whole() {
    let server = launch().prepare();
    let mut restore =
        remit(&["restore", &format!("{FIXTURE}/backup"), "--data-dir", &server.data_dir().to_string_lossy()]);
    assert!(run(&mut restore, "").stdout.starts_with("Restored"));
    check(server).await;
}

#[tokio::test]
#[ignore = "writes the fixture, which is done once for each format"]
async fn write_the_fixture() {
    assert!(!Path::new(FIXTURE).exists(), "a fixture is never written again");
    let mut server = launch().env("REMIT_ADMIN_KEY", ADMIN_KEY).start();
    let admin = Api::new(server.grpc(), ADMIN_KEY);
    let key = ed25519_dalek::SigningKey::from_bytes(&[7; 32]);
    let on = |tool, test: Value| json!({"operator": "and", "children": [{"field": "tool.key", "operator": "eq", "value": tool}, test]});
    let bundle = json!({
        "mcp_servers": [{"name": "files", "url": "http://localhost/mcp"}],
        "capabilities": [{"id": "money.send", "risk_level": "high"}],
        "tools": [
            {"key": "pay", "required_capability": "money.send", "record_arguments": ["amount"]},
            {"key": "mcp_files__read", "definition": r#"{"name":"read"}"#, "marks": ["has_read"]},
        ],
        "agents": [{
            "name": "clerk", "system_prompt": "Longer than one chunk. ".repeat(200), "require_passport": true,
            "public_key": remit::internals::model::public_key_text(&key.verifying_key()),
            "capabilities": [{"ref": "money.send", "config": {"account": 18014398509481985u64}}, "mcp:files"],
            "tools": ["pay", "mcp_files__read"],
        }],
        "rules": [
            {"id": "ask", "when": on("pay", json!({"field": "arguments.amount", "operator": "gt", "value": 100})), "then": {"decision": "REQUIRE_APPROVAL"}},
            {"id": "once", "when": on("mcp_files__read", json!({"field": "session.marks", "operator": "contains", "value": "has_read"})), "then": {"decision": "BLOCK"}},
        ],
        "limits": [{"id": "budget", "when": {"field": "tool.key", "operator": "eq", "value": "pay"}, "sum": "arguments.amount", "window": "3650d", "max": 1000}],
    });
    admin.apply(bundle).await;
    let delegation = json!({"delegate": "clerk", "delegator_person": "the owner", "capabilities": ["mcp:files"], "expires_at": FAR_OFF});
    let delegation = admin.ok("CreateDelegation", json!({"delegation": delegation})).await["id"].take();
    let session = json!({"agent_id": "clerk", "delegation_id": delegation, "expires_at": FAR_OFF});
    let session = admin.ok("CreateSession", json!({"session": session})).await["id"].take();
    let gateway = admin.with_scopes(&["decide"]).await;
    let handshake = remit::pb::HandshakeRequest { agent: "clerk".into(), ..Default::default() };
    let passport = gateway.client.handshake(handshake, Some(&key)).await.unwrap().passport;

    let mut facts = json!({"gateway_key": gateway.secret, "session": session, "passport": passport});
    gateway
        .ok("Decide", json!({"agent": "clerk", "tool": "mcp_files__read", "session_id": session, "passport": passport}))
        .await;
    gateway.ok("Decide", pay(40, &facts)).await;
    facts["approval"] = gateway.ok("Decide", pay(500, &facts)).await["approval_id"].take();
    admin.ok("Approve", json!({"id": facts["approval"]})).await;
    (facts["verified"], facts["export"]) = (admin.verified().await, admin.ok("Export", json!({})).await);

    std::fs::create_dir(FIXTURE).unwrap();
    std::fs::write(format!("{FIXTURE}/facts.json"), format!("{facts:#}\n")).unwrap();
    let mut backup = remit(&["backup", &format!("{FIXTURE}/backup"), "--addr", server.grpc()]);
    tokio::task::spawn_blocking(move || run(backup.env("REMIT_API_KEY", ADMIN_KEY), "")).await.unwrap();
    server.stop().await;
    copy(&server.data_dir(), &Path::new(FIXTURE).join("data"));
}
