//! Capabilities, their tools, and agents that mostly hold the popular ones.

use std::collections::BTreeSet;

use super::{
    Agent, Bundle,
    bundle::{Capability, Labels, Tool},
    random::{Popular, Random, TEAMS},
};

const TOOLS_PER_CAPABILITY: usize = 2;
const RESOURCES: [&str; 8] = ["refund", "order", "database", "email", "payout", "ticket", "file", "invoice"];
const ACTIONS: [&str; 5] = ["create", "read", "update", "delete", "send"];

/// A bundle with no rules yet.
pub fn generate(random: &mut Random, agents: usize, tools: usize) -> Bundle {
    let mut bundle = Bundle { capabilities: Vec::new(), tools: Vec::new(), agents: Vec::new(), rules: Vec::new() };
    for (resource, action) in subjects().take(tools / TOOLS_PER_CAPABILITY) {
        let id = format!("{resource}.{action}");
        let tool = |version| Tool {
            key: format!("{action}_{resource}_v{version}"),
            required_capability: id.clone(),
            input_schema: None,
        };
        bundle.tools.extend((1..=TOOLS_PER_CAPABILITY).map(tool));
        bundle.capabilities.push(Capability { id });
    }

    let (popular, tools_of) = (Popular::new(&bundle.capabilities), bundle.tools_by_capability());
    let agent = |number| {
        let held: BTreeSet<_> = (0..random.within(3..9)).map(|_| popular.draw(random).id.clone()).collect();
        let reachable: Vec<_> = held.iter().flat_map(|id| &tools_of[&**id]).map(|&key| key.to_owned()).collect();
        // Never all of them, so that any agent can be answered with TOOL_NOT_AUTHORIZED.
        let mut tools = random.some(&reachable, reachable.len() * 3 / 4);
        tools.sort();
        let labels = Labels { team: random.one(TEAMS).into() };
        Agent { name: format!("agent-{number}"), capabilities: held.into_iter().collect(), tools, labels }
    };
    bundle.agents = (0..agents).map(agent).collect();
    bundle
}

/// Every resource with every action, and then again with numbered resources, without end.
fn subjects() -> impl Iterator<Item = (String, &'static str)> {
    let suffixes = std::iter::once(String::new()).chain((1..).map(|number: usize| number.to_string()));
    suffixes
        .flat_map(|suffix| ACTIONS.map(|action| RESOURCES.map(|resource| (format!("{resource}{suffix}"), action))))
        .flatten()
}
