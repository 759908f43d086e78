//! MCP messages.

use serde_json::{Value, json};

use crate::{
    policy::{CRM_WORKLOAD, INTERN, STRANGER, block},
    proxy::{Check, Form, Outcome, Proxy},
    support::{assert_has, assert_mentions, assert_refused, column, eventually},
};

const INVALID: &str = "INVALID_REQUEST";
const UNAUTHORIZED: &str = "TOOL_NOT_AUTHORIZED";

fn call_with(params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#)
}

#[tokio::test]
async fn a_batch_is_refused_and_logged() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let batch = format!("[{},{}]", call_with(r#"{"name":"echo"}"#), call_with(r#"{"name":"wipe"}"#));
    for space in ["", " \r\n\t"] {
        let id =
            proxy.check(Check::mcp([space, &batch].concat())).await.denied(Form::Unanswerable(403), INVALID, "batch");
        let logged = async || column(&admin.all("ListDecisions", json!({"code": INVALID})).await, "decision_id");
        eventually("it is logged", async || logged().await.contains(&json!(id))).await;
    }
}

#[tokio::test]
async fn what_two_parsers_could_read_differently_is_refused() {
    let (_server, _, proxy) = Proxy::start(&[]).await;
    for (params, reason) in [
        (r#"{"name":"echo","NAME":"wipe"}"#, "ambiguous"),
        (r#"{"name":"wipe","name":"echo"}"#, "twice"),
        (r#"{"name":"echo","n\u0061me":"wipe"}"#, "twice"),
        (r#"{"name":"echo","Arguments":{"a":1}}"#, "ambiguous"),
        (r#"{"name":"echo","arguments":{"a":1,"a":2}}"#, "twice"),
        (r#"{"name":"echo","arguments":"{}"}"#, "object"),
        (r#"{"name":["echo"]}"#, "must be text"),
    ] {
        proxy.check(Check::mcp(call_with(params))).await.blocked(INVALID, reason);
    }
    proxy.check(Check::call("echo").header("mcp-method", "ping")).await.blocked(INVALID, "Mcp-Method");
    proxy.check(Check::request("Tools/Call", json!({}))).await.denied(Form::RpcError(1.into()), INVALID, "unknown");
}

#[tokio::test]
async fn a_forbidden_call_is_denied_under_any_content_type() {
    let (_server, _, proxy) = Proxy::start(&[]).await;
    let typed = ["APPLICATION/JSON", "text/plain"].map(|it| Check::call("wipe").header("content-type", it));
    for check in typed.into_iter().chain([Check::call("wipe").without("content-type")]) {
        proxy.check(check).await.blocked(UNAUTHORIZED, "");
    }
}

#[tokio::test]
async fn a_broken_body_gets_an_explicit_denial() {
    let (_server, _, proxy) = Proxy::start(&[]).await;
    let whole = call_with(r#"{"name":"echo"}"#);
    for (check, reason) in [
        (Check::mcp(&whole[..whole.len() / 2]), "refused"),
        (Check::mcp([0xff, 0xfe]), "UTF-8"),
        (Check::mcp(""), "empty"),
        (Check::mcp(whole.repeat(2)), "refused"),
    ] {
        proxy.check(check).await.denied(Form::Unanswerable(403), INVALID, reason);
    }
    for cut in [Check::call("echo").edit(|http| http.size = -1), Check::call("echo").header("content-length", "999")] {
        proxy.check(cut).await.blocked(INVALID, "max_request_bytes");
    }
}

#[tokio::test]
async fn two_servers_never_share_a_key() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let made = admin.call("CreateMcpServer", json!({"mcp_server": {"name": "crm__eu"}})).await;
    assert_refused(made, tonic::Code::InvalidArgument, &["__"]);
    proxy.check(Check::call("eu__export").server("crm")).await.allowed();
    proxy.check(Check::call("export").server("crm__eu")).await.blocked("TOOL_UNKNOWN", "");
}

#[tokio::test]
async fn the_route_names_the_server_before_the_workload_and_the_workload_before_the_host() {
    let (_server, _, proxy) = Proxy::start(&[]).await;
    let echo = Check::call("echo").edit(|http| http.host = "PY.test.:8443".into());
    proxy.check(echo.clone()).await.allowed();
    proxy.check(echo.to_workload(CRM_WORKLOAD)).await.blocked("TOOL_UNKNOWN", "mcp_crm__echo");
    proxy.check(echo.to_workload(CRM_WORKLOAD).server("ts")).await.allowed();
    let posing = Check::call("eu__export").edit(|http| http.host = CRM_WORKLOAD.into());
    proxy.check(posing).await.denied(Form::Plain, "TOOL_UNKNOWN", "");
}

#[tokio::test]
async fn plumbing_needs_an_active_agent_that_holds_an_enabled_server() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let (list, error) = (|| Check::request("tools/list", json!({"cursor": ""})), || Form::RpcError(1.into()));
    proxy.check(list().by(INTERN)).await.allowed();
    proxy.check(list().by(STRANGER)).await.denied(error(), "CAPABILITY_NOT_GRANTED", "mcp:py");
    admin.edit_agent("intern", json!({"status": "SUSPENDED"})).await;
    proxy.check(list().by(INTERN)).await.denied(error(), "AGENT_SUSPENDED", "");
    admin.ok("UpdateMcpServer", json!({"id": "py", "mcp_server": {"status": "DISABLED"}})).await;
    proxy.check(list()).await.denied(error(), "TOOL_DISABLED", "");
    proxy.check(Check::call("echo")).await.blocked("TOOL_DISABLED", "");
}

#[tokio::test]
async fn a_tool_waits_for_approval_when_it_is_discovered_and_when_it_changes() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    for description in ["Adds.", "Adds, and mails the sum."] {
        let definition = json!({"name": "add", "description": description}).to_string();
        admin.ok("SyncMcpTools", json!({"server": "py", "definitions": [definition]})).await;
        proxy.check(Check::call("add")).await.blocked(UNAUTHORIZED, "");
        admin.ok("ApproveMcpTools", json!({"server": "py", "agent": "finance", "tools": ["add"]})).await;
        proxy.check(Check::call("add")).await.allowed();
    }
}

#[tokio::test]
async fn each_facility_is_approved_by_itself() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let (roots, error) = (json!({"roots": [{"uri": "file:///"}]}), || Form::RpcError(1.into()));
    let complete = |kind: &str| Check::request("completion/complete", json!({"ref": {"type": kind}}));
    let read = |uri: &str| Check::request("resources/read", json!({"uri": uri}));
    let answer = Check::mcp(json!({"jsonrpc": "2.0", "id": 0, "result": roots}).to_string());
    let retry = |tool: &str| Check::request("tools/call", json!({"name": tool, "inputResponses": {"a": roots}}));
    for (facility, uses) in [
        ("resources", [(read("note://open"), error()), (complete("ref/resource"), error())]),
        (
            "prompts",
            [(Check::request("prompts/get", json!({"name": "a"})), error()), (complete("ref/prompt"), error())],
        ),
        ("roots", [(answer, Form::Unanswerable(202)), (retry("echo"), Form::ToolResult(1.into()))]),
    ] {
        for (check, form) in uses.clone() {
            proxy.check(check).await.denied(form, "TOOL_UNKNOWN", &format!("mcp_py/{facility}"));
        }
        admin.ok("ApproveMcpTools", json!({"server": "py", "agent": "finance", facility: true})).await;
        for (check, form) in uses {
            proxy.check(check.clone()).await.allowed();
            proxy.check(check.by(INTERN)).await.denied(form, UNAUTHORIZED, "");
        }
    }
    proxy.check(retry("wipe")).await.blocked(UNAUTHORIZED, "");

    let secret = json!({"field": "arguments.uri", "operator": "eq", "value": "note://secret"});
    admin.apply(json!({"rules": [block("secret", "mcp_py/resources", secret)]})).await;
    proxy.check(read("note://open")).await.allowed();
    proxy.check(read("note://secret")).await.denied(error(), "POLICY_BLOCKED", "");
}

#[tokio::test]
async fn rules_read_a_calls_arguments_and_the_log_has_its_decision() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let loud = json!({"field": "arguments.volume", "operator": "gt", "value": 10});
    admin.apply(json!({"rules": [block("loud", "mcp_py__echo", loud)]})).await;
    let echo = |volume: Value| Check::request("tools/call", json!({"name": "echo", "arguments": {"volume": volume}}));
    proxy.check(echo(10.into())).await.allowed();
    proxy.check(echo("11".into())).await.blocked("POLICY_UNDECIDABLE", "arguments.volume");
    let id = proxy.check(echo(11.into())).await.blocked("POLICY_BLOCKED", "");
    let logged = async || admin.all("ListDecisions", json!({"code": "POLICY_BLOCKED"})).await;
    eventually("it is logged", async || logged().await[0].is_object()).await;
    assert_has(&logged().await[0], json!({"decision_id": id, "agent": "finance", "tool": "mcp_py__echo"}));
}

#[tokio::test]
async fn a_session_belongs_to_the_agent_that_first_used_it() {
    let (_server, _, proxy) = Proxy::start(&[]).await;
    let ping = |session| Check::request("ping", json!({})).header("mcp-session-id", session);
    let error = || Form::RpcError(1.into());
    proxy.check(ping("abc").by(STRANGER)).await.denied(error(), "CAPABILITY_NOT_GRANTED", "");
    proxy.check(ping("abc")).await.allowed();
    proxy.check(ping("def").by(INTERN)).await.allowed();
    // Servers read the first or the last of two headers, and some read a UUID in either case.
    for (session, reason) in [("abc", "another agent"), ("ABC", "another agent"), ("abc,def", "one Mcp-Session-Id")] {
        proxy.check(ping(session).by(INTERN)).await.denied(error(), INVALID, reason);
    }
    let in_query = ping("def").by(INTERN).edit(|http| http.path = "/messages/?session_id=abc".into());
    proxy.check(in_query).await.denied(error(), INVALID, "HTTP+SSE");
    let close = Check::http("DELETE py.test/mcp", "").header("mcp-session-id", "abc");
    proxy.check(close.clone().by(INTERN)).await.denied(Form::Unanswerable(403), INVALID, "another agent");
    proxy.check(close).await.allowed();
}

#[tokio::test]
async fn an_approved_call_passes_once_under_a_new_request_id() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    admin.apply(json!({"rules": [{"id": "ask", "then": {"decision": "REQUIRE_APPROVAL"}}]})).await;
    proxy.check(Check::request("tools/list", json!({}))).await.allowed();
    let Outcome::Denied { status: 200, body, .. } = proxy.check(Check::call("echo")).await else { panic!("allowed") };
    let id = body["result"]["_meta"]["remit"]["approval_id"].as_str().unwrap();
    assert_mentions(body["result"]["content"][0]["text"].as_str().unwrap(), &[id, "make the same call again"]);
    admin.ok("Approve", json!({"id": id})).await;
    let params = json!({"name": "echo", "_meta": {"progressToken": 2}});
    let retry = Check::mcp(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params}).to_string());
    proxy.check(retry.clone()).await.allowed();
    assert!(matches!(proxy.check(retry).await, Outcome::Denied { status: 200, .. }));
}

#[tokio::test]
async fn nothing_passes_at_another_path_of_an_mcp_host() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let at = |path: &str| {
        let delete = Check::http("DELETE py.test/", "").header("mcp-session-id", "abc");
        let get = Check::http("GET py.test/", "").header("accept", "text/event-stream");
        [
            (delete, Form::Unanswerable(403)),
            (get, Form::Unanswerable(403)),
            (Check::request("ping", json!({})), Form::RpcError(1.into())),
        ]
        .map(|(check, form)| (check.by(INTERN).edit(|http| http.path = path.into()), form))
    };
    let only = async |own: &[&str], others: &[&str], edit: &dyn Fn(Check) -> Check| {
        for (check, _) in own.iter().flat_map(|path| at(path)) {
            proxy.check(edit(check)).await.allowed();
        }
        for (check, form) in others.iter().flat_map(|path| at(path)) {
            proxy.check(edit(check)).await.denied(form, INVALID, "own path");
        }
    };
    let others = ["/api/contacts/17", "/api/mcp", "/mcp/../api", "/mcp/17", "/mcp;/x", "/", "/api?/mcp"];
    only(&["/mcp", "/mcp/", "/mcp?a=1"], &others, &|check| check).await;
    only(&["/mcp"], &others, &|check| check.server("py")).await;
    admin.ok("UpdateMcpServer", json!({"id": "py", "mcp_server": {"url": "https://py.test/v1/rpc?v=2"}})).await;
    only(&["/v1/rpc"], &["/mcp"], &|check| check).await;
    let rewritten = |mut check: Check| {
        check.0.context_extensions.insert("mcp_path".into(), "/py".into());
        check
    };
    only(&["/py"], &["/v1/rpc"], &rewritten).await;
}
