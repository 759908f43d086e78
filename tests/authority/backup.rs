//! Backing up a live server, and restoring it.

use std::{fs, os::unix::fs::PermissionsExt};

use http_body_util::BodyExt;
use remit::internals::model::Scope;
use serde_json::json;
use tonic::Code;

use crate::{
    fixtures::shop,
    http::Http,
    support::{Api, Launch, Run, Server, assert_refused, remit, run},
};

fn back_up(server: &Server, flags: &[&str]) -> String {
    let file = server.file("backup", "");
    server.cli(&[&["backup", &file], flags].concat()).ok();
    file
}

fn restore(file: &str, into: &Server) -> Run {
    run(remit(&["restore", file, "--data-dir"]).arg(into.data_dir()), "")
}

fn restored(file: &str, secret: &str) -> (Server, Api) {
    let mut copy = Launch::default().prepare();
    restore(file, &copy).ok();
    copy.resume();
    let api = Api::new(copy.grpc(), secret);
    (copy, api)
}

#[tokio::test]
async fn everything_comes_back() {
    let (server, admin) = shop().await;
    let gateway = admin.with_scopes(&["decide"]).await;
    let session = admin.open_session(json!({"delegation_id": admin.delegate(json!({})).await})).await;
    let recorded = admin.signed_handshake(1).await;
    let call = json!({"session_id": session, "passport": admin.ok("Handshake", recorded.clone()).await["passport"]});
    let once = async |api: &Api| {
        api.call_with("CreateAgent", json!({"agent": {"name": "new"}}), &[("idempotency-key", "once")]).await.unwrap()
    };
    let created = once(&admin).await;
    assert_eq!(gateway.refund(call.clone()).await, "ALLOWED");
    let file = back_up(&server, &[]);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    let (copy, copied) = restored(&file, &admin.secret);
    for list in
        ["Capabilities", "Agents", "Tools", "Rules", "Sessions", "Delegations", "ApiKeys", "AuditEvents", "Decisions"]
    {
        let method = format!("List{list}");
        let original = admin.all(&method, json!({})).await;
        assert_ne!(original, json!([]), "{list}");
        assert_eq!(copied.all(&method, json!({})).await, original, "{list}");
    }
    assert_eq!(copied.verified().await, admin.verified().await);
    assert_eq!(Api::new(copy.grpc(), &gateway.secret).refund(call).await, "ALLOWED");
    assert_refused(copied.call("Handshake", recorded).await, Code::PermissionDenied, &["been used"]);
    assert_eq!(once(&copied).await["id"], created["id"]);
    copied.open_session(json!({})).await;
    assert_eq!(copied.ok("VerifyAudit", json!({"head": admin.verified().await["head"]})).await["ok"], true);
}

#[tokio::test]
async fn a_backup_over_rest_may_leave_out_the_decisions() {
    let (server, admin) = shop().await;
    admin.refund(json!({})).await;
    let body = Http::admin(&server).send("GET /v1/backup?skip_decisions=true", "").await.collect().await.unwrap();
    let (_copy, copied) = restored(&server.file("backup", body.to_bytes()), &admin.secret);
    assert_eq!(copied.verified().await["decisions"], 0);
    assert_eq!(copied.refund(json!({})).await, "ALLOWED");
}

#[tokio::test]
async fn a_damaged_or_newer_file_restores_nothing() {
    let (server, _) = shop().await;
    let whole = fs::read(back_up(&server, &["--skip-decisions"])).unwrap();
    let with_flipped = |at: usize| [&whole[..at], &[whole[at] ^ 0x40], &whole[at + 1..]].concat();
    let target = Launch::default().prepare();
    for (bytes, code, cause) in [
        (Vec::new(), 2, "not a Remit backup"),
        (whole[..whole.len() / 2].to_vec(), 2, "cut short"),
        (whole[..whole.len() - 1].to_vec(), 2, "cut short"),
        (with_flipped(13), 2, "damaged"),
        (with_flipped(whole.len() / 2), 2, "damaged"),
        (with_flipped(11), 1, "upgrade Remit"),
    ] {
        restore(&target.file("bad", bytes), &target).failed(code, &[cause]);
        assert!(!target.data_dir().exists());
    }
}

#[tokio::test]
async fn a_restore_never_overwrites_a_store() {
    let (mut server, admin) = shop().await;
    let file = back_up(&server, &[]);
    admin.edit_agent("finance", json!({"status": "SUSPENDED"})).await;
    restore(&file, &server).failed(1, &[]);
    server.stop().await;
    restore(&file, &server).failed(1, &["not empty"]);
    server.resume();
    assert_eq!(server.admin().refund(json!({})).await, "AGENT_SUSPENDED");
}

#[tokio::test]
async fn a_backup_overwrites_only_a_backup() {
    let server = Server::start();
    let (key, key_file) = (server.admin_key(), server.data_dir().join("admin.key"));
    for other in [&key_file, &server.data_dir()] {
        server.cli(&["backup", other.to_str().unwrap()]).failed(2, &["is not a Remit backup"]);
    }
    assert_eq!(server.admin_key(), key);
    server.cli(&["backup", &back_up(&server, &[])]).ok();
}

#[tokio::test]
async fn a_backup_needs_every_scope_but_that_for_metrics() {
    let server = Server::start();
    let scopes: Vec<_> = Scope::all().filter(|scope| *scope != Scope::MetricsRead).map(Scope::name).collect();
    let back_up_with = async |scopes: &[&str]| {
        let secret = server.admin().with_scopes(scopes).await.secret;
        run(server.cli_command(&["backup", &server.file("backup", "")]).env("REMIT_API_KEY", secret), "")
    };
    back_up_with(&scopes).await.ok();
    back_up_with(&scopes[1..]).await.failed(1, &["every scope"]);
}
