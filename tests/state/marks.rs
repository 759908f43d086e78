//! Who sees a mark, and what ends it.

use remit::pb::Code;
use serde_json::json;

use crate::{
    desk::Desk,
    fixtures::FAR_OFF,
    memory::{HOUR, Memory},
    policy::in_session,
    support::{assert_has, assert_mentions, eventually},
};

impl Desk {
    pub async fn browse(&self, session: &str) {
        assert_eq!(self.code(in_session("browse", session)).await, "ALLOWED");
    }

    pub async fn is_marked(&self, session: &str) -> bool {
        let code = self.code(in_session("email", session)).await;
        assert!(["ALLOWED", "POLICY_BLOCKED"].contains(&&*code), "{code}");
        code != "ALLOWED"
    }
}

#[tokio::test]
async fn leaving_the_session_out_or_opening_one_sheds_nothing() {
    let desk = Desk::open(&[]).await;
    let (first, second) = (desk.admin.open_session(json!({})).await, desk.admin.open_session(json!({})).await);
    desk.browse(&first).await;
    assert_eq!(
        [desk.is_marked(&first).await, desk.is_marked("").await, desk.is_marked(&second).await],
        [true, true, false]
    );
    desk.admin.ok("DeleteSession", json!({"id": first})).await;
    assert!(!desk.is_marked("").await);

    desk.browse("").await;
    assert!(desk.is_marked(&second).await && desk.is_marked(&desk.admin.open_session(json!({})).await).await);
    assert_eq!(desk.gateway.code("lead", "email", json!({})).await, "ALLOWED");
}

#[tokio::test]
async fn a_refused_call_leaves_none() {
    let desk = Desk::open(&[]).await;
    desk.admin.ok("UpdateTool", json!({"id": "wire", "tool": {"marks": ["web"]}})).await;
    desk.approved(in_session("wire", "")).await;
    assert!(!desk.is_marked("").await);
    assert_eq!(desk.code(in_session("wire", "")).await, "ALLOWED");
    assert!(desk.is_marked("").await);
}

#[test]
fn an_agents_mark_lasts_a_day_from_the_latest_call() {
    let mut memory = Memory::new(&[]);
    for time in [0, 5 * HOUR, -9 * HOUR] {
        assert_eq!(memory.code(time, "browse", "{}"), Code::Allowed);
    }
    assert_eq!(memory.code(29 * HOUR - 1, "email", "{}"), Code::PolicyBlocked);
    assert_eq!(memory.code(29 * HOUR, "email", "{}"), Code::Allowed);
    assert_eq!(memory.stored_bytes(), 0);
}

#[tokio::test]
async fn a_sessions_mark_lasts_as_long_as_the_session() {
    let desk = Desk::open(&[]).await;
    let session = desk.admin.open_session(json!({})).await;
    desk.browse(&session).await;
    desk.admin.ok("UpdateSession", json!({"id": session, "session": {"expires_at": FAR_OFF}})).await;
    assert_eq!(desk.admin.all("ListMarks", json!({"agent": "finance"})).await[0]["expires_at"], FAR_OFF);
    desk.admin.end_soon("Session", &session).await;
    eventually("the mark ends", async || !desk.is_marked("").await).await;
    assert_eq!(desk.code(in_session("email", &session)).await, "SESSION_INVALID");
}

#[tokio::test]
async fn a_reset_is_audited_and_clears_only_what_it_names() {
    let mut desk = Desk::open(&[]).await;
    let (first, second) = (desk.admin.open_session(json!({})).await, desk.admin.open_session(json!({})).await);
    desk.browse(&first).await;
    desk.browse(&second).await;
    assert_mentions(
        &desk.server.cli(&["marks", "list", "--agent", "finance"]).ok().stdout,
        &[&first, &second, "browse"],
    );
    desk.server.cli(&["marks", "clear", "--agent", "finance", "--mark", "other"]).ok();
    desk.server.cli(&["marks", "clear", "--session", &first]).ok();
    desk.crash();
    assert_eq!([desk.is_marked(&first).await, desk.is_marked(&second).await], [false, true]);
    let events = desk.admin.all("ListAuditEvents", json!({"action": "marks.clear"})).await;
    assert_eq!(events.as_array().unwrap().len(), 1);
    assert_has(&events[0]["marks"][0], json!({"mark": "web", "session_id": first, "tool": "browse"}));
}

#[tokio::test]
async fn a_replayed_reset_leaves_a_newer_mark() {
    let desk = Desk::open(&[]).await;
    for stays in [false, true] {
        desk.browse("").await;
        desk.admin.call_with("ClearMarks", json!({"agent": "finance"}), &[("idempotency-key", "k")]).await.unwrap();
        assert_eq!(desk.is_marked("").await, stays);
    }
}
