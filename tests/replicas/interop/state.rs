//! Budgets, approvals, marks and challenges are exact across replicas.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tonic::Code;

use super::fleet::{Fleet, lookup};
use crate::{
    fixtures::{text, with},
    policy::{in_session, refund, wire},
    support::{Api, assert_refused, column},
};

/// The replies to `request`, sent `times` times to each replica, all at once.
async fn race(apis: &[Api; 3], request: &Value, times: usize) -> Value {
    join_all(apis.iter().cycle().take(3 * times).map(|api| api.ok("Decide", request.clone()))).await.into()
}

fn count(replies: &Value, code: &str) -> usize {
    column(replies, "code").iter().filter(|it| *it == code).count()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_budget_is_spent_exactly_and_stays_spent_after_a_kill() {
    let mut fleet = Fleet::start(&[]).await;
    let replies = race(&fleet.apis(), &refund(3), 40).await;
    assert_eq!((count(&replies, "ALLOWED"), count(&replies, "LIMIT_EXCEEDED")), (33, 87));
    fleet.replicas[0].kill();
    fleet.replicas[0].resume();
    let replies = race(&fleet.apis(), &refund(1), 5).await;
    assert_eq!((count(&replies, "ALLOWED"), count(&replies, "LIMIT_EXCEEDED")), (1, 14));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_approval_is_opened_once_and_spent_once() {
    let fleet = Fleet::start(&[]).await;
    let apis = fleet.apis();
    let approver = apis[1].with_scopes(&["approval:decide"]).await;
    for amount in 1..=5 {
        let mut ids = column(&race(&apis, &wire(amount), 3).await, "approval_id");
        ids.dedup();
        assert_eq!(ids.len(), 1);
        let waiting = apis[2].ok("AwaitApproval", json!({"approval_id": ids[0], "timeout_ms": 60_000}));
        let (waited, _) = tokio::join!(waiting, approver.ok("Approve", json!({"id": ids[0]})));
        assert_eq!(waited["status"], "APPROVED");
        let replies = race(&apis, &wire(amount), 5).await;
        assert_eq!((count(&replies, "ALLOWED"), count(&replies, "APPROVAL_REQUIRED")), (1, 14));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_mark_binds_the_next_call_on_any_replica() {
    let fleet = Fleet::start(&[]).await;
    let apis = fleet.apis();
    for round in 0..12 {
        let [marker, other] = [&apis[round % 3], &apis[(round + 1) % 3]];
        assert_eq!(other.outcome(in_session("email", "")).await, "ALLOWED");
        // The other replica may not know of the session yet.
        let session = if round % 2 == 0 { marker.open_session(json!({})).await } else { String::new() };
        assert_eq!(marker.outcome(in_session("browse", &session)).await, "ALLOWED");
        assert_eq!(other.outcome(in_session("email", "")).await, "POLICY_BLOCKED");
        marker.ok("ClearMarks", json!({"agent": "finance"})).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_challenge_works_once_and_its_passport_everywhere() {
    let fleet = Fleet::start(&[]).await;
    let apis = fleet.apis();
    let handshake = apis[0].signed_handshake(1).await;
    let passport = text(&apis[1].ok("Handshake", handshake.clone()).await["passport"]);
    for api in &apis {
        assert_eq!(api.outcome(with(lookup(), json!({"agent": "", "passport": passport}))).await, "ALLOWED");
        assert_refused(api.call("Handshake", handshake.clone()).await, Code::PermissionDenied, &["been used"]);
    }
    let handshake = apis[2].signed_handshake(1).await;
    let tries = join_all(apis.iter().cycle().take(12).map(|api| api.call("Handshake", handshake.clone()))).await;
    assert_eq!(tries.iter().flatten().count(), 1);
}
