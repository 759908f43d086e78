//! Which bundle is which.

use serde_json::json;
use tonic::Code;

use crate::{
    fixture::*,
    support::{Server, assert_has, assert_mentions, assert_refused, column, shop},
};

fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').unwrap().0
}

#[tokio::test]
async fn one_file_of_a_folder_prunes_nothing_of_the_others() {
    for (file, name) in [("people.json", None), ("policy.json", None), ("people.json", Some("shop"))] {
        let (server, mut part) = (Server::start(), shop::bundle());
        let rules = json!({"rules": part.as_object_mut().unwrap().remove("rules")});
        part["name"] = name.into();
        let other = server.file("policy/rules.json", rules.to_string());
        let path = server.file(&format!("policy/{file}"), part.to_string());
        server.cli(&["apply", folder_of(&other)]).ok();

        let run = server.cli(&["apply", "--prune", &path]);
        if file == "policy.json" || name.is_some() {
            run.failed(1, &["only a part", "apply the folder"]);
        } else {
            run.ok();
        }
        assert_eq!(refund(&server, 900).await, "POLICY_BLOCKED");
    }
}

#[tokio::test]
async fn a_second_folder_of_the_same_name_is_told_from_a_second_checkout() {
    let server = Server::start();
    let prune = |file: &str, bundle: serde_json::Value| {
        server.cli(&["apply", "--prune", folder_of(&server.file(file, bundle.to_string()))])
    };
    prune("one/policy/a.json", generous_shop()).ok();
    prune("two/policy/a.json", json!({"agents": [{"name": "theirs"}]})).failed(1, &["one/policy", "top-level name"]);
    prune("two/policy/a.json", json!({"name": "two", "agents": [{"name": "theirs"}]})).ok();
    assert_mentions(&prune("checkout/policy/a.json", shop::bundle()).ok().stdout, &["2 deleted"]);
}

#[tokio::test]
async fn a_name_in_the_file_survives_a_rename() {
    let (mut before, mut after) = (generous_shop(), shop::bundle());
    (before["name"], after["name"]) = ("store".into(), "store".into());
    let server = with_shop(&before);
    apply(&server, "other.json", &after, &[]).failed(1, &[r#"bundle "store""#, "intern"]);
}

#[tokio::test]
async fn a_bundle_adopts_what_has_no_owner_and_what_it_changes() {
    let server = with_shop(&shop::bundle());
    server.admin().ok("PutRule", json!({"rule": block("incident", "lookup")})).await;
    let mut cap = shop::bundle()["rules"][0].clone();
    cap["name"] = "The cap".into();
    let bundle = json!({"tools": shop::bundle()["tools"], "rules": [cap, block("incident", "lookup")]});
    let said = [
        r#"This bundle adopts the rule "cap" from the bundle "shop"."#,
        r#"This bundle adopts the rule "incident", which had no owner."#,
    ];
    assert_eq!(apply(&server, "rules.json", &bundle, &["-o", "json"]).ok().json()["ownership"], json!(said));
    let owned = server.admin().all("ListOwners", json!({"owner": "rules", "page_size": 1})).await;
    assert_eq!(column(&owned, "key"), ["cap", "incident"]);
    let refund_tool = &server.cli(&["owners", "refund", "-o", "json"]).ok().json()["items"][0];
    assert_has(refund_tool, json!({"kind": "tool", "owner": "shop", "also_listed_by": ["rules"]}));
    assert_mentions(
        &apply(&server, "rules.json", &json!({}), &["--prune"]).ok().stdout,
        &[r#"stays in force with the bundle "shop""#, "1 deleted"],
    );
}

#[tokio::test]
async fn a_caller_with_no_name_owns_only_what_its_key_applied() {
    let server = with_shop(&shop::bundle());
    let (admin, other) = (server.admin(), server.admin().with_scopes(&["policy:manage"]).await);
    other.apply(json!({"rules": [block("theirs", "lookup")]})).await;
    admin.apply(json!({"rules": [block("first", "lookup")]})).await;
    let partial = admin.apply(json!({"rules": [block("second", "lookup")]})).await;
    assert_mentions(&partial["ownership"].to_string(), &["first", "stays in force"]);

    let dry = admin.ok("Apply", json!({"bundle": {}, "prune": true, "dry_run": true})).await;
    assert_has(&dry, json!({"deleted": 2}));
    assert_has(&admin.ok("Apply", json!({"bundle": {}, "prune": true})).await, json!({"deleted": 2}));
    assert_eq!(export(&server)["rules"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn no_bundle_can_pass_for_the_start_up_one_or_both_prune_and_keep() {
    let server = Server::start();
    for (request, word) in [
        (json!({"bundle": {"name": "(start-up)"}, "prune": true}), "bracket"),
        (json!({"bundle": {}, "prune": true, "keep": true}), "not both"),
    ] {
        assert_refused(server.admin().call("Apply", request).await, Code::InvalidArgument, &[word]);
    }
}
