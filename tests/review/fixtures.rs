//! What the tests of this suite share.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    policy::{group, test, with},
    support::{self, Api, Run, from_json, in_time, shop, to_json},
};

pub fn source(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path).to_str().unwrap().into()
}

pub fn recipes() -> Vec<String> {
    let entries = fs::read_dir(source("examples/recipes")).unwrap();
    entries.map(|entry| entry.unwrap().path().to_str().unwrap().into()).collect()
}

/// Runs a command on `policy.yaml`, which holds `text`.
pub fn on_file(command: &[&str], text: impl ToString) -> Run {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("policy.yaml"), text.to_string()).unwrap();
    support::run(support::remit(command).arg("policy.yaml").current_dir(dir.path()), "")
}

pub fn rule(id: &str, decision: &str, when: Value) -> Value {
    json!({"id": id, "when": when, "then": {"decision": decision}})
}

pub fn on_refund(conditions: &[Value]) -> Value {
    group("and", &[&[test("tool.key", "eq", json!("refund"))], conditions].concat())
}

pub fn over(amount: u32) -> Value {
    test("arguments.amount", "gt", json!(amount))
}

/// The shop's one rule, at another amount.
pub fn cap(amount: u32) -> Value {
    rule("cap", "BLOCK", on_refund(&[over(amount)]))
}

pub fn calls_a_day(max: u32) -> Value {
    json!({"id": "daily", "window": "24h", "max": max})
}

pub fn shop_with(key: &str, value: Value) -> Value {
    with(shop::bundle(), key, value)
}

pub async fn refunds(api: &Api, amounts: &[u32]) {
    for amount in amounts {
        api.ok("Decide", shop::refund(*amount)).await;
    }
}

/// The last report of a replay.
pub async fn replay(api: &Api, request: Value) -> Value {
    let mut reports = api.client.admin().replay(from_json::<remit::pb::ReplayRequest>(&request)).await.unwrap();
    loop {
        let report = in_time("a report", reports.get_mut().message()).await.unwrap().unwrap();
        if report.done {
            return to_json(&report);
        }
    }
}

/// A 64-bit count, which JSON may hold as text.
pub fn count(value: &Value) -> u64 {
    value.to_string().trim_matches('"').parse().unwrap()
}
