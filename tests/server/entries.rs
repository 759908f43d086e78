//! Create, read, update, delete and list.

use serde_json::{Value, json};
use tonic::Code;
use tonic_types::StatusExt;

use crate::support::{Server, assert_has, assert_refused, column, shop};

#[tokio::test]
async fn each_kind_is_created_updated_kept_and_deleted() {
    let mut server = Server::start();
    let kinds = [
        ("Capability", "capability", json!({"id": "a.b"}), json!({"icon": "coin"})),
        ("Agent", "agent", json!({"name": "Night shift"}), json!({"status": "SUSPENDED"})),
        ("Tool", "tool", json!({"key": "t", "required_capability": "skills"}), json!({"name": "T"})),
        ("Rule", "rule", json!({"id": "r", "then": {"decision": "BLOCK"}}), json!({"priority": 3})),
        ("ApiKey", "api_key", json!({"name": "k", "scopes": ["decide"]}), json!({"name": "renamed"})),
    ];
    for (kind, field, entry, edit) in kinds {
        let [create, get, update, delete] = ["Create", "Get", "Update", "Delete"].map(|verb| format!("{verb}{kind}"));
        let api = server.admin();
        let made = api.ok(&create, json!({field: entry})).await;
        assert_has(&made, entry.clone());
        if kind != "ApiKey" {
            assert_refused(api.call(&create, json!({field: entry})).await, Code::AlreadyExists, &[field]);
        }
        let (id, version) = (&made["id"], &made["version"]);
        let conditional = json!({"id": id, field: edit, "if_version": version});
        let updated = api.ok(&update, conditional.clone()).await;
        assert_eq!(updated["revision"], made["revision"].as_u64().unwrap() + 1);
        assert_refused(api.call(&update, conditional).await, Code::Aborted, &["if_version"]);
        assert_refused(api.call(&delete, json!({"id": id, "if_version": version})).await, Code::Aborted, &[]);

        server.restart().await;
        let api = server.admin();
        let mut expected = entry;
        expected.as_object_mut().unwrap().extend(edit.as_object().unwrap().clone());
        assert_has(&api.ok(&get, json!({"id": id})).await, expected);
        api.ok(&delete, json!({"id": id, "if_version": updated["version"]})).await;
        for method in [get, delete] {
            assert_refused(api.call(&method, json!({"id": id})).await, Code::NotFound, &[id.as_str().unwrap()]);
        }
    }
}

#[tokio::test]
async fn a_refusal_names_the_field_at_fault() {
    let server = Server::with_bundle(shop::bundle()).await;
    let when = json!({"field": "agent.environment_id", "operator": "in", "value": "prod"});
    let rule = json!({"id": "r", "when": when, "then": {"decision": "BLOCK"}});
    let invalid = [
        ("CreateAgent", json!({}), "agent"),
        ("CreateAgent", json!({"agent": {}}), "agent.name"),
        ("CreateTool", json!({"tool": {"key": "t"}}), "tool.required_capability"),
        ("UpdateAgent", json!({"id": "finance", "agent": {"name": "other"}}), "agent.name"),
        ("UpdateTool", json!({"id": "refund", "tool": {"key": "other"}}), "tool.key"),
        ("UpdateTool", json!({"id": "refund", "tool": {"destinations": ["a b"]}}), "tool.destinations[0]"),
        ("UpdateAgent", json!({"id": "finance", "update_mask": {"paths": ["lables"]}}), "update_mask.paths[0]"),
        ("PutRule", json!({"rule": rule}), "rule.when.value"),
        ("CreateApiKey", json!({"api_key": {"name": "k", "scopes": ["decid"]}}), "api_key.scopes[0]"),
        ("ListAgents", json!({"page_token": "?"}), "page_token"),
        ("ListAgents", json!({"filter": {"colour": "red"}}), "filter"),
    ];
    let missing = [
        ("AuthorizeTool", json!({"agent": "nobody", "tool": "refund"}), "agent"),
        ("AuthorizeTool", json!({"agent": "finance", "tool": "nothing"}), "tool"),
        ("Handshake", json!({"agent": "nobody"}), "agent"),
    ];
    for (rows, code) in [(&invalid[..], Code::InvalidArgument), (&missing[..], Code::NotFound)] {
        for (method, request, field) in rows {
            let status = assert_refused(server.admin().call(method, request.clone()).await, code, &[field]);
            assert_eq!(status.get_details_bad_request().unwrap().field_violations[0].field, *field);
        }
    }
}

#[tokio::test]
async fn pages_and_filters() {
    let agent = |n: usize| {
        let (status, grants) = if n < 3 { ("SUSPENDED", vec!["skills"]) } else { ("ACTIVE", vec![]) };
        let team = ["red", "blue"][n % 2];
        json!({"name": format!("a{n}"), "labels": {"team": team}, "status": status, "capabilities": grants})
    };
    let server = Server::with_bundle(json!({"agents": (0..7).map(agent).collect::<Value>()})).await;
    let api = server.admin();
    let filters = [
        (json!({"labels.team": "blue"}), vec!["a1", "a3", "a5"]),
        (json!({"labels.team": "red", "status": "SUSPENDED"}), vec!["a0", "a2"]),
        (json!({"capabilities": "skills"}), vec!["a0", "a1", "a2"]),
        (json!({"name": "a"}), vec![]),
    ];
    for (filter, names) in filters {
        let request = json!({"filter": filter, "page_size": 2});
        assert_eq!(api.ok("ListAgents", request.clone()).await["total"], names.len());
        assert_eq!(column(&api.all("ListAgents", request).await, "name"), names);
    }

    let first = api.ok("ListAgents", json!({"page_size": 3})).await;
    assert_eq!(column(&first["items"], "name"), ["a0", "a1", "a2"]);
    api.ok("DeleteAgent", json!({"id": "a2"})).await;
    let rest = api.all("ListAgents", json!({"page_size": 3, "page_token": first["next_page_token"]})).await;
    assert_eq!(column(&rest, "name"), ["a3", "a4", "a5", "a6"], "a delete between pages skips nothing");
}

#[tokio::test]
async fn a_mask_changes_or_clears_only_what_it_names() {
    let agent = json!({"name": "a", "workspace_id": "eu", "labels": {"x": "1", "y": "2"}, "capabilities": ["skills"]});
    let server = Server::with_bundle(json!({"agents": [agent]})).await;
    let values = json!({"workspace_id": "us", "labels": {"x": "9", "y": "9"}});
    let request = json!({"id": "a", "agent": values, "update_mask": {"paths": ["labels.x", "capabilities"]}});
    let expected = json!({"workspace_id": "eu", "labels": {"x": "9", "y": "2"}, "capabilities": []});
    assert_has(&server.admin().ok("UpdateAgent", request).await, expected);
}

#[tokio::test]
async fn one_of_many_racing_conditional_writes_wins() {
    let server = Server::with_bundle(shop::bundle()).await;
    let api = server.admin();
    let version = &api.ok("GetRule", json!({"id": "cap"})).await["version"];
    let writes =
        (1..=20).map(|n| api.call("UpdateRule", json!({"id": "cap", "rule": {"priority": n}, "if_version": version})));
    let won: Vec<_> = futures_util::future::join_all(writes).await.into_iter().flatten().collect();
    assert_eq!(column(&won.into(), "priority"), [api.ok("GetRule", json!({"id": "cap"})).await["priority"].clone()]);
}

#[tokio::test]
async fn one_deleted_and_made_again_inherits_nothing() {
    for (kind, id, again) in [
        ("Tool", "refund", json!({"tool": {"key": "refund", "required_capability": "refund.create"}})),
        ("Agent", "finance", json!({"agent": {"name": "finance", "capabilities": ["refund.create"]}})),
    ] {
        let server = Server::with_bundle(shop::bundle()).await;
        let api = server.admin();
        api.ok(&format!("Delete{kind}"), json!({"id": id})).await;
        api.ok(&format!("Create{kind}"), again).await;
        assert_eq!(api.ok("Decide", shop::refund(1)).await["code"], "TOOL_NOT_AUTHORIZED");
    }
}

#[tokio::test]
async fn a_rule_that_does_not_say_enabled_is_in_force() {
    let server = Server::with_bundle(shop::bundle()).await;
    let api = server.admin();
    let put = api.ok("PutRule", json!({"rule": {"id": "stop", "then": {"decision": "BLOCK"}}})).await;
    assert_has(&api.ok("Decide", shop::refund(1)).await, json!({"rule_id": "stop", "revision": put["revision"]}));
    api.ok("UpdateRule", json!({"id": "stop", "rule": {"enabled": false}})).await;
    assert_eq!(api.ok("Decide", shop::refund(1)).await["code"], "ALLOWED");
}

#[tokio::test]
async fn an_idempotency_key_belongs_to_one_api_key_and_one_body_and_outlives_a_kill() {
    let mut server = Server::start();
    let once = [("idempotency-key", "first")];
    let request = json!({"api_key": {"name": "k", "scopes": ["decide"]}});
    let mut made = server.admin().call_with("CreateApiKey", request.clone(), &once).await.unwrap();
    assert!(made.as_object_mut().unwrap().remove("secret").is_some());
    server.kill();
    server.resume();

    let api = server.admin();
    assert_eq!(api.call_with("CreateApiKey", request.clone(), &once).await.unwrap(), made);
    assert_eq!(api.ok("ListApiKeys", json!({})).await["total"], 2);
    let other_body = api.call_with("CreateAgent", json!({"agent": {"name": "a"}}), &once).await;
    assert_refused(other_body, Code::InvalidArgument, &["Idempotency-Key"]);
    let other_caller = api.with_scopes(&["key:manage", "decide"]).await;
    assert_ne!(other_caller.call_with("CreateApiKey", request, &once).await.unwrap()["id"], made["id"]);
}

#[tokio::test]
async fn an_idempotent_retry_may_carry_labels() {
    let server = Server::start();
    let labels: Value = (0..12).map(|n| (format!("k{n}"), "v")).collect();
    let request = json!({"agent": {"name": "a", "labels": labels}});
    let create = async || server.admin().call_with("CreateAgent", request.clone(), &[("idempotency-key", "k")]).await;
    assert_eq!(create().await.unwrap(), create().await.unwrap());
}
