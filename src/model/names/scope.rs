//! What an API key may do.

use crate::model::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Decide,
    AdminRead,
    AuditRead,
    AgentManage,
    SessionManage,
    AgentManageCapabilities,
    GrantHighRisk,
    ToolManage,
    ToolAuthorize,
    PolicyManage,
    ApprovalDecide,
    KeyManage,
    MetricsRead,
}

const SCOPES: [(Scope, &str); 13] = [
    (Scope::Decide, "decide"),
    (Scope::AdminRead, "admin:read"),
    (Scope::AuditRead, "audit:read"),
    (Scope::AgentManage, "agent:manage"),
    (Scope::SessionManage, "session:manage"),
    (Scope::AgentManageCapabilities, "agent:manage_capabilities"),
    (Scope::GrantHighRisk, "capability:grant_high_risk"),
    (Scope::ToolManage, "tool:manage"),
    (Scope::ToolAuthorize, "tool:authorize"),
    (Scope::PolicyManage, "policy:manage"),
    (Scope::ApprovalDecide, "approval:decide"),
    (Scope::KeyManage, "key:manage"),
    (Scope::MetricsRead, "metrics:read"),
];

impl Scope {
    pub fn all() -> impl Iterator<Item = Self> {
        SCOPES.iter().map(|(scope, _)| *scope)
    }

    pub fn parse(name: &str) -> Result<Self, String> {
        Self::all()
            .find(|it| it.name() == name)
            .ok_or_else(|| text::unknown("scope", name, Self::all().map(Self::name)))
    }

    pub fn name(self) -> &'static str {
        SCOPES.iter().find(|(scope, _)| *scope == self).map_or("", |(_, name)| name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scopes(u16);

impl Scopes {
    pub fn has(self, scope: Scope) -> bool {
        self.0 & (1 << scope as u16) != 0
    }
}

impl FromIterator<Scope> for Scopes {
    fn from_iter<I: IntoIterator<Item = Scope>>(scopes: I) -> Self {
        Self(scopes.into_iter().fold(0, |bits, scope| bits | 1 << scope as u16))
    }
}
