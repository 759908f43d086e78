//! Sessions.

use std::time::Duration;

use super::{Managed, check_expiry, grant, pin_agent, refuse_change};
use crate::{
    engine::registry::delegation,
    model::{
        ErrorKind,
        names::{ids, scope::Scope},
        pb,
    },
    policy::transaction::Transaction,
};

const DEFAULT_LIFETIME: Duration = Duration::from_hours(24);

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
            && let Err(fault) =
                delegation::chain(&transaction.draft, &self.delegation_id, &self.agent_id, transaction.now)
        {
            transaction.report.refuse(ErrorKind::Precondition, "delegation_id", fault);
        }
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        grant::link(&self.capabilities, transaction);
    }
}
