//! What the calling agent holds. Decisions and handshakes share these stages.

use super::chain::{Chain, chain};
use crate::{
    engine::{
        Call, Snapshot,
        answer::{Answer, Checked},
        registry::{
            compiled::{
                agent::Agent,
                grants::{Config, Grants},
                session::Session,
                tool::Tool,
            },
            symbols::Symbol,
        },
    },
    model::{
        names::mcp,
        pb::{Code, tool::Status},
        text::quoted,
        time::Millis,
    },
};

const SERVER_DISABLED: &str = "The MCP server is disabled.";

#[inline]
pub(crate) fn find_tool<'s>(snapshot: &'s Snapshot, key: &str) -> Checked<'s, &'s Tool> {
    snapshot.tool(key).ok_or_else(|| Answer::new(Code::ToolUnknown, format!("No tool has the key {}.", quoted(key))))
}

/// An agent in good standing, with the session and the delegations that it acts in.
pub struct Subject<'s> {
    pub snapshot: &'s Snapshot,
    pub agent: &'s Agent,
    pub session: Option<&'s Session>,
    pub chain: Chain<'s>,
    /// Why the delegation is no good. [`Self::is_delegated`] reports it, unless an earlier stage refuses first.
    delegation_fault: Option<&'static str>,
}

impl<'s> Subject<'s> {
    /// Refuses a suspended agent, and a session that is not its own and live.
    #[inline(always)]
    pub fn in_good_standing(
        snapshot: &'s Snapshot,
        agent: &'s Agent,
        call: &Call<'_>,
        now: Millis,
    ) -> Checked<'s, Self> {
        if agent.suspended {
            return Err(Answer::new(Code::AgentSuspended, "The agent is suspended."));
        }
        let mut session = None;
        if !call.session_id.is_empty() {
            session = snapshot.session(call.session_id).filter(|it| it.agent_id == *agent.id && it.expires > now);
            if session.is_none() {
                let reason = "The session is unknown, expired, closed or another agent's.";
                return Err(Answer::new(Code::SessionInvalid, reason));
            }
        }
        let (chain, delegation_fault) = match delegations(snapshot, agent, session, call.delegation_id, now) {
            Ok(chain) => (chain, None),
            Err(fault) => (Chain::new(), Some(fault)),
        };
        Ok(Self { snapshot, agent, session, chain, delegation_fault })
    }

    /// Empty outside a session.
    pub fn session_id(&self) -> &'s str {
        self.session.map_or("", |session| &session.id)
    }

    /// The delegation in force, which may be the session's. Empty under none.
    pub fn delegation_id(&self) -> &'s str {
        self.chain.first().map_or("", |link| &link.delegation.id)
    }

    /// The tool is in service, its capability is held, and the agent is authorized for it.
    #[inline]
    pub fn may_call(&self, tool: &Tool) -> Checked<'s> {
        match tool.status {
            Status::Disabled | Status::Unspecified => {
                return Err(Answer::new(Code::ToolDisabled, "The tool is disabled."));
            }
            Status::Enabled | Status::Pending => {}
        }
        if !tool.mcp_server.is_empty() && !self.snapshot.mcp_server(&tool.mcp_server).is_some_and(|it| it.enabled) {
            return Err(Answer::new(Code::ToolDisabled, SERVER_DISABLED));
        }
        self.must_hold(tool.capability, &tool.capability_id)?;
        if !self.agent.tools.contains(tool.symbol) {
            return Err(Answer::new(Code::ToolNotAuthorized, "The agent is not authorized for this tool."));
        }
        if tool.status == Status::Pending {
            return Err(Answer::new(Code::ToolNotAuthorized, "The tool's definition has not been approved."));
        }
        Ok(())
    }

    /// The MCP server is in service, and its capability is held.
    pub fn may_connect(&self, name: &str) -> Checked<'s> {
        match self.snapshot.mcp_server(name) {
            None => Err(Answer::new(Code::ToolUnknown, format!("No MCP server is called {}.", quoted(name)))),
            Some(server) if !server.enabled => Err(Answer::new(Code::ToolDisabled, SERVER_DISABLED)),
            Some(server) => self.must_hold(server.capability, &[mcp::CAPABILITY_PREFIX, name].concat()),
        }
    }

    /// The agent or its session was granted the capability, or one that depends on it.
    #[inline]
    fn must_hold(&self, capability: Symbol, id: &str) -> Checked<'s> {
        let is_granted = |symbol| self.grants().any(|grants| grants.selected.contains(symbol));
        if self.snapshot.catalog.provider(capability, is_granted).is_none() {
            let reason = ["The agent does not hold the capability ", id, "."].concat();
            return Err(Answer::new(Code::CapabilityNotGranted, reason));
        }
        Ok(())
    }

    /// The delegation is good, and each link of it passes on both the tool and its capability.
    #[inline]
    pub fn is_delegated(&self, tool: &Tool) -> Checked<'s> {
        if let Some(fault) = self.delegation_fault {
            return Err(Answer::new(Code::DelegationInvalid, fault));
        }
        for link in &self.chain {
            if !link.passes_on_tool(tool) || !link.passes_on(self.snapshot, tool.capability) {
                let id = &link.delegation.id;
                let reason = format!(
                    "Delegation {id} does not pass on this tool or its capability: it leaves one out, or its delegator lacks one."
                );
                return Err(Answer::new(Code::DelegationExceeded, reason));
            }
        }
        Ok(())
    }

    /// The agent's, then the session's.
    #[inline]
    fn grants(&self) -> impl DoubleEndedIterator<Item = &'s Grants> + use<'s> {
        [&self.agent.grants].into_iter().chain(self.session.map(|session| &session.grants))
    }

    /// Everything held, each after its dependencies.
    pub fn capabilities(&self) -> Vec<Symbol> {
        self.snapshot.catalog.closure(self.grants().flat_map(|grants| grants.in_order.iter().copied()))
    }

    /// [`Self::capabilities`], narrowed by the delegation. One that is no good leaves nothing.
    pub fn authority(&self) -> Vec<Symbol> {
        let mut held = self.capabilities();
        held.retain(|it| {
            self.delegation_fault.is_none() && self.chain.iter().all(|link| link.passes_on(self.snapshot, *it))
        });
        held
    }

    pub fn config(&self, capability: Symbol) -> Option<&'s Config> {
        self.grants().rev().find_map(|grants| grants.config(capability))
    }
}

/// The chain that the agent acts under: the one that the call names, or the one that its session is bound to.
#[inline]
fn delegations<'s>(
    snapshot: &'s Snapshot,
    agent: &Agent,
    session: Option<&Session>,
    named: &str,
    now: Millis,
) -> Result<Chain<'s>, &'static str> {
    let bound = session.map_or("", |session| &session.delegation_id);
    match (named, bound) {
        ("", "") if agent.require_delegation => Err("This agent must act under a delegation."),
        ("", "") => Ok(Chain::new()),
        ("", id) | (id, "") => chain(snapshot, id, &agent.id, now),
        _ if named == bound => chain(snapshot, named, &agent.id, now),
        _ => Err("The session is bound to another delegation."),
    }
}
