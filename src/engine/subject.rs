//! Who is calling, and what they hold. Decisions and handshakes share these stages.

use super::{Call, Snapshot, agent::Agent, api_key, grants::Config, symbols::Symbol, tool::Tool, verdict::Answer};
use crate::model::{
    pb::{Code, tool::Status},
    text::quoted,
};

pub type Stage<'s, T = ()> = Result<T, Answer<'s>>;

/// Stage 2.
#[inline]
pub fn identify<'s>(snapshot: &'s Snapshot, call: &Call<'_>) -> Stage<'s, &'s Agent> {
    let agent = snapshot.agent(call.agent);
    // Checked first, so that a limited key cannot learn which other agents exist.
    if !call.only_agents.is_empty() && !agent.is_some_and(|agent| api_key::covers(call.only_agents, &agent.id)) {
        return Err(Answer::new(Code::IdentityInvalid, "This API key may not ask about this agent."));
    }
    let agent =
        agent.ok_or_else(|| Answer::new(Code::AgentUnknown, format!("No agent is called {}.", quoted(call.agent))))?;
    if !call.passport.is_empty() {
        return Err(Answer::new(Code::IdentityInvalid, "The passport is not valid."));
    }
    Ok(agent)
}

/// Stage 4, first half.
#[inline]
pub fn find_tool<'s>(snapshot: &'s Snapshot, key: &str) -> Stage<'s, &'s Tool> {
    snapshot.tool(key).ok_or_else(|| Answer::new(Code::ToolUnknown, format!("No tool has the key {}.", quoted(key))))
}

/// An agent in good standing.
#[derive(Clone, Copy)]
pub struct Subject<'s> {
    pub snapshot: &'s Snapshot,
    pub agent: &'s Agent,
}

impl<'s> Subject<'s> {
    /// Stage 3.
    #[inline]
    pub fn in_good_standing(snapshot: &'s Snapshot, agent: &'s Agent, call: &Call<'_>) -> Stage<'s, Self> {
        if agent.suspended {
            return Err(Answer::new(Code::AgentSuspended, "The agent is suspended."));
        }
        if !call.session_id.is_empty() {
            return Err(Answer::new(Code::SessionInvalid, "The session is unknown."));
        }
        Ok(Self { snapshot, agent })
    }

    /// Stages 4 to 6.
    #[inline]
    pub fn may_call(&self, tool: &Tool) -> Stage<'s> {
        if !matches!(tool.status, Status::Enabled | Status::Pending) {
            return Err(Answer::new(Code::ToolDisabled, "The tool is disabled."));
        }
        if !self.holds(tool.capability) {
            let reason = ["The agent does not hold the capability ", &tool.capability_id, "."].concat();
            return Err(Answer::new(Code::CapabilityNotGranted, reason));
        }
        if !self.agent.tools.contains(tool.symbol) {
            return Err(Answer::new(Code::ToolNotAuthorized, "The agent is not authorized for this tool."));
        }
        if tool.status == Status::Pending {
            return Err(Answer::new(Code::ToolNotAuthorized, "The tool's definition has not been approved."));
        }
        Ok(())
    }

    #[inline]
    pub fn holds(&self, capability: Symbol) -> bool {
        self.snapshot.catalog.provider(capability, |it| self.agent.grants.selected.contains(it)).is_some()
    }

    /// Everything held, each after its dependencies.
    pub fn capabilities(&self) -> Vec<Symbol> {
        self.snapshot.catalog.closure(self.agent.grants.in_order.iter().copied())
    }

    pub fn config(&self, capability: Symbol) -> Option<&'s Config> {
        self.agent.grants.config(capability)
    }
}
