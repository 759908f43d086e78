//! A database that stops, goes silent, or goes back.

use std::time::Duration;

use serde_json::json;
use tonic::Code;

use super::fleet::{Fleet, lookup, lookup_at, revision};
use crate::{
    http::Http,
    policy::{call, refund, wire},
    support::{Server, assert_mentions, assert_refused, eventually, remit, run},
};

async fn becomes_ready(replica: &Server, ready: bool) {
    eventually("its health changes", async || replica.is_serving("").await == ready).await;
    Http::keyless(replica).expect(if ready { 200 } else { 503 }, "GET /readyz", "").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn without_the_database_only_stateless_calls_go_on_and_all_recover_with_it() {
    let mut fleet = Fleet::start(&["--max-staleness", "1h"]).await;
    let apis = fleet.apis();
    assert_eq!(apis[0].outcome(refund(60)).await, "ALLOWED");
    fleet.cluster.stop();
    for (api, replica) in apis.iter().zip(&fleet.replicas) {
        for stateful in [refund(1), wire(1), call("browse", json!({})), call("email", json!({}))] {
            assert_eq!(api.outcome(stateful).await, "UNAVAILABLE");
        }
        assert_refused(api.call("Handshake", api.signed_handshake(1).await).await, Code::Unavailable, &[]);
        assert_refused(api.create_agent("early").await, Code::Unavailable, &["database"]);
        assert_eq!(api.outcome(lookup()).await, "ALLOWED");
        eventually("the ledger is reported", async || !replica.is_serving("remit.Ledger").await).await;
        becomes_ready(replica, false).await;
        assert!(replica.is_serving("remit.v1.DecideService").await);
    }
    fleet.cluster.resume();
    for api in &apis {
        api.comes_to(refund(41), "LIMIT_EXCEEDED").await;
    }
    assert_eq!(apis[1].outcome(refund(40)).await, "ALLOWED");
    apis[1].revoke_lookup().await;
    for (api, replica) in apis.iter().zip(&fleet.replicas) {
        api.comes_to(lookup(), "TOOL_NOT_AUTHORIZED").await;
        eventually("writes are reported", async || replica.is_serving("remit.v1.AdminService").await).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_idle_replica_is_unready_while_its_database_is_read_only() {
    let fleet = Fleet::start(&[]).await;
    for (read_only, ready) in [("on", false), ("off", true)] {
        fleet.cluster.sql(&format!("ALTER SYSTEM SET default_transaction_read_only = {read_only}"));
        fleet.cluster.sql("SELECT pg_reload_conf()");
        becomes_ready(&fleet.replicas[0], ready).await;
        assert_eq!(fleet.apis()[0].outcome(lookup()).await, "ALLOWED");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_whose_connections_go_silent_allows_nothing_past_the_bound() {
    let fleet = Fleet::start(&["--max-staleness", "2s"]).await;
    let [a, b, c] = fleet.apis();
    let mut stream = c.stream().await.unwrap();
    fleet.proxy.go_silent();
    let revoked = a.revoke_lookup().await;
    let bound = tokio::time::sleep(Duration::from_secs(2));
    assert_eq!(c.outcome(lookup_at(revision(&revoked))).await, "UNAVAILABLE");
    bound.await;
    assert_eq!(c.outcome(lookup()).await, "UNAVAILABLE");
    assert_eq!(stream.ask(&lookup()).await["code"], "UNAVAILABLE");
    assert_refused(c.call("Handshake", json!({"agent": "finance"})).await, Code::Unavailable, &["current"]);
    becomes_ready(&fleet.replicas[2], false).await;
    b.comes_to(lookup(), "TOOL_NOT_AUTHORIZED").await;
    assert_refused(c.create_agent("unheard").await, Code::Unavailable, &["said nothing"]);

    fleet.proxy.heal();
    eventually("it decides again", async || c.outcome(lookup()).await != "UNAVAILABLE").await;
    assert_eq!(c.outcome(lookup()).await, "TOOL_NOT_AUTHORIZED");
    becomes_ready(&fleet.replicas[2], true).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn silence_in_the_middle_of_a_charge_holds_nobody_for_ever_and_overspends_nothing() {
    let fleet = Fleet::start(&["--max-staleness", "1h"]).await;
    let [a, _, c] = fleet.apis();
    // The first charge never commits, and keeps the lock. The second commits, and its replica never hears so.
    for (last_words, left) in [("INSERT INTO remit_revisions", 100), ("COMMIT", 70)] {
        fleet.proxy.go_silent_after(last_words);
        assert_eq!(c.outcome(refund(30)).await, "UNAVAILABLE");
        fleet.proxy.heal();
        for api in [&a, &c] {
            api.comes_to(refund(left + 1), "LIMIT_EXCEEDED").await;
        }
    }
    assert_eq!(c.outcome(refund(70)).await, "ALLOWED");
    assert_eq!(a.outcome(refund(1)).await, "LIMIT_EXCEEDED");
}

/// Restores the database to before `lost`, and checks that every replica stops until the loss is accepted.
async fn restore_to_before(lost: impl AsyncFnOnce(&Fleet)) {
    let mut fleet = Fleet::start(&["--max-staleness", "1h"]).await;
    fleet.cluster.stop();
    fleet.cluster.save_copy();
    fleet.cluster.resume();
    lost(&fleet).await;
    fleet.cluster.stop();
    for api in fleet.apis() {
        assert_eq!(api.outcome(refund(1)).await, "UNAVAILABLE");
    }
    fleet.cluster.restore_copy();
    fleet.cluster.resume();

    // Each that is restarted writes on, so those after it meet a database that has passed their revision.
    for number in 0..3 {
        let (api, replica) = (&fleet.apis()[number], &mut fleet.replicas[number]);
        eventually("it logs the restore", async || replica.stderr().contains("it was restored")).await;
        becomes_ready(replica, false).await;
        assert_eq!([api.outcome(lookup()).await, api.outcome(refund(1)).await], ["UNAVAILABLE"; 2]);
        assert_refused(api.create_agent("refused").await, Code::Unavailable, &["restored"]);

        replica.stop().await;
        assert!(replica.try_resume().is_err());
        assert_mentions(&replica.stderr(), &["will not start", "accept-loss"]);
        let mut accept = remit(&["accept-loss", "--store", &fleet.cluster.url(), "--data-dir"]);
        run(accept.arg(replica.data_dir()), "").ok();
        replica.resume();
        let api = &fleet.apis()[number];
        assert_eq!([api.outcome(lookup()).await, api.outcome(refund(30)).await], ["ALLOWED"; 2]);
        api.create_agent(&format!("after-{number}")).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_restore_that_undoes_a_revocation_stops_every_replica() {
    restore_to_before(async |fleet| fleet.settle(&fleet.apis()[0].revoke_lookup().await).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_restore_that_undoes_only_charges_stops_every_replica() {
    restore_to_before(async |fleet| {
        for api in fleet.apis() {
            api.comes_to(refund(30), "ALLOWED").await;
        }
    })
    .await;
}
