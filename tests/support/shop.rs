//! A small policy for tests that need any policy at all.

use serde_json::{Value, json};

/// `finance` may call `refund` for up to 500. It holds the capability of `lookup`, but is not authorized for it.
pub fn bundle() -> Value {
    json!({
        "capabilities": [{"id": "order.read"}, {"id": "refund.create"}],
        "tools": [
            {"key": "lookup", "required_capability": "order.read"},
            {"key": "refund", "required_capability": "refund.create", "record_arguments": ["amount"]},
        ],
        "agents": [{"name": "finance", "capabilities": ["order.read", "refund.create"], "tools": ["refund"]}],
        "rules": [{"id": "cap", "then": {"decision": "BLOCK"}, "when": {"operator": "and", "children": [
            {"field": "tool.key", "operator": "eq", "value": "refund"},
            {"field": "arguments.amount", "operator": "gt", "value": 500},
        ]}}],
    })
}

pub fn refund(amount: u32) -> Value {
    json!({"agent": "finance", "tool": "refund", "arguments_json": json!({"amount": amount}).to_string()})
}
