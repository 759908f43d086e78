//! The upgrade of a database.

use std::{fs, thread};

use super::cluster::Cluster;
use crate::{check, facts, fixture, kill_midway, launch, support::Server};

/// A replica that has not been started, on a database that is as format 1 left it.
fn with_the_database(cluster: &Cluster) -> Server {
    cluster.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    cluster.sql(&fs::read_to_string(fixture("v1-postgres/database.sql")).unwrap());
    replica(cluster)
}

fn replica(cluster: &Cluster) -> Server {
    launch().flags(&["--store", &cluster.url()]).prepare()
}

/// Each replica has a decision log of its own, so only the chain of audit events can be held to the old head.
fn facts_without_the_log() -> serde_json::Value {
    let mut facts = facts("v1-postgres");
    let (events, _) = facts["head"].as_str().unwrap().split_once('-').unwrap();
    facts["head"] = format!("{events}-0:{}", "0".repeat(64)).into();
    facts
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_replicas_upgrade_a_database_once() {
    let cluster = Cluster::start();
    let mut replicas = [with_the_database(&cluster), replica(&cluster)];
    thread::scope(|scope| {
        for replica in &mut replicas {
            scope.spawn(|| replica.resume());
        }
    });
    check(&replicas[1], &facts_without_the_log()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_kill_during_the_upgrade_of_a_database_loses_nothing() {
    let cluster = Cluster::start();
    kill_midway(&facts_without_the_log(), 8, || with_the_database(&cluster)).await;
}
