//! 100 kills under load.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use tokio::{sync::Notify, time::sleep};

use crate::{
    desk::Desk,
    fixtures::text,
    policy::{budget, call, in_session, wire},
    support::{Api, in_time},
};

const MAX: usize = 40;

/// Repeats a call until the server is gone, and returns the ALLOWs that arrived.
async fn allows(gateway: Api, request: &Value, progress: &Notify) -> Vec<Value> {
    let mut allowed = Vec::new();
    let Ok(mut stream) = gateway.stream().await else { return allowed };
    (0..4).for_each(|_| stream.send(request));
    while let Ok(Some(reply)) = stream.next().await {
        if reply["code"] == "ALLOWED" {
            allowed.push(reply);
            progress.notify_one();
        }
        stream.send(request);
    }
    allowed
}

#[tokio::test]
async fn nothing_acknowledged_is_undone() {
    let mut desk = Desk::open(&[budget(json!({"max": MAX, "per": ["arguments.round"]}))]).await;
    let (mut dice, spent, mut marked) = (StdRng::seed_from_u64(1), RefCell::new(BTreeSet::new()), Vec::new());
    let spend = |reply: &Value| assert!(spent.borrow_mut().insert(text(&reply["approval_id"])), "twice: {reply}");
    for round in 0..100 {
        let session = desk.admin.open_session(json!({})).await;
        let (refund, wire) = (call("refund", json!({"round": round, "amount": 1})), wire(round));
        let (browse, progress) = (in_session("browse", &session), Notify::new());
        let approval = desk.approved(wire.clone()).await;
        let [refunds, wires, browses] =
            [&refund, &wire, &browse].map(|request| allows(desk.connect(), request, &progress));
        let killer = async {
            in_time("an ALLOW", progress.notified()).await;
            if round % 2 == 1 {
                sleep(Duration::from_millis(dice.random_range(0..10))).await;
            }
            desk.server.kill();
        };
        let (refunds, wires, browses, ()) = tokio::join!(refunds, wires, browses, killer);
        desk.resume();

        let later = desk.gateway.stream().await.unwrap().repeat(&refund, MAX).await;
        let total = refunds.len() + later.iter().filter(|reply| reply.code() == remit::pb::Code::Allowed).count();
        assert!(total <= MAX, "round {round} allowed {total}");

        let retry = desk.decide(wire).await;
        wires.iter().chain(Some(&retry).filter(|reply| reply["code"] == "ALLOWED")).for_each(spend);
        assert_eq!(desk.admin.ok("GetApproval", json!({"id": approval})).await["status"], "SPENT");
        marked.extend((!browses.is_empty()).then_some(session));
    }
    assert_eq!(desk.used("budget").await, vec![MAX.to_string(); 100]);
    assert!(!marked.is_empty() && !spent.borrow().is_empty());
    for session in marked {
        assert!(desk.is_marked(&session).await, "{session}");
    }
}
