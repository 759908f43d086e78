//! Audit events and their chain.

use serde_json::json;

use crate::support::{Server, assert_has, assert_mentions, column, shop};

#[tokio::test]
async fn a_change_has_one_event_and_a_refused_write_has_none() {
    let server = Server::with_bundle(shop::bundle()).await;
    let admin = server.admin();
    admin.ok("CreateCapability", json!({"capability": {"id": "mail.send", "risk_level": "medium"}})).await;
    let ops = admin.with_key(json!({"name": "ops", "scopes": ["agent:manage_capabilities"]})).await;
    let before = admin.verified().await["events"].as_u64().unwrap();
    let granted = ops.ok("GrantCapability", json!({"agent": "finance", "capability": "mail.send"})).await;
    ops.call("GrantCapability", json!({"agent": "finance", "capability": "web_fetch"})).await.unwrap_err();
    assert_eq!(admin.verified().await["events"], before + 1);

    let event = &admin.all("ListAuditEvents", json!({"action": "agent.update"})).await[0];
    let flags = ["medium_risk:mail.send", "widens"];
    assert_has(
        event,
        json!({"actor_name": "ops", "target": "finance", "revision": granted["revision"], "flags": flags}),
    );
    let held = |side: &str| column(&event[side]["agent"]["capabilities"], "ref").contains(&json!("mail.send"));
    assert_eq!((held("before"), held("after")), (false, true));
}

#[tokio::test]
async fn parallel_writes_verify_and_an_edited_event_does_not() {
    let mut server = Server::start();
    let api = server.admin();
    let writes = (0..50).map(|n| api.ok("CreateAgent", json!({"agent": {"name": format!("agent-{n}")}})));
    let mut revisions = column(&futures_util::future::join_all(writes).await.into(), "revision");
    revisions.sort_by_key(|revision| revision.as_u64());
    revisions.dedup();
    assert_eq!(revisions.len(), 50);
    api.verified().await;
    let events = api.all("ListAuditEvents", json!({"action": "agent.create", "page_size": 7})).await;
    assert_eq!(events.as_array().unwrap().len(), 50);
    let sequence = events[20]["sequence"].as_u64().unwrap();
    server.stop().await;

    server.edit_store([&b"e"[..], &sequence.to_be_bytes()].concat(), |event| {
        let action = event.windows(6).position(|bytes| bytes == b"create").unwrap();
        event[action..][..6].copy_from_slice(b"delete");
    });
    server.resume();
    let report = server.admin().ok("VerifyAudit", json!({})).await;
    assert_eq!(report["ok"], false);
    assert_mentions(&report["faults"].to_string(), &[&format!("event {sequence} ")]);
}
