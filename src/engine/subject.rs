//! Who is calling, and what they hold. Decisions and handshakes share these stages.

use std::sync::Arc;

use super::{
    Call, Snapshot,
    decide::verdict::Answer,
    registry::passport::Verified,
    registry::{
        agent::Agent,
        api_key,
        delegation::{self, Chain},
        grants::{Config, Grants},
        session::Session,
        symbols::Symbol,
        tool::Tool,
    },
};
use crate::model::{
    names::mcp::{self},
    pb::{Code, tool::Status},
    text::quoted,
    time::Millis,
};

const SERVER_DISABLED: &str = "The MCP server is disabled.";

/// What a stage finds, or its refusal.
pub type Stage<'s, T = ()> = Result<T, Answer<'s>>;

/// The agent that the call is for, once whatever must prove that has done so.
#[inline]
pub fn identify<'s>(snapshot: &'s Snapshot, call: &Call<'_>, now: Millis) -> Stage<'s, &'s Agent> {
    let passport = (!call.passport.is_empty()).then(|| snapshot.signers.verify(call.passport, now));
    let name = claimed_name(snapshot, call, passport.as_ref())?;
    let agent = snapshot.agent(name);

    // Checked first, so that a limited key cannot learn which other agents exist.
    let is_covered = agent.is_some_and(|agent| api_key::covers(call.only_agents, &agent.id));
    if !call.only_agents.is_empty() && !is_covered {
        return Err(unproven("This API key may not ask about this agent."));
    }
    let Some(agent) = agent else {
        return Err(Answer::new(Code::AgentUnknown, format!("No agent is called {}.", quoted(name))));
    };

    match passport {
        Some(passport) => check_passport(agent, &*passport.map_err(unproven)?)?,
        None if agent.require_passport && !call.proven => return Err(unproven("This agent must send a passport.")),
        // The holder of the API key vouches for the agent, or the mesh does.
        None => {}
    }
    Ok(agent)
}

/// Whom the call says it is for: by the mesh's word if it came through a mesh, or else by name, or else by its passport.
#[inline]
fn claimed_name<'s, 'a>(
    snapshot: &'a Snapshot,
    call: &Call<'a>,
    passport: Option<&'a Result<Arc<Verified>, &'static str>>,
) -> Stage<'s, &'a str> {
    let named = match call.principal {
        Some(principal) => snapshot.identities.on(principal).next(),
        None => Some(call.agent).filter(|name| !name.is_empty()),
    };
    match (named, passport, call.principal) {
        (Some(name), ..) => Ok(name),
        (None, Some(Ok(passport)), _) => Ok(passport.agent_id.as_str()),
        (None, Some(Err(reason)), _) => Err(unproven(reason)),
        (None, None, None | Some("")) => Err(unproven("The request has neither a client certificate nor a passport.")),
        (None, None, Some(principal)) => {
            Err(Answer::new(Code::AgentUnknown, format!("No agent has the identity {}.", quoted(principal))))
        }
    }
}

#[inline]
fn check_passport<'s>(agent: &Agent, passport: &Verified) -> Stage<'s> {
    if passport.agent_id != *agent.id {
        return Err(unproven("The passport is another agent's."));
    }
    // A suspended agent is refused at the next stage, with the more useful answer.
    if passport.epoch != agent.passport_epoch && !agent.suspended {
        return Err(unproven("The passport ended when the agent was suspended or its key replaced; handshake again."));
    }
    Ok(())
}

fn unproven<'s>(reason: &'static str) -> Answer<'s> {
    Answer::new(Code::IdentityInvalid, reason)
}

#[inline]
pub fn find_tool<'s>(snapshot: &'s Snapshot, key: &str) -> Stage<'s, &'s Tool> {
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
    #[inline]
    pub fn in_good_standing(snapshot: &'s Snapshot, agent: &'s Agent, call: &Call<'_>, now: Millis) -> Stage<'s, Self> {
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
    pub fn may_call(&self, tool: &Tool) -> Stage<'s> {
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
    pub fn may_connect(&self, name: &str) -> Stage<'s> {
        match self.snapshot.mcp_server(name) {
            None => Err(Answer::new(Code::ToolUnknown, format!("No MCP server is called {}.", quoted(name)))),
            Some(server) if !server.enabled => Err(Answer::new(Code::ToolDisabled, SERVER_DISABLED)),
            Some(server) => self.must_hold(server.capability, &[mcp::CAPABILITY_PREFIX, name].concat()),
        }
    }

    /// The agent or its session was granted the capability, or one that depends on it.
    #[inline]
    fn must_hold(&self, capability: Symbol, id: &str) -> Stage<'s> {
        let is_granted = |symbol| self.grants().any(|grants| grants.selected.contains(symbol));
        if self.snapshot.catalog.provider(capability, is_granted).is_none() {
            let reason = ["The agent does not hold the capability ", id, "."].concat();
            return Err(Answer::new(Code::CapabilityNotGranted, reason));
        }
        Ok(())
    }

    /// The delegation is good, and each link of it passes on both the tool and its capability.
    #[inline]
    pub fn is_delegated(&self, tool: &Tool) -> Stage<'s> {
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
        ("", id) | (id, "") => delegation::chain(snapshot, id, &agent.id, now),
        _ if named == bound => delegation::chain(snapshot, named, &agent.id, now),
        _ => Err("The session is bound to another delegation."),
    }
}
