//! Each replica keeps its own decision log.

use std::fs;

use serde_json::{Value, json};

use super::fleet::{Fleet, lookup};
use crate::{
    fixtures::with,
    policy::refund,
    support::{assert_has, column},
};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_query_covers_one_replica_and_names_it() {
    let fleet = Fleet::start(&[]).await;
    let mut decided = Vec::new();
    for api in fleet.apis() {
        decided.push(api.ok("Decide", refund(1)).await["decision_id"].clone());
    }
    for ((api, name), id) in fleet.apis().iter().zip(["a", "b", "c"]).zip(decided) {
        let page = api.ok("ListDecisions", json!({"tool": "refund"})).await;
        assert_eq!(column(&page["items"], "decision_id"), [id]);
        assert_eq!([&page["replica"], &api.verified().await["replica"]], [name; 2]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn stdout_gets_each_decision_as_one_line_of_json() {
    let mut fleet = Fleet::start(&[]).await;
    let replica = &mut fleet.replicas[1];
    let stdout = replica.file("stdout", "");
    replica.launch.shell = Some(format!("exec >'{stdout}'"));
    replica.launch.flags.push("--decision-log-stdout".into());
    replica.restart().await;
    let mut replies = Vec::new();
    for request in [lookup(), refund(500), with(lookup(), json!({"request_id": "two\nlines \"€\""}))] {
        replies.push(fleet.apis()[1].ok("Decide", request).await);
    }
    fleet.replicas[1].stop().await;
    let lines = fs::read_to_string(stdout).unwrap();
    assert_eq!(lines.lines().count(), 3, "{lines}");
    for (line, reply) in lines.lines().zip(replies) {
        let expected = json!({"replica": "b", "decision_id": reply["decision_id"], "code": reply["code"]});
        assert_has(&serde_json::from_str::<Value>(line).unwrap(), expected);
    }
}
