//! Limits on a server, and in `remit check`.

use serde_json::json;

use crate::{
    desk::Desk,
    fixtures::with,
    http::Http,
    policy::{budget, in_session, policy, refund, tool_is, wire},
    support::{Launch, assert_has, assert_mentions, column, remit, run},
};

#[tokio::test]
async fn usage_is_shown_and_outlives_edits() {
    let desk = Desk::open(&[budget(json!({}))]).await;
    assert_eq!(desk.code(refund(70)).await, "ALLOWED");
    let when = json!({"operator": "or", "children": [tool_is("refund"), tool_is("wire")]});
    for edit in [json!({"max": 80}), json!({"window": "2h"}), json!({"when": when})] {
        desk.admin.ok("UpdateLimit", json!({"id": "budget", "limit": edit})).await;
        let reply = desk.decide(refund(11)).await;
        assert_has(&reply, json!({"decision": "BLOCK", "code": "LIMIT_EXCEEDED", "rule_id": "budget"}));
        assert!(reply.get("retry_after_ms").is_some(), "{reply}");
    }
    let usage = Http::admin(&desk.server).get("/v1/usage?agent=finance").await;
    assert_has(
        &usage["items"][0],
        json!({"used": "70", "max": "80", "window": "2h", "per": {"agent.name": "finance"}}),
    );
    assert_mentions(&desk.server.cli(&["limits"]).ok().stdout, &["budget", "70", "80", "2h", "finance"]);
}

#[tokio::test]
async fn budgets_are_per_agent_session_or_everyone() {
    for (per, allowed) in [(None, 2), (Some(["session.id"]), 4), (Some(["everyone"]), 1)] {
        let desk = Desk::open(&[budget(json!({"per": per}))]).await;
        let sessions = [desk.admin.open_session(json!({})).await, desk.admin.open_session(json!({})).await];
        let [first, second] = sessions.map(|id| json!({"session_id": id}));
        let mut codes = Vec::new();
        for who in [&json!({}), &json!({"agent": "lead"}), &first, &second].repeat(2) {
            codes.push(desk.code(with(refund(100), who.clone())).await);
        }
        assert_eq!(codes, [vec!["ALLOWED"; allowed], vec!["LIMIT_EXCEEDED"; 8 - allowed]].concat(), "{per:?}");
    }
}

#[tokio::test]
async fn only_a_final_allow_is_charged_and_no_approval_lifts_a_limit() {
    let desk = Desk::open(&[budget(json!({"when": tool_is("wire")}))]).await;
    assert_eq!(desk.code(wire(101)).await, "LIMIT_EXCEEDED");
    desk.approved(wire(60)).await;
    desk.approved(wire(70)).await;
    assert!(desk.used("budget").await.is_empty());
    assert_eq!([desk.code(wire(60)).await, desk.code(wire(70)).await], ["ALLOWED", "LIMIT_EXCEEDED"]);
    desk.admin.ok("UpdateLimit", json!({"id": "budget", "limit": {"max": 130}})).await;
    assert_eq!(desk.code(wire(70)).await, "ALLOWED", "the refusal did not spend the approval");
    assert_eq!(desk.used("budget").await, ["130"]);
}

#[tokio::test]
async fn a_handshake_spends_nothing() {
    let desk = Desk::open(&[json!({"id": "calls", "max": 2, "window": "1h"})]).await;
    desk.approved(in_session("wire", "")).await;
    let request = json!({"agent": "finance", "declared_tools": ["wire", "browse", "refund"]});
    desk.gateway.ok("Handshake", request).await;
    assert!(desk.used("calls").await.is_empty());
    for tool in ["wire", "email"] {
        assert_eq!(desk.code(in_session(tool, "")).await, "ALLOWED", "{tool}");
    }
}

#[test]
fn check_keeps_state_from_line_to_line() {
    let folder = Launch::default().prepare();
    let bundle = folder.file("policy.json", policy(&[budget(json!({}))]).to_string());
    let [email, browse] = ["email", "browse"].map(|tool| in_session(tool, ""));
    let lines = [wire(5), wire(5), refund(60), refund(60), email.clone(), browse, email].map(|it| format!("{it}\n"));
    let replies = run(&mut remit(&["check", "--bundle", &bundle]), lines.concat()).ok().json_lines();
    assert!(replies[0]["approval_id"].is_string() && replies[0]["approval_id"] == replies[1]["approval_id"]);
    let codes = column(&replies.into(), "code");
    assert_eq!(codes[2..], ["ALLOWED", "LIMIT_EXCEEDED", "ALLOWED", "ALLOWED", "POLICY_BLOCKED"]);
}
