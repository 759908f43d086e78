//! Calls that spend from a budget, by agents and with a tool that no request of the workload has.

use remit::pb::Code;
use serde_json::{Value, json};

use super::{
    Agent, Request, Workload,
    bundle::{Capability, Labels, TOOL, Tool},
};

const PAYERS: usize = 1_000;
const PAY: &str = "pay";
const CAPABILITY: &str = "payment.create";
pub const LIMIT: &str = "spending";

fn payers() -> impl Iterator<Item = String> {
    (0..PAYERS).map(|number| format!("payer-{number}"))
}

/// The workload's bundle, and for each payer a budget that no run can use up.
pub fn bundle(workload: &Workload) -> Value {
    let mut bundle = workload.bundle.clone();
    bundle.capabilities.push(Capability { id: CAPABILITY.into() });
    bundle.tools.push(Tool { key: PAY.into(), required_capability: CAPABILITY.into(), input_schema: None });
    bundle.agents.extend(payers().map(|name| {
        let labels = Labels { team: "payers".into() };
        Agent { name, capabilities: vec![CAPABILITY.into()], tools: vec![PAY.into()], labels }
    }));
    let (mut bundle, when) = (json!(bundle), json!({"field": TOOL, "operator": "eq", "value": PAY}));
    bundle["limits"] = json!([{"id": LIMIT, "when": when, "sum": "arguments.amount", "max": 1e12, "window": "24h"}]);
    bundle
}

/// All are allowed, so it does not matter that one answer may overtake another.
pub fn payments() -> impl Iterator<Item = (Request, Code)> {
    payers().map(|payer| (Request::harmless(&payer, PAY), Code::Allowed))
}
