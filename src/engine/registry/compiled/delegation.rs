//! A delegation, compiled.

use super::grants::SymbolSet;
use crate::{
    engine::registry::symbols::Symbols,
    model::{
        Report,
        condition::Condition,
        names::ids::{Id, Name, check_id},
        pb,
        report::Placed,
        time::Millis,
    },
};

#[derive(Debug)]
pub struct Delegation {
    pub id: Id,
    pub delegate: Id,
    /// Empty when a person delegates.
    pub delegator_agent: Id,
    pub delegator_person: Name,
    pub parent_id: Id,
    pub version: u64,
    pub capabilities: SymbolSet,
    /// Sorted. Empty means any tool.
    pub tool_ids: Box<[Name]>,
    pub constraints: Condition,
    pub expires: Millis,
}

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
