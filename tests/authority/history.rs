//! Queries, tails and verification of audit events and decisions.

use std::fs;

use http_body_util::BodyExt;
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    fixtures::{refund_request, shop, text, with},
    http::{Http, Replies},
    support::{Server, assert_has, assert_mentions, assert_refused, column, in_time, shop::refund},
};

/// A time after every record so far, and before every later one.
async fn between() -> String {
    let pause = || tokio::time::sleep(std::time::Duration::from_millis(5));
    pause().await;
    let time = jiff::Timestamp::now().to_string();
    pause().await;
    time
}

#[tokio::test]
async fn decisions_are_found_by_each_field() {
    let (_server, admin) = shop().await;
    let gateway = admin.with_scopes(&["decide"]).await;
    admin.refund(json!({"request_id": "a"})).await;
    admin.ok("Decide", with(refund(900), json!({"request_id": "b"}))).await;
    let time = between().await;
    let last =
        gateway.ok("Decide", refund_request(json!({"request_id": "c", "agent": "lead", "tool": "lookup"}))).await;
    let actor = admin.all("ListDecisions", json!({})).await[0]["actor"].clone();
    let finance = admin.ok("GetAgent", json!({"id": "finance"})).await["id"].clone();
    for (query, found) in [
        (json!({}), &["c", "b", "a"][..]),
        (json!({"agent": "finance"}), &["b", "a"]),
        (json!({"agent": finance}), &["b", "a"]),
        (json!({"tool": "lookup"}), &["c"]),
        (json!({"capability": "refund.create"}), &["b", "a"]),
        (json!({"code": "POLICY_BLOCKED"}), &["b"]),
        (json!({"rule_id": "cap"}), &["b"]),
        (json!({"actor": actor}), &["c"]),
        (json!({"since": time}), &["c"]),
        (json!({"until": time}), &["b", "a"]),
        (json!({"decision_id": last["decision_id"]}), &["c"]),
        (json!({"agent": "finance", "code": "ALLOWED"}), &["a"]),
        (json!({"agent": "intern"}), &[]),
    ] {
        let paged = with(query.clone(), json!({"page_size": 1}));
        assert_eq!(column(&admin.all("ListDecisions", paged).await, "request_id"), found, "{query}");
    }
    let limited = admin.with_key(json!({"name": "leads", "scopes": ["audit:read"], "agents": ["lead"]})).await;
    assert_eq!(column(&limited.all("ListDecisions", json!({})).await, "request_id"), ["c"]);
}

#[tokio::test]
async fn events_are_found_by_each_field() {
    let (_server, admin) = shop().await;
    let ops = admin.with_key(json!({"name": "ops", "scopes": ["tool:authorize"]})).await;
    let since = between().await;
    ops.ok("RevokeTool", json!({"agent": "lead", "tool": "lookup"})).await;
    admin.ok("GrantCapability", json!({"agent": "intern", "capability": "skills"})).await;
    let until = between().await;
    admin.ok("DeleteRule", json!({"id": "cap"})).await;
    let actor = admin.all("ListApiKeys", json!({"filter": {"name": "ops"}})).await[0]["id"].clone();
    for (query, found) in [
        (json!({}), &["cap", "intern", "lead"][..]),
        (json!({"agent": "intern"}), &["intern"]),
        (json!({"tool": "lookup"}), &["lead"]),
        (json!({"capability": "skills"}), &["intern"]),
        (json!({"rule_id": "cap"}), &["cap"]),
        (json!({"actor": actor}), &["lead"]),
        (json!({"action": "agent"}), &["intern", "lead"]),
        (json!({"action": "rule.delete"}), &["cap"]),
        (json!({"until": until}), &["intern", "lead"]),
    ] {
        let paged = with(query.clone(), json!({"since": since, "page_size": 1}));
        assert_eq!(column(&admin.all("ListAuditEvents", paged).await, "target"), found, "{query}");
    }
    assert_refused(
        admin.call("ListAuditEvents", json!({"page_token": "x"})).await,
        Code::InvalidArgument,
        &["page_token"],
    );
}

#[tokio::test]
async fn pages_neither_skip_nor_repeat_while_decisions_go_on() {
    let (_server, admin) = shop().await;
    let mut stream = admin.stream().await.unwrap();
    let made = Vec::from_iter(stream.repeat(&refund(1), 250).await.into_iter().rev().map(|reply| reply.decision_id));
    let first = admin.ok("ListDecisions", json!({})).await;
    stream.repeat(&refund(1), 30).await;
    let rest = admin.all("ListDecisions", json!({"page_token": first["next_page_token"], "page_size": 70})).await;
    assert_eq!(column(&first["items"], "decision_id"), made[..100]);
    assert_eq!(column(&rest, "decision_id"), made[100..]);
}

#[tokio::test]
async fn a_tail_starts_now_or_at_since_and_keeps_to_its_filter() {
    let (server, admin) = shop().await;
    admin.refund(json!({"request_id": "before"})).await;
    let open = async |name, query| Replies::open(&server, Some(&admin), name, &query).await.unwrap();
    let mut from_now = open("TailDecisions", json!({"agent": "finance"})).await;
    let mut from_start = open("TailDecisions", json!({"since": "2001-01-01T00:00:00Z"})).await;
    let mut events = open("TailAuditEvents", json!({"action": "rule"})).await;
    let mut lines = Http::admin(&server).send("GET /v1/audit/tail?agent=lead", "").await.into_body();

    admin.refund(json!({"request_id": "other", "agent": "lead"})).await;
    admin.refund(json!({"request_id": "after"})).await;
    admin.edit_agent("lead", json!({"status": "SUSPENDED"})).await;
    admin.ok("DeleteRule", json!({"id": "cap"})).await;
    assert_eq!(from_now.next().await.unwrap()["request_id"], "after");
    for id in ["before", "other", "after"] {
        assert_eq!(from_start.next().await.unwrap()["request_id"], id);
    }
    assert_eq!(events.next().await.unwrap()["action"], "rule.delete");
    let mut line = Vec::new();
    while !line.ends_with(b"\n") {
        line.extend(in_time("a line", lines.frame()).await.unwrap().unwrap().into_data().unwrap());
    }
    assert_has(&serde_json::from_slice::<Value>(&line).unwrap(), json!({"action": "agent.update", "target": "lead"}));
}

fn alter(bytes: &mut [u8], word: &str) {
    let at = bytes.windows(word.len()).position(|it| it == word.as_bytes()).expect(word);
    bytes[at] ^= 1;
}

#[tokio::test]
async fn verify_names_the_first_altered_event_and_record() {
    let (mut server, admin) = shop().await;
    for n in 1..=5 {
        admin.refund(json!({"request_id": format!("request-{n}")})).await;
    }
    assert_mentions(&server.cli(&["audit", "verify"]).ok().stdout, &["whole", "5 decisions", "Head: "]);
    server.stop().await;
    for sequence in [4_u64, 6] {
        server.edit_store([&b"e"[..], &sequence.to_be_bytes()].concat(), |event| alter(event, "create"));
    }
    let segment = server.data_dir().join("decisions").join(format!("{:020}.log", 1));
    let mut bytes = fs::read(&segment).unwrap();
    alter(&mut bytes, "request-2");
    alter(&mut bytes, "request-4");
    fs::write(segment, bytes).unwrap();
    server.resume();
    let report = server.cli(&["audit", "verify"]).failed(1, &[]).stdout;
    assert_mentions(&report, &["audit event 4 ", "record 2 "]);
    assert!(!report.contains("Head"), "{report}");
}

#[tokio::test]
async fn a_kept_head_exposes_a_history_that_is_whole_but_another() {
    let (mut server, admin) = shop().await;
    admin.refund(json!({})).await;
    let head = text(&server.cli(&["audit", "verify", "--output", "json"]).ok().json()["head"]);
    let verify = |server: &Server| server.cli(&["audit", "verify", "--head", &head]);
    admin.refund(json!({})).await;
    admin.open_session(json!({})).await;
    verify(&server).ok();
    server.cli(&["audit", "verify", "--head", "nonsense"]).failed(2, &["head"]);

    let (other, _) = shop().await;
    assert_mentions(&verify(&other).failed(1, &[]).stdout, &["audit chain no longer passes"]);
    server.stop().await;
    fs::remove_dir_all(server.data_dir().join("decisions")).unwrap();
    server.resume();
    server.admin().refund(json!({})).await;
    assert_mentions(&verify(&server).failed(1, &[]).stdout, &["log no longer passes"]);
}
