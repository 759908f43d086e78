//! An agent, compiled.

use smallvec::SmallVec;

use super::grants::{Grants, SymbolSet};
use crate::{
    engine::registry::symbols::Symbols,
    model::{
        Report,
        names::ids::{self, Name},
        pb,
        text::same,
    },
};

#[derive(Debug)]
pub struct Agent {
    pub id: Name,
    pub name: Name,
    pub suspended: bool,
    pub require_passport: bool,
    pub require_delegation: bool,
    pub passport_epoch: u64,
    pub grants: Grants,
    pub tools: SymbolSet,
    pub workspace: Name,
    pub environment: Name,
    labels: SmallVec<[(Name, Name); 1]>,
}

impl Agent {
    pub fn compile(agent: &pb::Agent, symbols: &mut Symbols, report: &mut Report) -> Option<Self> {
        let name = report.check("name", ids::check_name(&agent.name));
        let grants = Grants::compile(&agent.capabilities, symbols, report);
        Some(Self {
            id: agent.id.as_str().into(),
            name: name?,
            suspended: agent.status() != pb::agent::Status::Active,
            require_passport: agent.require_passport(),
            require_delegation: agent.require_delegation(),
            passport_epoch: agent.passport_epoch,
            grants,
            tools: agent.tools.iter().map(|key| symbols.intern(key)).collect(),
            workspace: agent.workspace_id.as_str().into(),
            environment: agent.environment_id.as_str().into(),
            labels: agent.labels.iter().map(|(key, value)| (key.into(), value.into())).collect(),
        })
    }

    pub fn labels(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.labels.iter().map(|(key, value)| (key, value))
    }

    #[inline]
    pub fn label(&self, wanted: &Name) -> &str {
        self.labels.iter().find(|(key, _)| same(key.as_str(), wanted.as_str())).map_or("", |(_, value)| value)
    }
}
