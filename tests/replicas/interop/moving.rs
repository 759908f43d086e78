//! From sled to PostgreSQL and back, by backup and restore.

use serde_json::json;

use super::{
    cluster::Cluster,
    fleet::{ADMIN_KEY, bundle, lookup, on, start_together},
};
use crate::{
    fixtures::with,
    policy::refund,
    support::{Api, Launch, Run, Server, remit, run},
};

fn restore(backup: &str, store: &str, server: &Server) -> Run {
    run(remit(&["restore", backup, "--store", store, "--data-dir"]).arg(server.data_dir()), "")
}

fn back_up(server: &Server) -> String {
    let path = server.data_dir().with_file_name("backup").to_str().unwrap().to_owned();
    run(remit(&["backup", &path]).env("REMIT_ADDR", server.grpc()).env("REMIT_API_KEY", ADMIN_KEY), "").ok();
    path
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn policy_keys_budgets_and_the_audit_chain_move_there_and_back() {
    let admin = |server: &Server| Api::new(server.grpc(), ADMIN_KEY);
    let single = Launch::default().env("REMIT_ADMIN_KEY", ADMIN_KEY).start();
    admin(&single).apply(bundle()).await;
    assert_eq!(admin(&single).outcome(refund(40)).await, "ALLOWED");
    let with_passport = with(lookup(), json!({"passport": admin(&single).passport(1).await}));
    let events = admin(&single).all("ListAuditEvents", json!({})).await;

    let (cluster, backup) = (Cluster::start(), back_up(&single));
    let mut replicas = [(); 3].map(|()| on(&cluster.url()).prepare());
    restore(&backup, &cluster.url(), &replicas[0]).ok();
    let again = restore(&backup, &cluster.url(), &replicas[1]);
    assert!(again.code != Some(0) && again.stderr.contains("not empty"), "{again:?}");
    start_together(&mut replicas);
    for api in replicas.each_ref().map(admin) {
        assert_eq!(api.all("ListAuditEvents", json!({})).await, events);
        assert_eq!(api.outcome(with_passport.clone()).await, "ALLOWED");
        assert_eq!(api.outcome(refund(61)).await, "LIMIT_EXCEEDED");
    }
    assert_eq!(admin(&replicas[1]).outcome(refund(40)).await, "ALLOWED");
    admin(&replicas[2]).revoke_lookup().await;
    let (events, head) = {
        let api = admin(&replicas[2]);
        (api.all("ListAuditEvents", json!({})).await, api.verified().await["head"].clone())
    };

    let mut single = Launch::default().prepare();
    restore(&back_up(&replicas[2]), "sled", &single).ok();
    single.resume();
    let api = admin(&single);
    assert_eq!(api.all("ListAuditEvents", json!({})).await, events);
    assert_eq!(api.ok("VerifyAudit", json!({"head": head})).await["ok"], true);
    assert_eq!(api.outcome(lookup()).await, "TOOL_NOT_AUTHORIZED");
    assert_eq!([api.outcome(refund(21)).await, api.outcome(refund(20)).await], ["LIMIT_EXCEEDED", "ALLOWED"]);
}
