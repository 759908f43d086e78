//! History and rollback.

use serde_json::json;
use tonic::Code;

use crate::{
    fixtures::*,
    support::{Server, assert_mentions, assert_refused, shop},
};

#[tokio::test]
async fn it_restores_rules_and_limits_in_a_new_write_that_can_be_undone() {
    let mut server = Server::start();
    let admin = server.admin();
    let policy = async || admin.ok("Export", json!({})).await;
    let first = count(&admin.apply(shop_with("limits", json!([calls_a_day(5)]))).await["revision"]);
    let at_first = policy().await;
    admin.apply(json!({"rules": [cap(900), rule("brief", "BLOCK", on_refund(&[]))]})).await;
    let bundle = shop_with("rules", json!([cap(1000), rule("new", "REQUIRE_APPROVAL", on_refund(&[]))]));
    let last = count(&admin.ok("Apply", json!({"bundle": bundle, "prune": true})).await["revision"]);
    let at_last = policy().await;

    assert_mentions(&server.cli(&["rollback", "--dry-run", &first.to_string()]).ok().stdout, &["+ limit daily"]);
    assert_eq!(policy().await, at_last);
    for (revision, expected) in [(first, &at_first), (last, &at_last), (first, &at_first)] {
        assert!(count(&admin.ok("Rollback", json!({"revision": revision})).await["revision"]) > last);
        assert_eq!(&policy().await, expected);
    }
    assert_mentions(&server.cli(&["history", "cap"]).ok().stdout, &["rule.create", &format!("rollback:{first}")]);
    assert_refused(admin.call("Rollback", json!({"revision": 999})).await, Code::InvalidArgument, &["from 1 to"]);
    server.restart().await;
    server.admin().verified().await;
    assert_eq!(server.admin().code("finance", "refund", json!({"amount": 600})).await, "POLICY_BLOCKED");
}

#[tokio::test]
async fn it_revives_no_grant_authorization_or_key() {
    let server = Server::with_bundle(shop::bundle()).await;
    let admin = server.admin();
    let key = admin.ok("CreateApiKey", json!({"api_key": {"name": "old", "scopes": ["decide"]}})).await;
    admin.ok("DeleteApiKey", json!({"id": key["id"]})).await;
    admin.apply(json!({"agents": [{"name": "finance", "status": "SUSPENDED"}], "rules": [cap(1)]})).await;
    let stored = async || [admin.all("ListAgents", json!({})).await, admin.all("ListApiKeys", json!({})).await];
    let before = stored().await;
    assert_eq!(admin.ok("Rollback", json!({"revision": key["version"]})).await["updated"], 1);
    assert_eq!(stored().await, before);
}

#[tokio::test]
async fn a_dry_run_shows_earlier_rules_only_to_a_key_that_may_read_them() {
    let server = Server::start();
    let request = json!({"revision": 1, "dry_run": true});
    for (held, lacking) in [("admin:read", "audit:read"), ("audit:read", "admin:read")] {
        let reader = server.admin().with_scopes(&[held]).await;
        assert_refused(reader.call("Rollback", request.clone()).await, Code::PermissionDenied, &[lacking]);
    }
    server.admin().with_scopes(&["admin:read", "audit:read"]).await.ok("Rollback", request).await;
}
