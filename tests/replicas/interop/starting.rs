//! Replicas on an empty database, and on one that is too new.

use std::fs;

use serde_json::json;

use super::{
    cluster::Cluster,
    fleet::{ADMIN_KEY, Fleet, lookup, on, refusal, start_together},
};
use crate::support::{Api, Launch, assert_mentions, column, eventually, shop};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_make_one_key_and_apply_a_bundle_once() {
    let cluster = Cluster::start();
    let bundle = cluster.file("bundle.json", shop::bundle().to_string());
    let mut replicas = [(); 3].map(|()| on(&cluster.url()).flags(&["--bundle", &bundle]).prepare());
    start_together(&mut replicas);
    let keys: Vec<_> = replicas.iter().flat_map(|it| fs::read_to_string(it.data_dir().join("admin.key"))).collect();
    assert_eq!(keys.len(), 1);
    for replica in &replicas {
        let api = Api::new(replica.grpc(), keys[0].trim());
        assert_eq!(api.outcome(shop::refund(10)).await, "ALLOWED");
        assert_eq!(column(&api.all("ListApiKeys", json!({})).await, "name"), ["admin"]);
        // The admin key, the signing keys and the bundle.
        assert_eq!(replica.ready["revision"], 3);
        api.verified().await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_supplied_key_is_neither_written_nor_logged_and_is_only_for_an_empty_store() {
    let cluster = Cluster::start();
    assert_mentions(&refusal(on(&cluster.url()).env("REMIT_ADMIN_KEY", "short")), &["admin key", "24"]);
    let file = cluster.file("admin.key", format!("{ADMIN_KEY}\n"));
    let first = on(&cluster.url()).flags(&["--admin-key-file", &file]).start();
    let other_key = ADMIN_KEY.to_uppercase();
    let second = on(&cluster.url()).env("REMIT_ADMIN_KEY", &other_key).start();
    for replica in [first, second] {
        Api::new(replica.grpc(), ADMIN_KEY).verified().await;
        let refused = Api::new(replica.grpc(), &other_key).create_agent("intruder").await.unwrap_err();
        assert_eq!(refused.code(), tonic::Code::Unauthenticated);
        assert!(!replica.data_dir().join("admin.key").exists());
        assert!(!replica.stderr().to_lowercase().contains(ADMIN_KEY));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_schema_is_refused_by_new_and_running_replicas() {
    let fleet = Fleet::start(&["--max-staleness", "2s"]).await;
    fleet.cluster.sql("INSERT INTO remit_schema VALUES (99)");
    assert_mentions(&refusal(on(&fleet.cluster.url())), &["version 99", "upgrade Remit"]);
    for (api, replica) in fleet.apis().iter().zip(&fleet.replicas) {
        assert_mentions(api.create_agent("late").await.unwrap_err().message(), &["version 99"]);
        api.comes_to(lookup(), "UNAVAILABLE").await;
        eventually("it logs why", async || replica.stderr().contains("version 99")).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_first_version_schema_is_migrated_once_despite_a_kill_and_a_race() {
    let cluster = Cluster::start();
    let mut replicas = [(); 3].map(|()| on(&cluster.url()).env("REMIT_ADMIN_KEY", ADMIN_KEY).prepare());
    replicas[0].resume();
    Api::new(replicas[0].grpc(), ADMIN_KEY).apply(shop::bundle()).await;
    replicas[0].stop().await;
    // The trigger holds the migration just after it has written its version.
    cluster.sql(
        "DELETE FROM remit_schema WHERE version > 1;
         CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN NULL; END';
         CREATE TRIGGER stall AFTER INSERT ON remit_schema EXECUTE FUNCTION stall()",
    );
    let stalled = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    replicas[0].spawn();
    eventually("the migration is under way", async || cluster.sql(&format!("SELECT count(*) {stalled}")) == "1").await;
    replicas[0].kill();
    cluster.sql(&format!("SELECT pg_cancel_backend(pid) {stalled}; DROP TRIGGER stall ON remit_schema"));
    let versions = || cluster.sql("SELECT array_agg(version ORDER BY version) FROM remit_schema");
    assert_eq!(versions(), "{1}");

    start_together(&mut replicas);
    assert_eq!(versions(), "{1,2}");
    for replica in &replicas {
        assert_eq!(Api::new(replica.grpc(), ADMIN_KEY).outcome(shop::refund(10)).await, "ALLOWED");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_wrong_store_neither_starts_afresh_nor_overwrites_the_admin_key() {
    let (cluster, other) = (Cluster::start(), Cluster::start());
    let cases = [
        (Launch::default(), on(&cluster.url()), "holds a sled store"),
        (on(&cluster.url()), Launch::default(), "a replica's directory"),
        (on(&other.url()), on(&other.url()), "the database is empty"),
    ];
    for (right, wrong, cause) in cases {
        let mut server = right.start();
        let key = server.admin_key();
        server.stop().await;
        other.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        server.launch = wrong;
        assert!(!server.try_resume().expect_err(cause).success());
        assert_mentions(&server.stderr(), &[cause]);
        assert_eq!(server.admin_key(), key);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_restarts_with_an_earlier_bundle_gives_no_grant_back() {
    let (cluster, mut narrower) = (Cluster::start(), shop::bundle());
    narrower["agents"].as_array_mut().unwrap().iter_mut().for_each(|agent| agent["tools"] = json!([]));
    let with = |name, bundle: &serde_json::Value| {
        on(&cluster.url())
            .env("REMIT_ADMIN_KEY", ADMIN_KEY)
            .flags(&["--bundle", &cluster.file(name, bundle.to_string())])
    };
    let mut old = with("old.json", &shop::bundle()).start();
    let new = with("new.json", &narrower).start();
    let api = Api::new(new.grpc(), ADMIN_KEY);
    old.stop().await;
    assert!(!old.try_resume().expect_err("the earlier bundle is refused").success());
    assert_mentions(&old.stderr(), &["a later one", "remit apply"]);
    assert_eq!(api.outcome(shop::refund(10)).await, "TOOL_NOT_AUTHORIZED");

    api.apply(shop::bundle()).await;
    old.resume();
    assert_eq!(Api::new(old.grpc(), ADMIN_KEY).outcome(shop::refund(10)).await, "ALLOWED");
}
