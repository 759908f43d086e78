//! What the tests of this suite share.

use serde_json::{Value, json};

use crate::support::{Run, Server, shop};

/// Writes `bundle` to the file `name`, and applies that.
pub fn apply(server: &Server, name: &str, bundle: &Value, flags: &[&str]) -> Run {
    server.cli(&[&["apply", &server.file(name, bundle.to_string())], flags].concat())
}

/// A server to which `shop.json` has been applied.
pub fn with_shop(bundle: &Value) -> Server {
    let server = Server::start();
    apply(&server, "shop.json", bundle, &[]).ok();
    server
}

pub fn export(server: &Server) -> Value {
    server.cli(&["export"]).ok().json()
}

pub fn push(list: &mut Value, entry: Value) {
    list.as_array_mut().unwrap().push(entry);
}

pub fn block(id: &str, tool: &str) -> Value {
    json!({"id": id, "when": {"field": "tool.key", "operator": "eq", "value": tool}, "then": {"decision": "BLOCK"}})
}

/// The shop, with an exception to its cap and a second agent.
pub fn generous_shop() -> Value {
    let mut bundle = shop::bundle();
    let when = json!({"operator": "and", "children": [
        {"field": "agent.name", "operator": "eq", "value": "finance"},
        {"field": "arguments.amount", "operator": "lt", "value": 5000},
    ]});
    push(&mut bundle["rules"], json!({"id": "vip", "lifts": ["cap"], "when": when, "then": {"decision": "ALLOW"}}));
    push(&mut bundle["agents"], json!({"name": "intern", "capabilities": ["order.read"], "tools": ["lookup"]}));
    bundle
}

pub fn expecting(amount: u32, decision: &str) -> Value {
    json!([{"request": shop::refund(amount), "expect": {"decision": decision}}])
}

pub async fn refund(server: &Server, amount: u32) -> String {
    server.admin().code("finance", "refund", json!({"amount": amount})).await
}

pub async fn call(server: &Server, agent: &str, tool: &str) -> String {
    server.admin().code(agent, tool, json!({})).await
}

/// Registers the MCP server `crm`, and approves its tool `find` for `finance`.
pub async fn approve_mcp_tool(server: &Server) {
    let find = json!({"name": "find", "inputSchema": {"type": "object"}}).to_string();
    let create = json!({"name": "crm", "url": "https://crm.test/mcp"});
    server.admin().ok("SyncMcpTools", json!({"create": create, "definitions": [find]})).await;
    server.admin().ok("ApproveMcpTools", json!({"server": "crm", "agent": "finance", "all": true})).await;
}
