//! A workload as MCP, with the same answers: each capability is a server, and the region is an argument.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Bundle, Request, rules::REGION};

pub fn identity(agent: &str) -> String {
    format!("spiffe://cluster.local/ns/agents/sa/{agent}")
}

pub fn arguments(request: &Request) -> Value {
    let mut arguments = request.arguments.clone();
    arguments["region"] = request.context["region"].clone();
    arguments
}

pub fn bundle(plain: &Bundle) -> Value {
    let mut names = HashMap::from([(REGION, "arguments.region".to_owned())]);
    let mut servers = Vec::new();
    for (number, capability) in plain.capabilities.iter().enumerate() {
        let id = format!("00000000-0000-4000-8000-{number:012}");
        names.insert(&capability.id, format!("mcp:{id}"));
        servers.push(json!({"id": id, "name": capability.id}));
    }
    names.extend(plain.tools.iter().map(|it| (&*it.key, format!("mcp_{}__{}", it.required_capability, it.key))));
    let mut bundle = json!({"tools": plain.tools, "agents": plain.agents, "rules": plain.rules});
    rename(&mut bundle, &names);
    bundle["mcp_servers"] = servers.into();
    for (number, agent) in plain.agents.iter().enumerate() {
        bundle["agents"][number]["identities"] = json!([identity(&agent.name)]);
    }
    bundle
}

fn rename(value: &mut Value, names: &HashMap<&str, String>) {
    match value {
        Value::String(text) => names.get(&**text).into_iter().for_each(|name| text.clone_from(name)),
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, names)),
        Value::Object(members) => members.values_mut().for_each(|member| rename(member, names)),
        _ => {}
    }
}
