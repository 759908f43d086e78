//! `remit apply`, `remit export` and `serve --bundle`.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{self, Launch, Server, assert_has, assert_refused, shop};

fn apply(server: &Server, name: &str, text: &str, flags: &[&str]) -> support::Run {
    server.cli(&[&["apply", &server.file(name, text), "--output", "json"], flags].concat())
}

fn export(server: &Server) -> Value {
    server.cli(&["export"]).ok().json()
}

#[tokio::test]
async fn an_export_reads_back_as_it_was() {
    let awkward =
        ["NO", "007", "1e3", "0x1f", "null", "~", "true", "a: b", " #c ", "", "é\n\n  x\n", "\u{1b}\t\r", "<<"];
    let labels: Value = awkward.iter().enumerate().map(|(index, text)| (format!("k{index}"), *text)).collect();
    let config = json!({"id": u64::MAX, "ratio": 0.1, "<<": {"a": 1}, "1": [], "none": null});
    let server = Server::with_bundle(shop::bundle()).await;
    let rule = |id: &str, value: Value| {
        let when = json!({"field": "arguments.x", "operator": "in", "value": value});
        json!({"id": id, "enabled": false, "priority": -3, "lifts": ["cap"], "when": when, "then": {"decision": "ALLOW"}})
    };
    let grants = json!([{"ref": "web_fetch", "config": config}]);
    let more = json!({
        "agents": [{"name": "odd one", "status": "SUSPENDED", "labels": labels, "capabilities": grants}],
        "rules": [rule("exact", json!([9007199254740993u64, i64::MIN])), rule("words", json!(awkward))],
    });
    server.admin().apply(more.clone()).await;
    let exported = export(&server);
    assert_has(&exported["agents"][1], more["agents"][0].clone());
    assert_has(&exported["rules"][1], more["rules"][0].clone());

    for (name, command) in [("out.json", &["export"][..]), ("out.yaml", &["export", "--yaml"])] {
        let (text, copy) = (server.cli(command).ok().stdout, Server::start());
        apply(&copy, name, &text, &[]).ok();
        assert_eq!(export(&copy), exported, "{text}");
        let again = apply(&server, name, &text, &["--prune"]).ok().json();
        assert_has(&again, json!({"created": 0, "updated": 0, "deleted": 0}));
    }
}

#[tokio::test]
async fn only_prune_all_deletes_the_entries_of_others() {
    let server = Server::with_bundle(shop::bundle()).await;
    let (before, only_lookup) = (export(&server), "tools: [{key: lookup, required_capability: order.read}]");
    apply(&server, "a.yaml", only_lookup, &["--prune"]).ok();
    assert_eq!(export(&server), before);
    assert_eq!(apply(&server, "a.yaml", only_lookup, &["--prune=all"]).ok().json()["deleted"], 4);
    assert_eq!(export(&server), json!({"capabilities": [before["capabilities"][0]], "tools": [before["tools"][0]]}));
}

#[tokio::test]
async fn a_bad_bundle_changes_nothing() {
    let server = Server::with_bundle(shop::bundle()).await;
    let before = export(&server);
    apply(&server, "half.json", "{\"rules\": [\n{\"id\":", &["--prune"]).failed(2, &["half.json:2:6"]);
    let last_is_bad = "agents: [{name: new}]\nrules:\n- {id: r, then: {}}";
    apply(&server, "bad.yaml", last_is_bad, &["--prune"]).failed(2, &["bad.yaml:3:", "rules[0].then.decision"]);
    let stale = server.admin().call("Apply", json!({"bundle": {}, "prune": true, "if_revision": 1})).await;
    assert_refused(stale, Code::Aborted, &["if_revision"]);
    assert_eq!(export(&server), before);
    assert_eq!(server.admin().ok("Decide", shop::refund(501)).await["code"], "POLICY_BLOCKED");
}

#[tokio::test]
async fn a_bundle_lifts_a_suspension_or_enables_a_tool_only_if_it_says_so() {
    let server = Server::with_bundle(shop::bundle()).await;
    let (api, mut bundle) = (server.admin(), export(&server));
    api.ok("UpdateAgent", json!({"id": "finance", "agent": {"status": "SUSPENDED"}})).await;
    api.ok("UpdateTool", json!({"id": "refund", "tool": {"status": "DISABLED"}})).await;
    for (list, index, status, code) in
        [("agents", 0, "ACTIVE", "AGENT_SUSPENDED"), ("tools", 1, "ENABLED", "TOOL_DISABLED")]
    {
        api.apply(bundle.clone()).await;
        assert_eq!(api.ok("Decide", shop::refund(1)).await["code"], code);
        bundle[list][index]["status"] = status.into();
    }
    api.apply(bundle).await;
    assert_eq!(api.ok("Decide", shop::refund(1)).await["code"], "ALLOWED");
}

#[tokio::test]
async fn a_start_up_bundle_is_applied_only_when_it_has_changed() {
    let mut server = Launch::default().prepare();
    let mut bundle = shop::bundle();
    server.launch.flags = vec!["--bundle".into(), server.file("shop.json", bundle.to_string())];
    server.resume();
    server.admin().ok("RevokeTool", json!({"agent": "finance", "tool": "refund"})).await;
    server.restart().await;
    assert_eq!(server.admin().ok("Decide", shop::refund(1)).await["code"], "TOOL_NOT_AUTHORIZED");

    bundle["rules"][0]["priority"] = 5.into();
    server.file("shop.json", bundle.to_string());
    server.restart().await;
    assert_eq!(server.admin().ok("GetRule", json!({"id": "cap"})).await["priority"], 5);
    assert_eq!(server.admin().ok("Decide", shop::refund(1)).await["code"], "TOOL_NOT_AUTHORIZED");

    server.stop().await;
    server.file("shop.json", "{\"rules\": [");
    assert_eq!(server.try_resume().unwrap_err().code(), Some(2));
    support::assert_mentions(&server.stderr(), &["shop.json:1:"]);
}

#[tokio::test]
async fn a_client_command_never_looks_for_a_key_by_itself() {
    let server = Server::start();
    let mut export = server.cli_command(&["export"]);
    export.env_remove("REMIT_API_KEY").current_dir(server.data_dir());
    support::run(&mut export, "").failed(1, &["REMIT_API_KEY"]);
    assert_eq!(support::run(export.env("REMIT_API_KEY_FILE", "admin.key"), "").ok().json(), json!({}));
}
