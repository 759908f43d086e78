//! Delegations and their chains. Nothing is worked out ahead: a chain is walked on every call, so it always
//! reflects what each of its agents holds now.

use super::{
    agent::Agent,
    grants::SymbolSet,
    symbols::{Symbol, Symbols},
    tool::Tool,
};
use crate::{
    engine::Snapshot,
    model::{
        Report,
        condition::Condition,
        names::ids::{Id, Name, check_id},
        pb::{self},
        report::Placed,
        time::Millis,
    },
};

pub const MAX_CHAIN: usize = 16;

#[derive(Debug)]
pub struct Delegation {
    pub id: Id,
    pub delegate: Id,
    /// Empty when a person delegates.
    delegator_agent: Id,
    delegator_person: Name,
    pub parent_id: Id,
    pub version: u64,
    pub capabilities: SymbolSet,
    /// Sorted. Empty means any tool.
    tool_ids: Box<[Name]>,
    pub constraints: Condition,
    expires: Millis,
}

/// A live delegation, with the agent that gave it unless a person did.
#[derive(Clone, Copy)]
pub struct Link<'s> {
    pub delegation: &'s Delegation,
    pub delegator: Option<&'s Agent>,
}

/// From the delegation that a call names, up to its root.
pub type Chain<'s> = Vec<Link<'s>>;

impl Delegation {
    pub fn compile(stored: &pb::Delegation, symbols: &mut Symbols, report: &mut Report) -> Option<Self> {
        let mut tool_ids: Box<[Name]> = stored.tool_ids.iter().map(Name::from).collect();
        tool_ids.sort();
        Some(Self {
            id: report.check("id", check_id(&stored.id))?,
            delegate: report.check("delegate", check_id(&stored.delegate))?,
            delegator_agent: report.check("delegator_agent", check_id(&stored.delegator_agent))?,
            delegator_person: stored.delegator_person.as_str().into(),
            parent_id: report.check("parent_id", check_id(&stored.parent_id))?,
            capabilities: stored.capabilities.iter().map(|id| symbols.intern(id)).collect(),
            version: stored.version,
            tool_ids,
            constraints: report.at("constraints", |report| Condition::parse(stored.constraints.as_ref(), report))?,
            expires: stored.expires_at.map(Millis::from).unwrap_or_default(),
        })
    }
}

/// The chain that ends in `id`, or why `delegate` cannot act under it.
#[inline]
pub fn chain<'s>(snapshot: &'s Snapshot, id: &str, delegate: &str, now: Millis) -> Result<Chain<'s>, &'static str> {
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
