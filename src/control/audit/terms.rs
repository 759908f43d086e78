//! Which events a query selects.
//!
//! An event has [`Term`]s, and a [`Filter`] asks for terms. The index stores the same terms, so it cannot disagree with
//! a plain scan. After a change to [`terms`], raise the index's `FORMAT`, so that its files are made again.

use std::{collections::BTreeSet, ops::Range};

use crate::{
    engine::registry::compiled::api_key::ApiKey,
    model::{pb, schema::resource::Item, time::Millis},
    storage::log::query::times,
};

/// For a key that is limited to more agents than this, looking each one up would cost more than it saves.
const MAX_AGENTS_LOOKED_UP: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Facet {
    /// The whole action, and its first word.
    Action,
    /// The API key's id, and its name.
    Actor,
    AgentId,
    AgentName,
    /// A rule's id, or a limit's.
    Rule,
    Tool,
    Capability,
    Flag,
    /// An agent that a limited key must cover to see the event, or nothing if there is none.
    Guard,
}

pub(crate) type Term<'a> = (Facet, &'a str);

pub struct Filter<'a> {
    /// An event must have one of the terms of each clause.
    pub clauses: Vec<Vec<Term<'a>>>,
    pub times: Range<Millis>,
}

impl<'a> Filter<'a> {
    /// `query.agent` is a name, and `agent_id` its id. For an agent that is gone, both are what the caller gave.
    pub fn new(query: &'a pb::AuditQuery, agent_id: &'a str) -> Self {
        let actions = query.action.split(',').map(|action| (Facet::Action, action.trim()));
        let mut clauses = vec![
            actions.collect(),
            vec![(Facet::Actor, query.actor.as_str())],
            vec![(Facet::AgentId, agent_id), (Facet::AgentName, &query.agent)],
            vec![(Facet::Rule, &query.rule_id)],
            vec![(Facet::Tool, &query.tool)],
            vec![(Facet::Capability, &query.capability)],
            vec![(Facet::Flag, &query.flag)],
        ];
        // What the query leaves empty selects everything.
        for clause in &mut clauses {
            clause.retain(|(_, text)| !text.is_empty());
        }
        clauses.retain(|clause| !clause.is_empty());
        Self { clauses, times: times(query) }
    }

    /// Spares reading most of the events that `key` may not see. It is [`is_visible`] that decides.
    pub fn narrow_to(&mut self, key: &'a ApiKey) {
        if (1..=MAX_AGENTS_LOOKED_UP).contains(&key.agents.len()) {
            let guards = key.agents.iter().map(|id| id.as_str()).chain([""]);
            self.clauses.push(guards.map(|id| (Facet::Guard, id)).collect());
        }
    }

    pub fn admits(&self, event: &pb::AuditEvent) -> bool {
        let terms = terms(event);
        self.times.contains(&time_of(event))
            && self.clauses.iter().all(|clause| clause.iter().any(|wanted| terms.contains(wanted)))
    }
}

/// A key that is limited to some agents sees no event about another.
pub(crate) fn is_visible(event: &pb::AuditEvent, key: &ApiKey) -> bool {
    items(event).all(|item| key.may_see(item)) && agents_with_state(event).all(|id| key.covers(id))
}

pub(crate) fn time_of(event: &pb::AuditEvent) -> Millis {
    event.time.map(Millis::from).unwrap_or_default()
}

pub(crate) fn terms(event: &pb::AuditEvent) -> Vec<Term<'_>> {
    let first_word = event.action.split('.').next().unwrap_or_default();
    let guard = items(event).filter_map(Item::agent_id).chain(agents_with_state(event)).next().unwrap_or_default();
    let mut terms = vec![
        (Facet::Action, event.action.as_str()),
        (Facet::Action, first_word),
        (Facet::Actor, &event.actor),
        (Facet::Actor, &event.actor_name),
        (Facet::Guard, guard),
    ];
    terms.extend(event.flags.iter().map(|flag| (Facet::Flag, flag.as_str())));
    terms.extend(agents_with_state(event).map(|id| (Facet::AgentId, id)));
    terms.extend(event.approval.iter().map(|approval| (Facet::Tool, approval.tool.as_str())));
    for item in items(event) {
        terms.extend(item.agent_id().into_iter().chain(item.owners()).map(|id| (Facet::AgentId, id)));
        match item {
            Item::Agent(agent) => terms.push((Facet::AgentName, &agent.name)),
            Item::Rule(_) | Item::Limit(_) => terms.push((Facet::Rule, item.key())),
            Item::Tool(tool) => terms.push((Facet::Tool, &tool.key)),
            Item::Capability(capability) => terms.push((Facet::Capability, &capability.id)),
            _ => {}
        }
    }
    terms.extend(given_or_taken(event, tools_held).into_iter().map(|key| (Facet::Tool, key)));
    terms.extend(given_or_taken(event, capabilities_held).into_iter().map(|id| (Facet::Capability, id)));
    terms
}

fn item(side: &Option<pb::Resource>) -> Option<&Item> {
    side.as_ref()?.item.as_ref()
}

fn items(event: &pb::AuditEvent) -> impl Iterator<Item = &Item> {
    item(&event.before).into_iter().chain(item(&event.after))
}

/// The agents whose approval or marks the event is about.
fn agents_with_state(event: &pb::AuditEvent) -> impl Iterator<Item = &str> {
    let with_approval = event.approval.iter().map(|approval| approval.agent_id.as_str());
    with_approval.chain(event.marks.iter().map(|mark| mark.agent_id.as_str()))
}

/// What is held on one side of the change only. A change to an agent is not about the tools that it merely keeps.
fn given_or_taken<'a>(event: &'a pb::AuditEvent, held: fn(&'a Item) -> BTreeSet<&'a str>) -> Vec<&'a str> {
    let [before, after] = [&event.before, &event.after].map(|side| item(side).map(held).unwrap_or_default());
    before.symmetric_difference(&after).copied().collect()
}

fn tools_held(item: &Item) -> BTreeSet<&str> {
    match item {
        Item::Agent(pb::Agent { tools, .. }) | Item::Delegation(pb::Delegation { tools, .. }) => {
            tools.iter().map(String::as_str).collect()
        }
        _ => BTreeSet::new(),
    }
}

fn capabilities_held(item: &Item) -> BTreeSet<&str> {
    match item {
        Item::Tool(tool) => [tool.required_capability.as_str()].into(),
        Item::Agent(agent) => agent.capabilities.iter().map(|grant| grant.r#ref.as_str()).collect(),
        Item::Session(session) => session.capabilities.iter().map(|grant| grant.r#ref.as_str()).collect(),
        Item::Delegation(delegation) => delegation.capabilities.iter().map(String::as_str).collect(),
        _ => BTreeSet::new(),
    }
}
