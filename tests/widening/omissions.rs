//! What is empty or left out never means "everything", and never silently does nothing.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Server, assert_has, assert_mentions, assert_refused, column, run, shop};

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn id_of(server: &Server, line: &str) -> String {
    server.cli(&words(&format!("{line} -o json"))).ok().json()["id"].as_str().unwrap().into()
}

const DELEGATE: &str = "delegations create --from-person boss --to finance --capability refund.create";

#[tokio::test]
async fn an_empty_flag_or_variable_is_refused() {
    let server = Server::with_bundle(shop::bundle()).await;
    for line in [
        "decide --agent finance --tool refund --delegation",
        "decide --agent finance --tool refund --session",
        "sessions open --agent finance --delegation",
        "keys create k --scope decide --agent",
        "tools create t --capability a.b --destination",
        &format!("{DELEGATE} --expires 1h --tool"),
        &format!("{DELEGATE} --expires 1h --parent"),
        &format!("{DELEGATE} --expires 1h --constraints"),
    ] {
        let flag = line.rsplit(' ').next().unwrap();
        server.cli(&[words(line), vec![""]].concat()).failed(2, &[flag]);
    }
    let mut command = server.cli_command(&words("decide --agent finance --tool refund"));
    run(command.env("REMIT_DELEGATION_ID", ""), "").failed(2, &["REMIT_DELEGATION_ID", "is empty"]);
}

#[tokio::test]
async fn an_update_cannot_empty_a_bound() {
    let server = Server::with_bundle(shop::bundle()).await;
    let exception = json!({"id": "e", "lifts": ["cap"], "then": {"decision": "ALLOW"},
        "when": {"field": "agent.name", "operator": "neq", "value": "finance"}});
    let tool = json!({"key": "fetch", "required_capability": "a.b", "destinations": ["a.test"],
        "destination_arguments": ["url"], "route": {"host": "a.test", "methods": ["GET"], "path": "/"}});
    server.admin().ok("PutRule", json!({"rule": exception})).await;
    server.admin().ok("CreateTool", json!({"tool": tool})).await;
    let key = id_of(&server, "keys create k --scope decide --agent finance --expires 1h");
    let constraints = r#"{"field":"arguments.amount","operator":"lt","value":5}"#;
    let delegation = id_of(&server, &format!("{DELEGATE} --tool refund --constraints {constraints} --expires 1h"));
    for (noun, id, change) in [
        ("keys", &*key, "agents="),
        ("keys", &key, "agents=[]"),
        ("keys", &key, "expires_at="),
        ("delegations", &delegation, "tools="),
        ("delegations", &delegation, "constraints="),
        ("tools", "fetch", "destinations=[]"),
        ("tools", "fetch", "destination_arguments="),
        ("tools", "fetch", "route.methods="),
        ("rules", "e", "when="),
    ] {
        let (field, _) = change.split_once('=').unwrap();
        server.cli(&[noun, "update", id, change]).failed(2, &[field, "cannot be emptied"]);
    }
}

#[tokio::test]
async fn destination_arguments_and_schemas_that_would_check_nothing_are_refused() {
    let server = Server::start();
    let admin = server.admin();
    let schema = json!({"properties": {"url": {}, "links": {"items": {"properties": {"href": {}}}}}});
    let tool = |more: Value| {
        let mut tool = json!({"key": "fetch", "required_capability": "a.b"});
        tool.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({"tool": tool})
    };
    let naming =
        |path| tool(json!({"destinations": ["a.test"], "destination_arguments": [path], "input_schema": schema}));
    for (request, parts) in [
        (tool(json!({"destination_arguments": ["url"]})), ["destination_arguments", "no destinations"]),
        (naming("uri"), ["destination_arguments[0]", "url"]),
        (naming("links[any].ref"), ["destination_arguments[0]", "href"]),
        (tool(json!({"check_arguments": true})), ["check_arguments", "no input_schema"]),
        (tool(json!({"input_schema": {"type": "nothing"}})), ["input_schema", "nothing"]),
    ] {
        assert_refused(admin.call("CreateTool", request).await, Code::InvalidArgument, &parts);
    }
    admin.ok("CreateTool", naming("links[any].href")).await;
}

#[tokio::test]
async fn an_empty_list_with_no_mask_is_refused_or_named() {
    let server = Server::with_bundle(shop::bundle()).await;
    let admin = server.admin();
    let mut whole = admin.ok("GetAgent", json!({"id": "finance"})).await;
    whole.as_object_mut().unwrap().remove("revision");
    (whole["tools"], whole["workspace_id"]) = (json!([]), json!("eu"));
    for agent in [json!({"tools": []}), json!({"status": "ACTIVE", "tools": []}), whole] {
        let result = admin.call("UpdateAgent", json!({"id": "finance", "agent": agent})).await;
        assert_refused(result, Code::InvalidArgument, &["update_mask"]);
    }
    for _ in 0..2 {
        let reply =
            admin.ok("UpdateAgent", json!({"id": "finance", "agent": {"status": "SUSPENDED", "tools": []}})).await;
        assert_mentions(&reply["warnings"].to_string(), &["tools stayed"]);
    }
}

#[tokio::test]
async fn a_repeated_grant_keeps_its_config_and_one_label_keeps_the_others() {
    let server = Server::with_bundle(json!({"agents": [{"name": "a", "labels": {"x": "1", "y": "2"}}]})).await;
    let config = |flags: &[&str]| {
        let reply = server.cli(&[&words("agents grant a skills -o json"), flags].concat()).ok().json();
        reply["capabilities"][0]["config"].clone()
    };
    assert_eq!(config(&["--config", "{max: 5}"]), json!({"max": 5}));
    assert_eq!(config(&[]), json!({"max": 5}));
    assert_eq!(config(&["--config", "{}"]), json!(null));

    let reply = server.admin().ok("UpdateAgent", json!({"id": "a", "agent": {"labels": {"x": "9"}}})).await;
    assert_eq!(reply["labels"], json!({"x": "9", "y": "2"}));
}

#[tokio::test]
async fn revoking_a_capability_names_the_sessions_that_keep_it() {
    let server = Server::with_bundle(shop::bundle()).await;
    let holder = id_of(&server, "sessions open --agent finance --capability refund.create");
    let other = id_of(&server, "sessions open --agent finance");
    for line in ["agents update finance capabilities=order.read", "agents revoke finance refund.create"] {
        let warned = server.cli(&words(line)).ok().stderr;
        assert!(warned.contains(&holder) && !warned.contains(&other), "{warned}");
        server.cli(&words("agents grant finance refund.create")).ok();
    }
    server.cli(&words("agents revoke finance refund.create")).ok();
    // Now only the session holds it.
    assert_mentions(&server.cli(&words("agents revoke finance refund.create")).ok().stderr, &[&holder]);
}

#[tokio::test]
async fn an_agent_that_init_gives_a_key_must_use_it() {
    let server = Server::with_bundle(shop::bundle()).await;
    let key_file = server.data_dir().join("payer.key").display().to_string();
    server.cli(&words(&format!("init --name payer --capability order.read --tool lookup --key-file {key_file}"))).ok();
    assert_eq!(server.admin().code("payer", "lookup", json!({})).await, "IDENTITY_INVALID");
    server.cli(&words(&format!("decide --agent payer --tool lookup --key-file {key_file}"))).ok();
}

#[tokio::test]
async fn a_list_on_the_command_line_may_hold_a_star() {
    let server = Server::with_bundle(shop::bundle()).await;
    let changed = server.cli(&words("tools update lookup record_arguments=[*] destinations=[*.a.test] -o json")).ok();
    assert_has(&changed.json(), json!({"record_arguments": ["*"], "destinations": ["*.a.test"]}));
}

#[tokio::test]
async fn can_call_lists_who_can_call_and_tools_says_that_it_does_not() {
    let mut bundle = shop::bundle();
    bundle["agents"].as_array_mut().unwrap().extend([
        json!({"name": "lacking", "tools": ["refund"]}),
        json!({"name": "in-session", "tools": ["refund"]}),
        json!({"name": "off", "capabilities": ["refund.create"], "tools": ["refund"], "status": "SUSPENDED"}),
    ]);
    let server = Server::with_bundle(bundle).await;
    id_of(&server, "sessions open --agent in-session --capability refund.create");
    let listed = server.cli(&words("agents list --filter can_call=refund -o json")).ok().json();
    assert_eq!(column(&listed["items"], "name"), ["finance", "in-session"]);
    assert_mentions(&server.cli(&words("agents list --filter tools=refund")).ok().stderr, &["can_call=refund"]);
    server.cli(&words("agents list --filter can_call=refnud")).failed(1, &["there is no tool"]);
}

#[tokio::test]
async fn a_delegation_lasts_a_year_at_most() {
    let server = Server::with_bundle(shop::bundle()).await;
    let made = server.cli(&words(&format!("{DELEGATE} --expires 2999-01-01T00:00:00Z -o json"))).ok().json();
    let expires: jiff::Timestamp = made["expires_at"].as_str().unwrap().parse().unwrap();
    assert_eq!(expires.duration_since(jiff::Timestamp::now()).as_hours() / 24, 365);
    assert_mentions(&made["warnings"].to_string(), &["366 days"]);
    let ordinary = server.cli(&words(&format!("{DELEGATE} --expires 1y -o json"))).ok().json();
    assert_has(&ordinary, json!({"warnings": null}));
}
