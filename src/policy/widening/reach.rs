//! Which agents can call which tools, whatever the rules then say.

use crate::{
    engine::{Call, Snapshot, authority::subject::Subject, registry::compiled::agent::Agent},
    model::{pb, time::Millis},
};

/// The keys of the tools that an agent, outside any session, holds the capability and the authorization for. Sorted.
pub(super) fn callable_tools<'s>(snapshot: &'s Snapshot, agent: &'s Agent) -> Vec<&'s str> {
    let Ok(subject) = Subject::in_good_standing(snapshot, agent, &Call::default(), Millis(0)) else {
        return Vec::new();
    };
    let tools = agent.tools.as_slice().iter().filter_map(|symbol| snapshot.tool(snapshot.symbols.name(*symbol)));
    let mut keys: Vec<_> = tools.filter(|tool| subject.may_call(tool).is_ok()).map(|tool| tool.key.as_str()).collect();
    keys.sort_unstable();
    keys
}

/// For a plan: the tools that each agent gains, through whichever change. This reads every agent.
pub(crate) fn reach(base: &Snapshot, draft: &Snapshot) -> Vec<pb::Reach> {
    let mut gains = Vec::new();
    for agent in draft.agents() {
        let before = base.agent(&agent.name).map(|agent| callable_tools(base, agent)).unwrap_or_default();
        let mut tools = callable_tools(draft, agent);
        tools.retain(|key| before.binary_search(key).is_err());
        if !tools.is_empty() {
            let tools = tools.into_iter().map(String::from).collect();
            gains.push(pb::Reach { agent: agent.name.to_string(), tools });
        }
    }
    gains.sort_by(|a, b| a.agent.cmp(&b.agent));
    gains
}
