//! Numbered writes of several entries each, and a check that they are all there.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tonic::Status;

use crate::support::{Api, column};

/// Every fourth one spans several of the store's chunks.
fn prompt(number: u64) -> String {
    format!("{number:08}").repeat(if number.is_multiple_of(4) { 1200 } else { 1 })
}

pub async fn write(api: &Api, number: u64) -> Result<Value, Status> {
    let name = number.to_string();
    let bundle = json!({
        "tools": [{"key": name, "required_capability": "skills"}],
        "agents": [{"name": name, "system_prompt": prompt(number), "capabilities": ["skills"], "tools": [name]}],
    });
    api.call("Apply", json!({"bundle": bundle})).await
}

/// Any write, acknowledged or not, is there with both its entries and both its events, or not at all.
pub async fn assert_whole(api: &Api, acknowledged: &BTreeSet<u64>) {
    let number = |name: &Value| name.as_str().unwrap().parse::<u64>().unwrap();
    let numbers = |list: &Value, field| column(list, field).iter().map(number).collect::<BTreeSet<_>>();
    let agents = api.all("ListAgents", json!({})).await;
    let stored = numbers(&agents, "name");
    assert_eq!(Vec::from_iter(acknowledged.difference(&stored)), [&0; 0], "acknowledged writes were lost");
    assert_eq!(numbers(&api.all("ListTools", json!({})).await, "key"), stored);
    for agent in agents.as_array().unwrap() {
        assert_eq!(agent["system_prompt"], prompt(number(&agent["name"])));
        assert_eq!(agent["tools"], json!([agent["name"]]));
    }
    for action in ["agent.create", "tool.create"] {
        assert_eq!(numbers(&api.all("ListAuditEvents", json!({"action": action})).await, "target"), stored);
    }
    api.verified().await;
}

pub async fn assert_in_force(api: &Api, number: u64) {
    let name = number.to_string();
    assert_eq!(api.code(&name, &name, json!({})).await, "ALLOWED");
}

/// A budget that counts the calls of write 1's agent.
pub async fn set_budget(api: &Api) {
    let when = json!({"field": "tool.key", "operator": "eq", "value": "1"});
    let limit = json!({"id": "budget", "when": when, "sum": "arguments.amount", "max": 1_000_000, "window": "1h"});
    api.apply(json!({"name": "budget", "limits": [limit]})).await;
}

pub async fn charge(api: &Api) -> String {
    api.code("1", "1", json!({"amount": 1})).await
}

pub async fn used(api: &Api) -> Vec<Value> {
    column(&api.all("ListLimitUsage", json!({})).await, "used")
}
