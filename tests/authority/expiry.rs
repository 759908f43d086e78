//! What has expired is cleared away.

use prost::Message;
use remit::pb;
use serde_json::json;

use crate::{
    fixtures::shop,
    support::{Api, column, eventually},
};

#[tokio::test]
async fn expired_sessions_and_delegations_go_and_live_ones_stay() {
    let (_server, admin) = shop().await;
    let sessions = [admin.open_session(json!({})).await, admin.open_session(json!({})).await];
    let delegations = [admin.delegate(json!({})).await, admin.delegate(json!({})).await];
    let kinds = [("Session", sessions), ("Delegation", delegations)];
    for (kind, [short, _]) in &kinds {
        admin.end_soon(kind, short).await;
    }
    for (kind, [short, long]) in &kinds {
        let listed = async || column(&admin.all(&format!("List{kind}s"), json!({})).await, "id");
        let query = json!({"action": format!("{}.delete", kind.to_lowercase()), "actor": "system"});
        let cleared = async || column(&admin.all("ListAuditEvents", query.clone()).await, "target");
        eventually("it is cleared", async || cleared().await == [short.as_str()]).await;
        assert_eq!(listed().await, [long.as_str()]);
    }
    admin.verified().await;
}

#[tokio::test]
async fn an_expired_idempotency_key_is_forgotten() {
    let (mut server, admin) = shop().await;
    let open = async |api: &Api| {
        let request = json!({"session": {"agent_id": "finance"}});
        api.call_with("CreateSession", request, &[("idempotency-key", "once")]).await.unwrap()
    };
    let first = open(&admin).await;
    assert_eq!(open(&admin).await["id"], first["id"]);
    server.stop().await;
    server.edit_store("rreceipt/", |stored| {
        let mut receipt = pb::Receipt::decode(stored.as_slice()).unwrap();
        // The receipts of start-up never expire.
        receipt.expires_at.iter_mut().for_each(|time| time.seconds = 1);
        *stored = receipt.encode_to_vec();
    });
    server.resume();
    let admin = server.admin();
    // A receipt has no audit event, so its clearing shows only as a revision.
    let revision = async || admin.ok("Handshake", json!({"agent": "finance"})).await["revision"].as_u64();
    eventually("the receipt is cleared", async || revision().await > first["revision"].as_u64()).await;
    assert_ne!(open(&admin).await["id"], first["id"]);
}
