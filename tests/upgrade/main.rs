//! What format 1 stored opens whole, and decides the same: on sled, from a backup, and on PostgreSQL.
//!
//! `write-fixture` made the `v1-*` folders with the binary of commit 8578f16, and recorded that binary's answers.

#[path = "../support/mod.rs"]
mod support;

use std::{fs, path::Path, process::Command, time::Instant};

use serde_json::{Value, json};
use support::{Api, Launch, Server, assert_has, assert_mentions, column, remit, run};

const ADMIN_KEY: &str = "the-admin-key-of-the-upgrade-fixture";

fn fixture(path: &str) -> String {
    format!("{}/tests/upgrade/{path}", env!("CARGO_MANIFEST_DIR"))
}

fn facts(folder: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(&format!("{folder}/facts.json"))).unwrap()).unwrap()
}

fn launch() -> Launch {
    Launch::default().flags(&["--signing-key-lifetime", "100y"])
}

fn with_the_data_directory() -> Server {
    let server = launch().prepare();
    let mut copy = Command::new("cp");
    copy.arg("-R").args([Path::new(&fixture("v1-sled/data")), &server.data_dir()]);
    assert!(copy.status().unwrap().success());
    server
}

async fn check(server: &Server, facts: &Value) {
    let admin = Api::new(server.grpc(), ADMIN_KEY);
    let gateway = Api::new(server.grpc(), facts["gateway_key"].as_str().unwrap());
    assert_eq!(admin.ok("VerifyAudit", json!({"head": facts["head"]})).await["ok"], true);

    let lifts = async |id: &str| admin.ok("GetRule", json!({"id": id})).await["lifts"].take();
    assert_eq!(lifts("ops-may-publish").await, json!(["ask", "never", "no-env", "stay-in-workspace"]));
    assert_eq!(lifts("last").await, Value::Null);
    let events = admin.all("ListAuditEvents", json!({"action": "rule.update"})).await;
    assert_eq!(column(&events, "target"), ["ops-may-publish"], "the upgrade runs once");
    let scraper = admin.all("ListApiKeys", json!({"filter": {"name": "scraper"}})).await;
    assert_eq!(scraper[0]["scopes"], json!(["audit:read", "metrics:read"]));

    // The budgets count for ten years from when they were charged.
    let are_charged = remit::now().to_jiff() < "2036-12-01T00:00:00Z".parse().unwrap();
    for call in facts["calls"].as_array().unwrap() {
        if are_charged || call["request"]["tool"] != "mail" {
            assert_has(&gateway.ok("Decide", call["request"].clone()).await, call["answer"].clone());
        }
    }
    if are_charged {
        let code = gateway.code("coder", "mail", json!({"to": "ANN@shop.test"})).await;
        assert_eq!(code, "LIMIT_EXCEEDED", "the budgets of two spellings are added up");
    }

    // Nobody was shown the context of an approval that was still pending, so approving it now admits none.
    admin.ok("Approve", json!({"id": facts["pending"]})).await;
    let mut call = json!({"agent": "coder", "tool": "wire", "arguments": {"amount": 4}, "context": {"ticket": 8}});
    assert_eq!(gateway.ok("Decide", call.clone()).await["code"], "APPROVAL_REQUIRED");
    call["context"] = json!({});
    assert_eq!(gateway.ok("Decide", call).await["code"], "ALLOWED");

    // Discovery finds the definition that was approved.
    let tool = admin.ok("GetTool", json!({"id": "mcp_files__read"})).await;
    let synced = admin.ok("SyncMcpTools", json!({"server": "files", "definitions": [tool["definition"]]})).await;
    assert_eq!((&synced["unchanged"], &tool["approved_fingerprint"]), (&json!(1), &facts["fingerprint"]));

    let findings = admin.ok("ReviewBundle", json!({})).await.to_string();
    assert_mentions(&findings, &["no-env", "never", "last", "odd"]);

    // A rollback to before the upgrade keeps what each exception lifted then, and a new BLOCK is lifted by none.
    admin.ok("DeleteRule", json!({"id": "ops-may-publish"})).await;
    admin.ok("Rollback", json!({"revision": facts["revision"]})).await;
    let publish = async || gateway.code("release", "write", json!({"path": "/srv/www/a"})).await;
    assert_eq!(publish().await, "ALLOWED");
    admin.ok("PutRule", json!({"rule": {"id": "freeze", "then": {"decision": "BLOCK"}}})).await;
    assert_eq!(publish().await, "POLICY_BLOCKED");
}

#[tokio::test]
async fn a_data_directory_decides_the_same() {
    let mut server = with_the_data_directory();
    server.resume();
    server.restart().await;
    check(&server, &facts("v1-sled")).await;
}

#[tokio::test]
async fn a_backup_decides_the_same() {
    let mut server = launch().prepare();
    run(remit(&["restore", &fixture("v1-sled/backup"), "--data-dir"]).arg(server.data_dir()), "").ok();
    server.resume();
    check(&server, &facts("v1-sled")).await;
}

/// Kills a server at moments spread over the time that its first start takes, and checks what each kill leaves.
async fn kill_midway(facts: &Value, kills: u32, mut prepare: impl FnMut() -> Server) {
    let (mut timed, started) = (prepare(), Instant::now());
    timed.resume();
    let first_start = started.elapsed();
    drop(timed);
    for kill in 1..=kills {
        let mut server = prepare();
        server.spawn();
        tokio::time::sleep(first_start * kill / kills).await;
        server.kill();
        server.resume();
        check(&server, facts).await;
    }
}

#[tokio::test]
async fn a_kill_during_the_upgrade_loses_nothing() {
    kill_midway(&facts("v1-sled"), 12, with_the_data_directory).await;
}

/// `.ci/run postgres interop` runs these.
mod interop {
    #[allow(dead_code)]
    #[path = "../../replicas/interop/cluster.rs"]
    mod cluster;
    mod postgres;
}
