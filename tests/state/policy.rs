//! The policies that these tests decide by, and the calls that meet them.

use serde_json::{Value, json};

use crate::fixtures::with;

pub fn tool_is(key: &str) -> Value {
    json!({"field": "tool.key", "operator": "eq", "value": key})
}

/// 100 an hour in refunds, unless `changes` say otherwise.
pub fn budget(changes: Value) -> Value {
    let limit =
        json!({"id": "budget", "when": tool_is("refund"), "sum": "arguments.amount", "max": 100, "window": "1h"});
    with(limit, changes)
}

/// `finance` and `lead` may call every tool. `wire` needs a person, and `browse` leaves a mark that blocks `email`.
pub fn policy(limits: &[Value]) -> Value {
    let keys = ["lookup", "refund", "wire", "email", "browse"];
    let marks = |key| (key == "browse").then_some(["web"]);
    let is_marked = json!({"field": "session.marks", "operator": "contains", "value": "web"});
    json!({
        "tools": keys.map(|key| json!({"key": key, "required_capability": "refund.create", "marks": marks(key)})),
        "agents": (["finance", "lead"].map(|name| json!({"name": name, "capabilities": ["refund.create"], "tools": keys}))),
        "rules": [
            {"id": "ask", "when": tool_is("wire"), "then": {"decision": "REQUIRE_APPROVAL", "reason": "Wires need a person."}},
            {"id": "no-email", "then": {"decision": "BLOCK"},
             "when": {"operator": "and", "children": [tool_is("email"), is_marked]}},
        ],
        "limits": limits,
    })
}

pub fn call(tool: &str, arguments: Value) -> Value {
    json!({"agent": "finance", "tool": tool, "arguments_json": arguments.to_string()})
}

pub fn refund(amount: i64) -> Value {
    call("refund", json!({"amount": amount}))
}

pub fn wire(amount: i64) -> Value {
    call("wire", json!({"amount": amount}))
}

/// An empty `session` is none.
pub fn in_session(tool: &str, session: &str) -> Value {
    json!({"agent": "finance", "tool": tool, "session_id": session})
}
