//! The policy of this suite.

use serde_json::{Value, json};

use crate::fixtures::public_key;

pub const FINANCE: &str = "spiffe://cluster.local/ns/agents/sa/finance-agent";
pub const INTERN: &str = "spiffe://cluster.local/ns/agents/sa/intern";
pub const STRANGER: &str = "spiffe://cluster.local/ns/agents/sa/stranger";
pub const CRM_WORKLOAD: &str = "spiffe://cluster.local/ns/tools/sa/crm";

/// `finance` may call every tool but the `wipe`s and `admin`. `intern` may only connect to `py`, and
/// `stranger` holds nothing.
pub fn bundle() -> Value {
    let allowed = ["mcp_py__echo", "mcp_py__größe", "mcp_py__twostep", "mcp_ts__echo", "mcp_crm__eu__export"];
    let mcp = allowed.into_iter().chain(["mcp_py__wipe", "mcp_ts__wipe"]).map(|key| json!({"key": key}));
    let routes = [
        ("refund", json!(["POST"]), "/orders/{id}/refund"),
        ("browse", json!(["GET"]), "/**"),
        ("admin", json!(["GET"]), "/admin/**"),
    ];
    let plain = routes.map(|(key, methods, path)| {
        json!({"key": key, "required_capability": "shop.use", "route": {"host": "shop.test", "methods": methods, "path": path}})
    });
    json!({
        "mcp_servers": [{"name": "py", "hosts": ["py.test"]}, {"name": "ts", "url": "http://ts.test/mcp/"}, {"name": "crm", "hosts": [CRM_WORKLOAD]}],
        "tools": mcp.chain(plain).collect::<Vec<_>>(),
        "agents": [
            {
                "name": "finance", "identities": [FINANCE], "public_key": public_key(1),
                "capabilities": ["mcp:py", "mcp:ts", "mcp:crm", "shop.use"],
                "tools": ([&allowed[..], &["refund", "browse"]].concat()),
            },
            {"name": "intern", "identities": [INTERN], "capabilities": ["mcp:py"]},
            {"name": "stranger", "identities": [STRANGER]},
        ],
        "rules": [block("cap", "refund", json!({"field": "arguments.amount", "operator": "gt", "value": 500}))],
    })
}

pub fn block(id: &str, tool: &str, condition: Value) -> Value {
    let children = json!([{"field": "tool.key", "operator": "eq", "value": tool}, condition]);
    json!({"id": id, "when": {"operator": "and", "children": children}, "then": {"decision": "BLOCK"}})
}
