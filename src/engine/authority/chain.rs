//! Chains of delegations. Nothing is worked out ahead: a chain is walked on every call, so it always reflects what each
//! of its agents holds now.

use crate::{
    engine::{
        Snapshot,
        registry::{
            compiled::{agent::Agent, delegation::Delegation, grants::SymbolSet, tool::Tool},
            symbols::Symbol,
        },
    },
    model::time::Millis,
};

pub(crate) const MAX_CHAIN: usize = 16;

/// A live delegation, with the agent that gave it unless a person did.
#[derive(Clone, Copy)]
pub struct Link<'s> {
    pub delegation: &'s Delegation,
    pub delegator: Option<&'s Agent>,
}

/// From the delegation that a call names, up to its root.
pub(crate) type Chain<'s> = Vec<Link<'s>>;

/// The chain that ends in `id`, or why `delegate` cannot act under it.
#[inline]
pub(crate) fn chain<'s>(
    snapshot: &'s Snapshot,
    id: &str,
    delegate: &str,
    now: Millis,
) -> Result<Chain<'s>, &'static str> {
    let (mut chain, mut id, mut delegate) = (Chain::new(), id, delegate);
    while chain.len() < MAX_CHAIN {
        let delegation = snapshot.delegation(id).filter(|delegation| delegation.delegate == *delegate);
        let delegation =
            delegation.ok_or("The delegation, or one before it, is unknown, revoked or another agent's.")?;
        if delegation.expires <= now {
            return Err("The delegation, or one before it, has expired.");
        }
        let delegator = (!delegation.delegator_agent.is_empty()).then(|| {
            let active = snapshot.agent(&delegation.delegator_agent).filter(|agent| !agent.suspended);
            active.ok_or("An agent that delegated is suspended or gone.")
        });
        chain.push(Link { delegation, delegator: delegator.transpose()? });
        if delegation.parent_id.is_empty() {
            return Ok(chain);
        }
        (id, delegate) = (&delegation.parent_id, &delegation.delegator_agent);
    }
    Err("The chain of delegations is too long.")
}

impl<'s> Link<'s> {
    pub fn delegator_name(&self) -> &'s str {
        self.delegator.map_or(&self.delegation.delegator_person, |agent| &agent.name)
    }

    /// Whether this link lists the capability, and its delegator holds it.
    #[inline]
    pub fn passes_on(&self, snapshot: &Snapshot, capability: Symbol) -> bool {
        let provides =
            |selected: &SymbolSet| snapshot.catalog.provider(capability, |it| selected.contains(it)).is_some();
        provides(&self.delegation.capabilities) && self.delegator.is_none_or(|agent| provides(&agent.grants.selected))
    }

    /// Whether this link covers the tool, and its delegator is authorized for it: nobody passes on more than they have.
    #[inline]
    pub fn passes_on_tool(&self, tool: &Tool) -> bool {
        let listed = &self.delegation.tool_ids;
        let is_listed = listed.is_empty() || listed.binary_search(&tool.id).is_ok();
        is_listed && self.delegator.is_none_or(|agent| agent.tools.contains(tool.symbol))
    }
}
