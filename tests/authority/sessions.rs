//! Sessions.

use serde_json::json;
use tonic::Code;

use crate::{
    fixtures::{shop, text},
    support::{assert_refused, eventually},
};

#[tokio::test]
async fn a_session_adds_capabilities_and_authorizes_no_tool() {
    let (_server, admin) = shop().await;
    let session = admin.open_session(json!({"capabilities": ["web_fetch"]})).await;
    assert_eq!(admin.refund(json!({"tool": "fetch"})).await, "CAPABILITY_NOT_GRANTED");
    assert_eq!(admin.refund(json!({"tool": "fetch", "session_id": session})).await, "ALLOWED");
    assert_eq!(admin.refund(json!({"session_id": session})).await, "ALLOWED");
    let leads = admin.open_session(json!({"agent_id": "lead", "capabilities": ["web_fetch"]})).await;
    assert_eq!(
        admin.refund(json!({"agent": "lead", "tool": "fetch", "session_id": leads})).await,
        "TOOL_NOT_AUTHORIZED"
    );
}

#[tokio::test]
async fn a_sessions_config_wins() {
    let (_server, admin) = shop().await;
    let grant = |mode| json!({"ref": "refund.create", "config": {"mode": mode}});
    admin.ok("GrantCapability", json!({"agent": "finance", "capability": grant("dry")})).await;
    let when = json!({"field": "grant.config.mode", "operator": "eq", "value": "dry"});
    admin.ok("PutRule", json!({"rule": {"id": "dry", "when": when, "then": {"decision": "BLOCK"}}})).await;
    for (capabilities, mode, code) in
        [(json!([]), "dry", "POLICY_BLOCKED"), (json!([grant("live")]), "live", "ALLOWED")]
    {
        let session = admin.open_session(json!({"capabilities": capabilities})).await;
        assert_eq!(admin.refund(json!({"session_id": session})).await, code);
        let view = admin.ok("Handshake", json!({"agent": "finance", "session_id": session})).await;
        assert_eq!(view["configs"]["refund.create"]["mode"], mode);
    }
}

#[tokio::test]
async fn a_session_is_good_only_for_its_agent_and_until_it_is_closed() {
    let (_server, admin) = shop().await;
    let session = admin.open_session(json!({})).await;
    assert_eq!(admin.refund(json!({"agent": "lead", "session_id": session})).await, "SESSION_INVALID");
    let moved = admin.call("UpdateSession", json!({"id": session, "session": {"agent_id": "lead"}})).await;
    assert_refused(moved, Code::InvalidArgument, &["agent_id"]);
    admin.ok("DeleteSession", json!({"id": session})).await;
    assert_eq!(admin.refund(json!({"session_id": session})).await, "SESSION_INVALID");
}

#[tokio::test]
async fn a_session_lasts_a_day_unless_told_otherwise() {
    let (_server, admin) = shop().await;
    let session = admin.open_session(json!({})).await;
    let end: jiff::Timestamp =
        text(&admin.ok("GetSession", json!({"id": session})).await["expires_at"]).parse().unwrap();
    assert!((23 * 3600..=24 * 3600).contains(&(end.as_second() - jiff::Timestamp::now().as_second())), "{end}");
    admin.end_soon("Session", &session).await;
    eventually("it expires", async || admin.refund(json!({"session_id": session})).await == "SESSION_INVALID").await;
    let past = json!({"session": {"agent_id": "finance", "expires_at": "2001-01-01T00:00:00Z"}});
    assert_refused(admin.call("CreateSession", past).await, Code::InvalidArgument, &["expires_at"]);
}
