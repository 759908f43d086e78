//! Plain HTTP, mapped to tools by their routes.

use serde_json::json;

use crate::{
    policy::{INTERN, block},
    proxy::{Check, Form, Proxy},
};

const REFUND: &str = "POST shop.test/orders/7/refund";
const SMALL: &str = r#"{"amount":40}"#;

#[tokio::test]
async fn the_most_precise_route_is_the_tool_and_the_body_is_its_arguments() {
    let (_server, _, proxy) = Proxy::start(&[]).await;
    proxy.check(Check::http(REFUND, SMALL)).await.allowed();
    proxy.check(Check::http("GET Shop.test:8080/orders/7?page=2", "")).await.allowed();
    for (check, code) in [
        (Check::http(REFUND, r#"{"amount":900}"#), "POLICY_BLOCKED"),
        (Check::http(REFUND, ""), "POLICY_UNDECIDABLE"),
        (Check::http(REFUND, SMALL).by(INTERN), "CAPABILITY_NOT_GRANTED"),
        (Check::http("GET shop.test/admin", ""), "TOOL_NOT_AUTHORIZED"),
        (Check::http("GET shop.test/%61dmin/users", ""), "TOOL_NOT_AUTHORIZED"),
        (Check::http("DELETE shop.test/orders/7", ""), "TOOL_UNKNOWN"),
        (Check::http("GET other.test/orders/7", ""), "TOOL_UNKNOWN"),
    ] {
        proxy.check(check).await.denied(Form::Plain, code, "");
    }
}

#[tokio::test]
async fn a_request_that_a_server_could_read_another_way_is_refused() {
    let (_server, _, proxy) = Proxy::start(&[]).await;
    let get = |path: &str| Check::http(&format!("GET shop.test{path}"), "");
    for (check, reason) in [
        (get("/orders/../admin"), "ambiguous"),
        (get("//admin"), "ambiguous"),
        (get("/admin%2Fusers"), "ambiguous"),
        (get("/admin;x/users"), "ambiguous"),
        (get("/ADMIN/users"), "letter case"),
        (get("/orders?_method=DELETE"), "overrides"),
        (get("/orders").header("x-http-method-override", "DELETE"), "overrides"),
        (get("/orders").header("upgrade", "websocket"), "upgraded"),
        (Check::http(&format!("{REFUND}?amount=900"), SMALL), "both"),
        (Check::http(REFUND, SMALL).header("content-type", "application/x-www-form-urlencoded"), "Only a JSON body"),
        (Check::http(REFUND, SMALL).header("content-encoding", "gzip"), "compressed"),
        (Check::http(REFUND, r#"{"amount":900,"amount":40}"#), "twice"),
        (Check::http(REFUND, "").header("content-length", "13"), "with_request_body"),
    ] {
        proxy.check(check).await.denied(Form::Plain, "INVALID_REQUEST", reason);
    }
}

#[tokio::test]
async fn head_is_decided_as_the_get_that_a_server_runs_for_it() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let any_method = json!({"route": {"host": "shop.test", "methods": ["GET", "HEAD"], "path": "/**"}});
    admin.ok("UpdateTool", json!({"id": "browse", "tool": any_method})).await;
    proxy.check(Check::http("HEAD shop.test/orders", "")).await.allowed();
    proxy.check(Check::http("HEAD shop.test/admin/reset", "")).await.denied(Form::Plain, "TOOL_NOT_AUTHORIZED", "");
}

#[tokio::test]
async fn rules_read_the_query_and_a_repeated_parameter_is_no_way_round() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let everything = json!({"field": "context.query.scope", "operator": "eq", "value": "all"});
    admin.apply(json!({"rules": [block("scope", "browse", everything)]})).await;
    let get = |query: &str| Check::http(&format!("GET shop.test/orders?{query}"), "");
    proxy.check(get("scope=mine")).await.allowed();
    proxy.check(get("scope=%61ll")).await.denied(Form::Plain, "POLICY_BLOCKED", "");
    proxy.check(get("scope=mine&scope=all")).await.denied(Form::Plain, "POLICY_UNDECIDABLE", "");
}

#[tokio::test]
async fn a_route_on_a_workload_ignores_the_host_header() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let workload = "spiffe://cluster.local/ns/tools/sa/payments";
    let route = json!({"host": workload, "methods": ["POST"], "path": "/orders/{id}/refund"});
    admin.ok("UpdateTool", json!({"id": "refund", "tool": {"route": route}})).await;
    for host in ["shop.test", "other.test"] {
        let refund = |body| Check::http(&format!("POST {host}/orders/7/refund"), body);
        proxy.check(refund(SMALL).to_workload(workload)).await.allowed();
        proxy.check(refund(r#"{"amount":900}"#).to_workload(workload)).await.denied(Form::Plain, "POLICY_BLOCKED", "");
        proxy.check(refund(SMALL)).await.denied(Form::Plain, "TOOL_UNKNOWN", "");
    }
    // The agent may browse shop.test, but naming that host does not make this workload the shop.
    let disguised = Check::http("GET shop.test/orders/7", "").to_workload(workload);
    proxy.check(disguised).await.denied(Form::Plain, "TOOL_UNKNOWN", "");
}

#[tokio::test]
async fn a_post_with_no_body_and_no_length_passes_unless_a_hidden_body_could_matter() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    admin.ok("DeleteRule", json!({"id": "cap"})).await;
    let bare = || Check::http(REFUND, "").without("content-length");
    proxy.check(bare()).await.allowed();
    proxy.check(bare().without("content-type")).await.allowed();

    let forced = json!({"field": "arguments.force", "operator": "eq", "value": true, "optional": true});
    admin.apply(json!({"rules": [block("forced", "refund", forced)]})).await;
    proxy.check(bare()).await.denied(Form::Plain, "INVALID_REQUEST", "Content-Length: 0");
    proxy.check(Check::http(REFUND, "")).await.allowed();
}

#[tokio::test]
async fn a_hidden_body_is_never_left_to_a_mark_or_an_approver() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    admin.ok("DeleteRule", json!({"id": "cap"})).await;
    let bare = || Check::http(REFUND, "").without("content-length");
    let marked = json!({"field": "session.marks", "operator": "contains", "value": "untrusted"});
    let copied = json!({"field": "arguments.bcc", "operator": "exists"});
    admin
        .apply(
            json!({"rules": [block("no-copies", "refund", json!({"operator": "and", "children": [marked, copied]}))]}),
        )
        .await;
    proxy.check(bare()).await.denied(Form::Plain, "INVALID_REQUEST", "Content-Length: 0");

    admin.ok("DeleteRule", json!({"id": "no-copies"})).await;
    let refunds = json!({"field": "tool.key", "operator": "eq", "value": "refund"});
    admin
        .ok("PutRule", json!({"rule": {"id": "ask", "then": {"decision": "REQUIRE_APPROVAL"}, "when": refunds}}))
        .await;
    proxy.check(bare()).await.denied(Form::Plain, "INVALID_REQUEST", "Content-Length: 0");
}
