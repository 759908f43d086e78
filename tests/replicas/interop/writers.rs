//! Admin writes through several replicas at once.

use std::cell::{Cell, RefCell};

use futures_util::future::join_all;
use serde_json::json;
use tonic::Code;

use super::fleet::{Fleet, revision};
use crate::support::{column, eventually};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn concurrent_writers_make_one_sequence_and_one_chain() {
    let fleet = Fleet::start(&[]).await;
    let apis = fleet.apis();
    let before = revision(&apis[0].create_agent("first").await.unwrap());
    let writes = (0..90).map(async |n| apis[n % 3].create_agent(&format!("agent-{n}")).await.unwrap());
    let mut written = join_all(writes).await;
    written.sort_by_key(revision);
    assert!(written.iter().map(revision).eq(before + 1..=before + 90));

    fleet.settle(written.last().unwrap()).await;
    let events = apis[0].all("ListAuditEvents", json!({})).await;
    let sequences = column(&events, "sequence");
    assert_eq!(sequences, Vec::from_iter((1..=sequences.len()).rev()));
    assert_eq!(column(&events, "target")[..90], written.iter().rev().map(|it| it["name"].clone()).collect::<Vec<_>>());
    for api in &apis {
        api.verified().await;
        assert_eq!(api.all("ListAuditEvents", json!({})).await, events);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_write_is_checked_against_the_state_that_it_commits_on() {
    let fleet = Fleet::start(&[]).await;
    let apis = fleet.apis();
    let [a, b, _] = &apis;
    for round in 0..10 {
        let name = format!("twin-{round}");
        let made = join_all(apis.iter().map(|api| api.create_agent(&name))).await;
        let refusals: Vec<_> = made.iter().filter_map(|it| Some(it.as_ref().err()?.code())).collect();
        assert_eq!(refusals, [Code::AlreadyExists; 2]);

        // Either edit is sound alone, and both make a cycle.
        let [x, y] = ["x", "y"].map(|name| format!("{name}{round}.read"));
        a.apply(json!({"capabilities": [{"id": x}, {"id": y}]})).await;
        let depend = |id: &str, on: &str| json!({"id": id, "capability": {"dependencies": [on]}});
        let edits =
            tokio::join!(a.call("UpdateCapability", depend(&x, &y)), b.call("UpdateCapability", depend(&y, &x)));
        assert_ne!(edits.0.is_ok(), edits.1.is_ok(), "{edits:?}");
        assert!(edits.0.and(edits.1).unwrap_err().message().contains("cycle"));

        let (request, header) = (json!({"agent": {"name": format!("once-{round}")}}), [("idempotency-key", &*name)]);
        let retries = join_all(apis.iter().map(|api| api.call_with("CreateAgent", request.clone(), &header))).await;
        let ids: Vec<_> = retries.into_iter().map(|reply| reply.unwrap()["id"].clone()).collect();
        assert_eq!(ids, vec![ids[0].clone(); 3]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_acknowledged_write_is_lost_when_a_replica_or_the_database_is_killed_under_load() {
    let mut fleet = Fleet::start(&[]).await;
    let (apis, done) = (fleet.apis(), Cell::new(false));
    let acknowledged = [(); 3].map(|()| RefCell::new(Vec::new()));
    let writers = join_all((0..6).map(async |writer| {
        for n in (0..2000).take_while(|_| !done.get()) {
            match apis[writer % 3].create_agent(&format!("agent-{writer}-{n}")).await {
                Ok(agent) => acknowledged[writer % 3].borrow_mut().push(agent),
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            }
        }
    }));
    let writes_go_on = async |replicas: &[usize]| {
        for written in replicas.iter().map(|replica| &acknowledged[*replica]) {
            let before = written.borrow().len();
            eventually("writes go on", async || written.borrow().len() > before + 10).await;
        }
    };
    tokio::join!(writers, async {
        writes_go_on(&[0, 1, 2]).await;
        fleet.replicas[0].kill();
        writes_go_on(&[1, 2]).await;
        fleet.cluster.stop();
        fleet.cluster.resume();
        writes_go_on(&[1, 2]).await;
        done.set(true);
    });

    fleet.replicas[0].resume();
    fleet.settle(&apis[1].create_agent("last").await.unwrap()).await;
    let acknowledged = acknowledged.map(RefCell::into_inner).concat();
    for api in fleet.apis() {
        let stored = column(&api.all("ListAgents", json!({})).await, "id");
        assert_eq!(acknowledged.iter().find(|agent| !stored.contains(&agent["id"])), None);
        api.verified().await;
    }
}
