//! Tool calls. Each is redrawn until it has an outcome picked beforehand, so the mix is the same at every size.

use remit::pb::Code;
use serde_json::json;

use super::{
    Bundle, Request,
    evaluate::Evaluator,
    random::{COMPANIES, CURRENCIES, FOLDERS, Popular, REGIONS, Random, TIERS},
};

const MAX_REDRAWS: usize = 200;
const MIX: [(Code, u32); 6] = [
    (Code::Allowed, 70),
    (Code::PolicyBlocked, 15),
    (Code::CapabilityNotGranted, 7),
    (Code::ToolNotAuthorized, 6),
    (Code::AgentUnknown, 1),
    (Code::ToolUnknown, 1),
];

pub fn generate(random: &mut Random, bundle: &Bundle, evaluator: &Evaluator<'_>, count: usize) -> Vec<Request> {
    let (agents, tools) = (Popular::new(&bundle.agents), Popular::new(&bundle.tools));
    let tools_of = bundle.tools_by_capability();
    let aim_at = |random: &mut Random, outcome| {
        let agent = agents.draw(random);
        let tool = match outcome {
            Code::Allowed | Code::PolicyBlocked => random.one(&agent.tools),
            Code::ToolNotAuthorized => {
                let reachable = agent.capabilities.iter().flat_map(|id| &tools_of[&**id]).map(|&key| key.to_owned());
                random.one(&reachable.filter(|key| !agent.tools.contains(key)).collect::<Vec<_>>())
            }
            Code::ToolUnknown => format!("missing_tool_{}", random.within(0..1_000)),
            _ => tools.draw(random).key.clone(),
        };
        let agent = match outcome {
            Code::AgentUnknown => format!("ghost-{}", random.within(0..1_000)),
            _ => agent.name.clone(),
        };
        call(random, agent, tool)
    };
    let request = |_| {
        let outcome = random.weighted(&MIX);
        let hit = (0..MAX_REDRAWS).map(|_| aim_at(random, outcome)).find(|it| evaluator.code(it) == outcome);
        hit.unwrap_or_else(|| aim_at(random, outcome))
    };
    (0..count).map(request).collect()
}

impl Request {
    /// A call that none of the rules for every tool blocks.
    pub fn harmless(agent: &str, tool: &str) -> Self {
        let arguments = json!({
            "amount": 40,
            "currency": "EUR",
            "email": "customer1@acme.example",
            "path": "/srv/reports/2026/document-1.pdf",
            "customer": {"tier": "gold"},
        });
        Self { agent: agent.into(), tool: tool.into(), arguments, context: json!({"region": "eu"}) }
    }
}

fn call(random: &mut Random, agent: String, tool: String) -> Request {
    let arguments = json!({
        "amount": 100_000_f64.powf(random.fraction()) as u64,
        "currency": random.one(CURRENCIES),
        "email": format!("customer{}@{}.example", random.within(0..100_000), random.one(COMPANIES)),
        "path": format!("/srv/{}/2026/document-{}.pdf", random.one(FOLDERS), random.within(0..100_000)),
        "customer": {"tier": random.one(TIERS)},
    });
    Request { agent, tool, arguments, context: json!({"region": random.one(REGIONS)}) }
}
