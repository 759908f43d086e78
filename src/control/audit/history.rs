//! Who changed what, and what was decided. These read from a disk, so call them off the deciding threads.

use std::{
    ops::{ControlFlow, RangeInclusive},
    sync::Arc,
};

use prost::Message;

use super::{
    index::Index,
    terms::{Filter, is_visible},
};
use crate::{
    control::{
        Caller, Control,
        page::{Page, bad_token},
    },
    engine::{Snapshot, registry::compiled::agent::Agent},
    model::{
        Error, ErrorKind, Result,
        names::{ids, scope::Scope},
        pb,
        schema::resource::Item,
    },
    storage::log::{self, DecisionLog, logged::Logged, query::Order},
};

/// Audit events or decisions: numbered, in order, and only ever added to.
pub(crate) trait Recorded: Message + Sized + 'static {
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

/// One caller's query, checked against one snapshot.
pub(crate) struct Search<'a> {
    caller: &'a Caller,
    snapshot: Arc<Snapshot>,
    /// With the agent as a name and the actor as an id, where those are known.
    query: pb::AuditQuery,
}

impl<'a> Search<'a> {
    pub(crate) fn new(control: &Control, caller: &'a Caller, mut query: pb::AuditQuery) -> Result<Self> {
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

    /// The first records from number `next` on, oldest first, with `next` moved past them. With no `next` yet, it
    /// starts from the query's `since`, or else from now.
    pub(crate) fn follow<T: Recorded>(&self, control: &Control, next: &mut Option<u64>) -> Result<Vec<T>> {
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
        let Search { caller, snapshot, query } = search;
        if query.code != 0 || !query.decision_id.is_empty() {
            return Err(Error::invalid("code", "code and decision_id select decisions, not audit events"));
        }
        let agent_id = snapshot.agent(&query.agent).map_or(query.agent.as_str(), |agent| &agent.id);
        let mut filter = Filter::new(query, agent_id);
        filter.narrow_to(&caller.key);
        index(control).find(&filter, numbers, order, |event| {
            if is_visible(&event, &caller.key) {
                visit(event.sequence, redacted(event))
            } else {
                ControlFlow::Continue(())
            }
        })
    }
}

/// An earlier release recorded secrets that this one knows to hide.
fn redacted(mut event: pb::AuditEvent) -> pb::AuditEvent {
    for side in [&mut event.before, &mut event.after].into_iter().flatten() {
        side.item = side.item.take().map(Item::redacted);
    }
    event
}

pub(crate) fn index(control: &Control) -> Index<'_> {
    Index { store: control.registry.store(), dir: control.registry.index_dir() }
}

pub(crate) fn decision_log(control: &Control) -> Result<&DecisionLog> {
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
    pub(crate) fn decisions(
        &self,
        control: &Control,
        numbers: RangeInclusive<u64>,
        order: Order,
        mut visit: impl FnMut(u64, &Logged<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        if !self.query.action.is_empty() {
            return Err(Error::invalid("action", "selects audit events, not decisions"));
        }
        if !self.query.flag.is_empty() {
            return Err(Error::invalid("flag", "selects audit events, not decisions"));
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

pub(crate) fn list_events(control: &Control, caller: &Caller, query: pb::AuditQuery) -> Result<pb::AuditEventList> {
    let (items, next_page_token) = Search::new(control, caller, query)?.page(control)?;
    Ok(pb::AuditEventList { items, next_page_token })
}

pub(crate) fn list_decisions(control: &Control, caller: &Caller, query: pb::AuditQuery) -> Result<pb::DecisionList> {
    let (items, next_page_token) = Search::new(control, caller, query)?.page(control)?;
    Ok(pb::DecisionList { items, next_page_token, replica: control.replica.clone() })
}
