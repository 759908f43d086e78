//! What people see of approvals, and may do with them.

use serde_json::json;
use sha2::{Digest, Sha256};
use tonic::Code;

use crate::{
    desk::Desk,
    fixtures::with,
    http::{Http, Replies},
    policy::{call, wire},
    support::{assert_has, assert_mentions, assert_refused, column},
};

#[tokio::test]
async fn no_key_that_asked_can_approve() {
    let desk = Desk::open(&[]).await;
    let both = ["decide", "approval:decide"];
    let askers = [desk.admin.with_scopes(&both).await, desk.admin.with_scopes(&both).await];
    for asker in &askers {
        let id = &asker.ok("Decide", wire(1)).await["approval_id"];
        assert_refused(asker.call("Approve", json!({"id": id})).await, Code::PermissionDenied, &["asked"]);
    }
    desk.approved(wire(1)).await;
}

#[tokio::test]
async fn a_key_for_other_agents_sees_nothing() {
    let desk = Desk::open(&[]).await;
    let id = desk.pending(wire(1)).await;
    let other = desk.admin.with_key(json!({"name": "k", "scopes": ["approval:decide"], "agents": ["lead"]})).await;
    assert_eq!(other.all("ListApprovals", json!({})).await, json!([]));
    for method in ["GetApproval", "Approve", "Deny"] {
        assert_refused(other.call(method, json!({"id": id})).await, Code::NotFound, &[]);
    }
}

#[tokio::test]
async fn arguments_are_erased_at_the_end_and_the_audit_event_keeps_their_digest() {
    let desk = Desk::open(&[]).await;
    for (method, action, status) in [("Approve", "approval.approve", "SPENT"), ("Deny", "approval.deny", "DENIED")] {
        let request = with(call("wire", json!({"to": "s3cret", "a": 1.0})), json!({"destination": "s3cret.test"}));
        let (id, canonical) = (desk.pending(request.clone()).await, r#"{"a":1,"to":"s3cret"}"#);
        assert_eq!(desk.admin.ok("GetApproval", json!({"id": id})).await["arguments_json"], canonical);
        desk.admin.ok(method, json!({"id": id, "note": "seen"})).await;
        desk.decide(request).await;

        let digest = hex::encode(Sha256::digest(canonical));
        let erased = json!({"arguments_json": null, "destination": null, "arguments_sha256": digest, "note": "seen"});
        assert_has(
            &desk.admin.ok("GetApproval", json!({"id": id})).await,
            with(erased.clone(), json!({"status": status})),
        );
        let events = desk.admin.all("ListAuditEvents", json!({"action": action})).await;
        assert_has(&events[0], json!({"target": id, "approval": erased}));
    }
    let backup = desk.server.file("backup", "");
    desk.server.cli(&["backup", &backup]).ok();
    let stored = String::from_utf8_lossy(&std::fs::read(backup).unwrap()).into_owned();
    assert!(stored.contains("Wires need a person.") && !stored.contains("\"s3cret\""));
    desk.admin.verified().await;
}

#[tokio::test]
async fn a_denial_blocks_with_its_note_and_can_take_back_an_approval() {
    let desk = Desk::open(&[]).await;
    let id = desk.approved(wire(1)).await;
    desk.admin.ok("Deny", json!({"id": id, "note": "Use the old account."})).await;
    let reply = desk.decide(wire(1)).await;
    assert_has(&reply, json!({"decision": "BLOCK", "code": "APPROVAL_DENIED", "approval_id": id}));
    assert_mentions(&reply.to_string(), &["Use the old account."]);
    assert_refused(desk.admin.call("Approve", json!({"id": id})).await, Code::FailedPrecondition, &["DENIED"]);
}

#[tokio::test]
async fn a_repeated_answer_does_not_revive_a_spent_approval() {
    let desk = Desk::open(&[]).await;
    let request = json!({"id": desk.pending(wire(1)).await});
    let approve = async || desk.admin.call_with("Approve", request.clone(), &[("idempotency-key", "k")]).await.unwrap();
    let first = approve().await;
    assert_eq!(desk.code(wire(1)).await, "ALLOWED");
    assert_eq!(approve().await, first);
    assert_refused(desk.admin.call("Approve", request).await, Code::FailedPrecondition, &["SPENT"]);
    desk.pending(wire(1)).await;
}

#[tokio::test]
async fn a_watch_starts_with_what_is_pending_and_follows_changes() {
    let desk = Desk::open(&[]).await;
    desk.approved(wire(1)).await;
    let id = desk.pending(wire(2)).await;
    let mut watch = Replies::open(&desk.server, Some(&desk.admin), "WatchApprovals", &json!({})).await.unwrap();
    assert_has(&watch.next().await.unwrap(), json!({"id": id, "status": "PENDING"}));
    desk.approved(wire(2)).await;
    assert_has(&watch.next().await.unwrap(), json!({"id": id, "status": "APPROVED"}));
    let next = desk.pending(wire(3)).await;
    assert_has(&watch.next().await.unwrap(), json!({"id": next, "arguments_json": r#"{"amount":3}"#}));
}

#[tokio::test]
async fn a_wait_ends_at_its_time_or_with_the_answer_and_spends_nothing() {
    let desk = Desk::open(&[]).await;
    let id = desk.pending(wire(1)).await;
    let wait = async |time: u32| desk.gateway.ok("AwaitApproval", json!({"approval_id": id, "timeout_ms": time})).await;
    assert_eq!(wait(20).await["status"], "PENDING");
    assert_eq!(tokio::join!(wait(60_000), desk.approved(wire(1))).0["status"], "APPROVED");
    assert_eq!(desk.code(wire(1)).await, "ALLOWED");
}

#[tokio::test]
async fn over_rest() {
    let desk = Desk::open(&[]).await;
    let (admin, gateway) = (Http::admin(&desk.server), Http::new(&desk.server, &desk.gateway.secret));
    for (amount, verb, code) in [(1, "approve", "ALLOWED"), (2, "deny", "APPROVAL_DENIED")] {
        let id = desk.pending(wire(amount)).await;
        assert_eq!(column(&admin.get("/v1/approvals?status=PENDING").await["items"], "id"), [id.as_str()]);
        admin.expect(200, &format!("POST /v1/approvals/{id}/{verb}"), json!({"note": "seen"})).await;
        assert_eq!(gateway.expect(200, "POST /v1/decide", wire(amount)).await["code"], code);
    }
}

#[tokio::test]
async fn the_command_line_shows_arguments_whole_and_harmless() {
    let desk = Desk::open(&[]).await;
    let long = "x".repeat(3000);
    for (verb, code) in [("approve", "ALLOWED"), ("deny", "APPROVAL_DENIED")] {
        let request = call("wire", json!({"memo": "\u{1b}[2J\n\u{202e}\u{9b}", "long": long, "id": u64::MAX}));
        let id = desk.pending(request.clone()).await;
        let listed = desk.server.cli(&["approvals", "list"]).ok().stdout;
        assert_mentions(&listed, &[&id, "finance calls wire", &long, &u64::MAX.to_string(), "Wires need a person."]);
        assert!(!listed.contains(['\u{1b}', '\u{202e}', '\u{9b}']), "{listed:?}");
        desk.server.cli(&["approvals", verb, &id, "--note", "seen"]).ok();
        assert_eq!(desk.code(request).await, code);
    }
}
