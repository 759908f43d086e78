//! A replica that starts with a bundle from before the latest.

use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::{
    fixture::*,
    start_up::give,
    support::{Launch, Server, assert_mentions, shop},
};

/// A replica that was started with the shop, and then with `later`.
async fn moved_on_to(later: &Value, cluster: &Cluster) -> Server {
    let mut server = Launch::default().env("REMIT_STORE", &cluster.url()).prepare();
    give(&mut server, "shop.json", shop::bundle());
    server.resume();
    restart_with(&mut server, later).await;
    server
}

async fn restart_with(server: &mut Server, bundle: &Value) {
    give(server, "shop.json", bundle);
    server.restart().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_is_refused_while_something_that_it_lacks_permits() {
    let (cluster, mut reverted) = (Cluster::start(), shop::bundle());
    let mut server = moved_on_to(&generous_shop(), &cluster).await;
    server.stop().await;
    give(&mut server, "shop.json", &reverted);
    assert!(!server.try_resume().unwrap_err().success());
    assert_mentions(&server.stderr(), &["a later one", r#"rule "vip""#, r#"agent "intern""#]);

    reverted["name"] = "rollback-1".into();
    give(&mut server, "shop.json", reverted);
    server.resume();
    assert_eq!(refund(&server, 900).await, "POLICY_BLOCKED");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_stores_nothing_and_so_no_revocation_is_forgotten() {
    let (cluster, mut later) = (Cluster::start(), shop::bundle());
    push(&mut later["agents"][0]["tools"], "lookup".into());
    push(&mut later["rules"], block("freeze", "refund"));
    let mut server = moved_on_to(&later, &cluster).await;
    server.cli(&["tools", "revoke", "lookup", "--agent", "finance"]).ok();
    let events = server.admin().all("ListAuditEvents", json!({})).await;
    for _ in 0..2 {
        restart_with(&mut server, &shop::bundle()).await;
        assert_mentions(&server.stderr(), &["a later bundle", "freeze", "stays in force"]);
    }
    assert_eq!(server.admin().all("ListAuditEvents", json!({})).await, events);

    later["name"] = "third".into();
    restart_with(&mut server, &later).await;
    assert_eq!(call(&server, "finance", "lookup").await, "TOOL_NOT_AUTHORIZED");
}
