//! Sessions.

use std::time::Duration;

use super::{Managed, check_expiry, grant, pin_agent, refuse_change};
use crate::{
    engine::{
        Snapshot,
        authority::chain::chain,
        registry::{compiled::session::Session, symbols::Symbol},
    },
    model::{
        ErrorKind,
        names::{ids, scope::Scope},
        pb,
        text::quoted,
        time::Millis,
    },
    policy::transaction::Transaction,
};

const DEFAULT_LIFETIME: Duration = Duration::from_hours(24);
const MAX_NAMED: usize = 100;

impl Managed for pb::Session {
    const WRITERS: &'static [Scope] = &[Scope::SessionManage, Scope::AgentManageCapabilities];

    fn prepare(&mut self, existing: Option<&Self>, transaction: &mut Transaction<'_>) {
        self.id = existing.map_or_else(|| ids::generate(ids::SESSION, transaction.now), |it| it.id.clone());
        pin_agent("agent_id", &mut self.agent_id, transaction);
        refuse_change("agent_id", existing.map(|it| &it.agent_id), &self.agent_id, transaction);
        refuse_change("delegation_id", existing.map(|it| &it.delegation_id), &self.delegation_id, transaction);
        let before = existing.and_then(|it| it.expires_at);
        self.expires_at = self.expires_at.or(before).or(Some((transaction.now + DEFAULT_LIFETIME).into()));
        check_expiry(before, self.expires_at, transaction);
        grant::prepare(&mut self.capabilities, &transaction.draft);
        if existing.is_none()
            && !self.delegation_id.is_empty()
            && let Err(fault) = chain(&transaction.draft, &self.delegation_id, &self.agent_id, transaction.now)
        {
            transaction.report.refuse(ErrorKind::Precondition, "delegation_id", fault);
        }
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        grant::link(&self.capabilities, transaction);
    }
}

/// Names the live sessions of an agent that hold any of these capabilities themselves, and so keep them when the agent
/// loses them.
pub(crate) fn warn_of_holders(place: &str, agent_id: &str, capabilities: &[Symbol], transaction: &mut Transaction<'_>) {
    let (draft, now) = (&transaction.draft, transaction.now);
    let sessions = live(draft, agent_id, now);
    for &capability in capabilities {
        let holds = |session: &&&Session| {
            draft.catalog.provider(capability, |it| session.grants.selected.contains(it)).is_some()
        };
        let mut ids: Vec<_> = sessions.iter().filter(holds).map(|session| session.id.to_string()).collect();
        if ids.len() > MAX_NAMED {
            let more = ids.split_off(MAX_NAMED).len();
            ids.push(format!("and {more} more"));
        }
        if !ids.is_empty() {
            let message = format!(
                "{} is still held in these sessions of the agent: {}; end each with `remit sessions close ID`",
                quoted(draft.symbols.name(capability)),
                ids.join(", ")
            );
            transaction.report.warn(place, message);
        }
    }
}

/// The sessions of one agent that have not expired.
pub(crate) fn live<'s>(snapshot: &'s Snapshot, agent_id: &str, now: Millis) -> Vec<&'s Session> {
    let owned = snapshot.records.owned_by(agent_id);
    owned.iter().filter_map(|(_, key)| snapshot.session(key)).filter(|session| session.expires > now).collect()
}
