//! What others have done to a bundle's entries since it was applied.

use serde_json::{Value, json};

use crate::{
    fixture::*,
    support::{assert_has, assert_mentions, shop},
};

#[tokio::test]
async fn whatever_was_taken_away_stands_until_it_is_forced() {
    let mut bundle = generous_shop();
    (bundle["agents"][0]["status"], bundle["rules"][1]["enabled"]) = ("ACTIVE".into(), true.into());
    let disabled = json!({"id": "vip", "rule": {"enabled": false}, "update_mask": {"paths": ["enabled"]}});
    for (method, request, code, word) in [
        ("RevokeTool", json!({"agent": "finance", "tool": "refund"}), "TOOL_NOT_AUTHORIZED", "revoked"),
        (
            "RevokeCapability",
            json!({"agent": "finance", "capability": "refund.create"}),
            "CAPABILITY_NOT_GRANTED",
            "revoked",
        ),
        ("UpdateAgent", json!({"id": "finance", "agent": {"status": "SUSPENDED"}}), "AGENT_SUSPENDED", "suspended"),
        ("UpdateTool", json!({"id": "refund", "tool": {"status": "DISABLED"}}), "TOOL_DISABLED", "disabled"),
        ("UpdateRule", disabled, "POLICY_BLOCKED", "disabled"),
        ("DeleteRule", json!({"id": "vip"}), "POLICY_BLOCKED", "deleted"),
        ("DeleteTool", json!({"id": "refund"}), "TOOL_UNKNOWN", "deleted"),
        ("DeleteAgent", json!({"id": "finance"}), "AGENT_UNKNOWN", "deleted"),
    ] {
        let (server, mut bundle) = (with_shop(&bundle), bundle.clone());
        server.admin().ok(method, request).await;
        for edit in ["one", "two"] {
            bundle["agents"][0]["labels"] = json!({"edit": edit});
            bundle["agents"][0]["capabilities"][1] = json!({"ref": "refund.create", "config": {"edit": edit}});
            (bundle["tools"][1]["name"], bundle["rules"][1]["name"]) = (edit.into(), edit.into());
            let reply = apply(&server, "shop.json", &bundle, &["-o", "json"]).ok().json();
            assert_eq!(reply["drift"].as_array().map(Vec::len), Some(1), "{method}: {reply}");
            assert_mentions(&reply["drift"].to_string(), &[word]);
            assert_ne!(reply["updated"], 0);
            assert_eq!(refund(&server, 900).await, code, "{method}");
        }
        assert_mentions(&apply(&server, "shop.json", &bundle, &["--force"]).ok().stdout, &["What widens:"]);
        assert_eq!(refund(&server, 900).await, "ALLOWED", "{method}");
    }
}

#[tokio::test]
async fn a_grant_comes_back_by_leaving_the_file_and_returning() {
    let (server, mut without) = (with_shop(&shop::bundle()), shop::bundle());
    server.cli(&["tools", "revoke", "refund", "--agent", "finance"]).ok();
    without["agents"][0]["tools"] = json!([]);
    assert_has(&apply(&server, "shop.json", &without, &["-o", "json"]).ok().json(), json!({"drift": null}));
    apply(&server, "shop.json", &shop::bundle(), &[]).ok();
    assert_eq!(refund(&server, 1).await, "ALLOWED");
}

fn capped_at(amount: u32) -> Value {
    let mut bundle = shop::bundle();
    bundle["rules"][0]["when"]["children"][1]["value"] = amount.into();
    bundle
}

#[tokio::test]
async fn a_rule_tightened_by_hand_stands_and_one_loosened_is_put_back() {
    let (server, mut renamed) = (with_shop(&shop::bundle()), shop::bundle());
    renamed["rules"][0]["then"]["reason"] = "Too much.".into();
    server.admin().ok("PutRule", json!({"rule": capped_at(100)["rules"][0]})).await;
    assert_mentions(&apply(&server, "shop.json", &renamed, &[]).ok().stdout, &["drift", "when changed", "1 updated"]);
    assert_eq!(refund(&server, 200).await, "POLICY_BLOCKED");

    server.admin().ok("PutRule", json!({"rule": capped_at(9000)["rules"][0]})).await;
    assert_mentions(&apply(&server, "shop.json", &renamed, &[]).ok().stderr, &["changed outside the bundle", "when"]);
    assert_eq!(refund(&server, 900).await, "POLICY_BLOCKED");

    server.admin().ok("PutRule", json!({"rule": capped_at(100)["rules"][0]})).await;
    assert_mentions(&apply(&server, "shop.json", &capped_at(300), &[]).ok().stdout, &["What widens:"]);
    assert_eq!(refund(&server, 200).await, "ALLOWED");
}

#[tokio::test]
async fn what_another_bundle_tightened_stands_too() {
    let server = with_shop(&shop::bundle());
    apply(&server, "hotfix.json", &json!({"rules": capped_at(100)["rules"]}), &[]).ok();
    apply(&server, "shop.json", &generous_shop(), &[]).ok();
    assert_eq!(export(&server)["rules"][0]["when"], capped_at(100)["rules"][0]["when"]);
}

#[tokio::test]
async fn a_renamed_file_undoes_no_revocation() {
    let server = with_shop(&generous_shop());
    server.cli(&["tools", "revoke", "refund", "--agent", "finance"]).ok();
    server.cli(&["agents", "delete", "intern"]).ok();
    let before = export(&server);
    apply(&server, "renamed.json", &generous_shop(), &[]).ok();
    assert_eq!(export(&server), before);
}

#[tokio::test]
async fn a_tool_authorized_by_hand_goes_and_that_is_said() {
    let server = with_shop(&shop::bundle());
    server.admin().ok("AuthorizeTool", json!({"agent": "finance", "tool": "lookup"})).await;
    assert_mentions(&apply(&server, "shop.json", &shop::bundle(), &[]).ok().stderr, &[r#""lookup" in tools"#]);
    assert_eq!(call(&server, "finance", "lookup").await, "TOOL_NOT_AUTHORIZED");
}

#[tokio::test]
async fn a_lower_limit_and_fewer_destinations_stand_and_never_merge_into_any_host() {
    let mut bundle = shop::bundle();
    bundle["limits"] = json!([{"id": "daily", "window": "24h", "max": 50}]);
    bundle["tools"][0]["destinations"] = json!(["a.test", "B.test"]);
    bundle["tools"][0]["destination_arguments"] = json!(["url"]);
    let server = with_shop(&bundle);
    server.admin().ok("UpdateLimit", json!({"id": "daily", "limit": {"max": 5}})).await;
    server.admin().ok("UpdateTool", json!({"id": "lookup", "tool": {"destinations": ["a.test"]}})).await;
    push(&mut bundle["tools"][0]["destinations"], "c.test".into());
    apply(&server, "shop.json", &bundle, &[]).ok();
    assert_eq!(export(&server)["limits"][0]["max"], 5);
    assert_eq!(export(&server)["tools"][0]["destinations"], json!(["a.test", "c.test"]));

    bundle["tools"][0]["destinations"] = json!(["B.test"]);
    apply(&server, "shop.json", &bundle, &[]).failed(1, &["shop.json:1:", "destinations", "--force"]);
}

#[tokio::test]
async fn a_deleted_restriction_is_one_drift_and_returns_lifted_when_it_is_edited() {
    let (server, mut bundle) = (with_shop(&generous_shop()), generous_shop());
    server.cli(&["rules", "delete", "cap"]).ok();
    let reply = apply(&server, "shop.json", &bundle, &["-o", "json"]).ok().json();
    assert_has(&reply, json!({"drift": [r#"The rule "cap" was deleted."#], "created": 0, "updated": 0}));

    bundle["rules"][0]["name"] = "The cap".into();
    assert_has(&apply(&server, "shop.json", &bundle, &["-o", "json"]).ok().json(), json!({"drift": null}));
    assert_eq!([refund(&server, 900).await, refund(&server, 9000).await], ["ALLOWED", "POLICY_BLOCKED"]);
}

#[tokio::test]
async fn a_deleted_mcp_server_stays_gone_with_its_tools_and_grants() {
    let server = with_shop(&shop::bundle());
    approve_mcp_tool(&server).await;
    let whole = export(&server);
    apply(&server, "shop.json", &whole, &[]).ok();
    server.admin().ok("DeleteMcpServer", json!({"id": "crm"})).await;
    let before = export(&server);
    assert_mentions(&apply(&server, "shop.json", &whole, &[]).ok().stdout, &[r#"MCP server "crm" was deleted"#]);
    assert_eq!(export(&server), before);
    apply(&server, "shop.json", &whole, &["--force"]).ok();
    assert_eq!(export(&server), whole);
}

#[tokio::test]
async fn a_deleted_capability_returns_with_its_risk_once_something_needs_it() {
    let mut bundle = shop::bundle();
    push(&mut bundle["capabilities"], json!({"id": "vault.open", "risk_level": "high"}));
    let server = with_shop(&bundle);
    server.admin().ok("DeleteCapability", json!({"id": "vault.open"})).await;
    assert_mentions(&apply(&server, "shop.json", &bundle, &[]).ok().stdout, &["was deleted", "0 created"]);
    push(&mut bundle["agents"][0]["capabilities"], "vault.open".into());
    apply(&server, "shop.json", &bundle, &[]).ok();
    assert_has(&export(&server)["capabilities"][2], json!({"id": "vault.open", "risk_level": "high"}));
}

#[tokio::test]
async fn a_key_that_could_not_undo_a_change_cannot_have_it_forgotten() {
    let suspend = json!({"id": "finance", "agent": {"status": "SUSPENDED"}});
    for (scope, method, request, code) in [
        ("agent:manage", "RevokeTool", json!({"agent": "finance", "tool": "refund"}), "TOOL_NOT_AUTHORIZED"),
        ("agent:manage", "DeleteAgent", json!({"id": "finance"}), "AGENT_UNKNOWN"),
        ("tool:authorize", "UpdateAgent", suspend, "AGENT_SUSPENDED"),
    ] {
        let mut bundle = shop::bundle();
        bundle["agents"][0]["status"] = "ACTIVE".into();
        let server = with_shop(&bundle);
        server.admin().ok(method, request).await;
        let mut live = export(&server);
        live["name"] = "shop".into();
        server.admin().with_scopes(&[scope]).await.apply(live).await;
        apply(&server, "shop.json", &bundle, &[]).ok();
        assert_eq!(refund(&server, 1).await, code, "{method}");
    }
}

#[tokio::test]
async fn an_approval_names_only_so_many_of_the_agents_that_a_bundle_authorized() {
    let server = with_shop(&shop::bundle());
    let definitions = ["find", "list"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}}).to_string());
    let create = json!({"name": "crm", "url": "https://crm.test/mcp"});
    server.admin().ok("SyncMcpTools", json!({"create": create, "definitions": definitions})).await;
    let mut agents: Vec<_> = (10..35).map(|n| json!({"name": format!("a{n}"), "tools": ["mcp_crm__find"]})).collect();
    agents.push(json!({"name": "lister", "tools": ["mcp_crm__list"]}));
    apply(&server, "fleet.json", &json!({"agents": agents}), &[]).ok();
    let reply = server.admin().ok("ApproveMcpTools", json!({"server": "crm", "agent": "finance", "all": true})).await;
    assert_mentions(&reply.to_string(), &[r#"\"a29\" and 5 more"#, r#"before: \"lister\""#]);
}
