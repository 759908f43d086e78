//! Who changed what, and what was decided. These read from a disk, so call them off the deciding threads.

use std::ops::{ControlFlow, RangeInclusive};

use prost::Message;

use super::chain;
use crate::{
    control::{
        Caller, Control,
        admin::listing::{Page, bad_token},
    },
    engine::{Snapshot, registry::agent::Agent},
    model::{
        Error, ErrorKind, Result,
        names::{ids, scope::Scope},
        pb,
        schema::resource::Item,
        time::Millis,
    },
    storage::log::{
        self, DecisionLog,
        logged::Logged,
        query::{Order, times},
    },
};

/// Audit events or decisions: numbered, in order, and only ever added to.
pub trait Recorded: Message + Sized + 'static {
    fn last_number(control: &Control) -> Result<u64>;

    /// Gives `visit` each record with one of these `numbers` that matches, and that the caller may see.
    fn scan(
        control: &Control,
        search: &Search<'_>,
        numbers: RangeInclusive<u64>,
        order: Order,
        visit: impl FnMut(u64, Self) -> ControlFlow<()>,
    ) -> Result<()>;
}

pub struct Search<'a> {
    caller: &'a Caller,
    snapshot: std::sync::Arc<Snapshot>,
    /// With the agent as a name and the actor as an id, where those are known.
    query: pb::AuditQuery,
}

impl<'a> Search<'a> {
    pub fn new(control: &Control, caller: &'a Caller, mut query: pb::AuditQuery) -> Result<Self> {
        let snapshot = control.read(caller, Scope::AuditRead)?;
        if let Some(agent) = snapshot.agent(&query.agent) {
            query.agent = agent.name.to_string();
        }
        if !query.actor.is_empty() {
            let named: Vec<_> = snapshot.records.all::<pb::ApiKey>().filter(|key| key.name == query.actor).collect();
            match named.as_slice() {
                [key] => query.actor.clone_from(&key.id),
                [] => {}
                _ => return Err(Error::invalid("actor", "several API keys have this name; give an id")),
            }
        }
        Ok(Self { caller, snapshot, query })
    }

    /// One page, newest first, and the next page's token.
    fn page<T: Recorded>(&self, control: &Control) -> Result<(Vec<T>, String)> {
        let newest = match self.query.page_token.as_str() {
            "" => u64::MAX,
            token => token.parse().map_err(|_| bad_token())?,
        };
        let (mut page, mut token) = (Page::new(self.query.page_size), String::new());
        T::scan(control, self, 1..=newest.min(T::last_number(control)?), Order::NewestFirst, |number, record| {
            if page.offer(record) {
                return ControlFlow::Continue(());
            }
            token = number.to_string();
            ControlFlow::Break(())
        })?;
        Ok((page.items, token))
    }

    /// The first records from number `next` on, oldest first, with `next` moved past them.
    pub fn follow<T: Recorded>(&self, control: &Control, next: &mut Option<u64>) -> Result<Vec<T>> {
        let last = T::last_number(control)?;
        let first = next.unwrap_or(if self.query.since.is_some() { 1 } else { last + 1 });
        *next = Some(last + 1);
        let mut page = Page::new(u32::MAX);
        if first <= last {
            T::scan(control, self, first..=last, Order::OldestFirst, |number, record| {
                if page.offer(record) {
                    return ControlFlow::Continue(());
                }
                *next = Some(number);
                ControlFlow::Break(())
            })?;
        }
        Ok(page.items)
    }

    fn admits(&self, event: &pb::AuditEvent) -> bool {
        let query = &self.query;
        let items = || [&event.before, &event.after].into_iter().filter_map(|side| side.as_ref()?.item.as_ref());
        let concerns =
            |wanted: &str, test: &dyn Fn(&Item, &str) -> bool| wanted.is_empty() || items().any(|it| test(it, wanted));
        let agent_id = self.snapshot.agent(&query.agent).map_or(&*query.agent, |agent| &agent.id);
        let state_agents =
            || event.approval.iter().map(|it| &it.agent_id).chain(event.marks.iter().map(|it| &it.agent_id));
        let is_agent = |item: &Item, name: &str| {
            item.agent_id() == Some(agent_id)
                || item.owners().any(|owner| owner == agent_id)
                || matches!(item, Item::Agent(agent) if agent.name == name)
        };
        times(query).contains(&event.time.map(Millis::from).unwrap_or_default())
            && [&event.actor, &event.actor_name, ""].contains(&query.actor.as_str())
            && query
                .action
                .split(',')
                .any(|it| [&event.action, event.action.split('.').next().unwrap_or(""), ""].contains(&it))
            && (concerns(&query.agent, &is_agent) || state_agents().any(|id| id == agent_id))
            && state_agents().all(|id| self.caller.key.covers(id))
            && concerns(&query.rule_id, &|item, id| matches!(item, Item::Rule(_) | Item::Limit(_)) && item.key() == id)
            && (names(event, &query.tool, tools_in) || event.approval.as_ref().is_some_and(|it| it.tool == query.tool))
            && names(event, &query.capability, capabilities_in)
            && items().all(|item| self.caller.key.may_see(item))
    }
}

/// Whether an event is about `wanted` itself, or gave or took it. An agent that merely keeps it is not.
fn names(event: &pb::AuditEvent, wanted: &str, named_in: fn(&Item) -> (bool, Vec<&str>)) -> bool {
    let side = |side: &Option<pb::Resource>| {
        let (is_itself, named) = side.as_ref().and_then(|it| it.item.as_ref()).map(named_in).unwrap_or_default();
        (is_itself, named.contains(&wanted))
    };
    let ((itself_before, before), (itself_after, after)) = (side(&event.before), side(&event.after));
    wanted.is_empty() || before != after || (before && itself_before && itself_after)
}

fn tools_in(item: &Item) -> (bool, Vec<&str>) {
    match item {
        Item::Tool(tool) => (true, vec![&tool.key]),
        Item::Agent(pb::Agent { tools, .. }) | Item::Delegation(pb::Delegation { tools, .. }) => {
            (false, tools.iter().map(String::as_str).collect())
        }
        _ => Default::default(),
    }
}

fn capabilities_in(item: &Item) -> (bool, Vec<&str>) {
    match item {
        Item::Capability(capability) => (true, vec![&capability.id]),
        Item::Tool(tool) => (false, vec![&tool.required_capability]),
        Item::Agent(agent) => (false, agent.capabilities.iter().map(|grant| grant.r#ref.as_str()).collect()),
        Item::Session(session) => (false, session.capabilities.iter().map(|grant| grant.r#ref.as_str()).collect()),
        Item::Delegation(delegation) => (false, delegation.capabilities.iter().map(String::as_str).collect()),
        _ => Default::default(),
    }
}

impl Recorded for pb::AuditEvent {
    fn last_number(control: &Control) -> Result<u64> {
        Ok(control.registry.head().borrow().events)
    }

    fn scan(
        control: &Control,
        search: &Search<'_>,
        numbers: RangeInclusive<u64>,
        order: Order,
        mut visit: impl FnMut(u64, Self) -> ControlFlow<()>,
    ) -> Result<()> {
        if search.query.code != 0 || !search.query.decision_id.is_empty() {
            return Err(Error::invalid("code", "code and decision_id select decisions, not audit events"));
        }
        chain::scan(control.registry.store(), numbers, order, |event| {
            if search.admits(&event) { visit(event.sequence, event) } else { ControlFlow::Continue(()) }
        })
    }
}

pub fn decision_log(control: &Control) -> Result<&DecisionLog> {
    control.log.as_deref().ok_or_else(|| Error::new(ErrorKind::Precondition, "", "the decision log is turned off"))
}

impl Recorded for pb::DecisionRecord {
    fn last_number(control: &Control) -> Result<u64> {
        Ok(decision_log(control)?.flush())
    }

    fn scan(
        control: &Control,
        search: &Search<'_>,
        numbers: RangeInclusive<u64>,
        order: Order,
        mut visit: impl FnMut(u64, Self) -> ControlFlow<()>,
    ) -> Result<()> {
        search.decisions(control, numbers, order, |number, record| {
            visit(number, Self { replica: control.replica.clone(), ..record.to_message() })
        })
    }
}

impl Search<'_> {
    /// Gives `visit` each logged decision with one of these `numbers` that matches, and that the caller may see.
    pub fn decisions(
        &self,
        control: &Control,
        numbers: RangeInclusive<u64>,
        order: Order,
        mut visit: impl FnMut(u64, &Logged<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        if !self.query.action.is_empty() {
            return Err(Error::invalid("action", "selects audit events, not decisions"));
        }
        let key = &self.caller.key;
        log::query::scan(decision_log(control)?.dir(), &self.query, numbers, order, |number, record| {
            // An earlier agent may have had the same name.
            let is_own =
                |agent: &Agent| key.covers(&agent.id) && Some(record.time) >= ids::time_of(ids::AGENT, &agent.id);
            let is_visible = key.agents.is_empty() || self.snapshot.agent(record.call().agent).is_some_and(is_own);
            if is_visible { visit(number, record) } else { ControlFlow::Continue(()) }
        })
    }
}

pub fn list_events(control: &Control, caller: &Caller, query: pb::AuditQuery) -> Result<pb::AuditEventList> {
    let (items, next_page_token) = Search::new(control, caller, query)?.page(control)?;
    Ok(pb::AuditEventList { items, next_page_token })
}

pub fn list_decisions(control: &Control, caller: &Caller, query: pb::AuditQuery) -> Result<pb::DecisionList> {
    let (items, next_page_token) = Search::new(control, caller, query)?.page(control)?;
    Ok(pb::DecisionList { items, next_page_token, replica: control.replica.clone() })
}
