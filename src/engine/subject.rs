//! Who is calling, and what they hold. Decisions and handshakes share these stages.

use super::{
    Call, Snapshot,
    decide::verdict::Answer,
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
    names::mcp::{self, Facility, Member},
    pb::{Code, tool::Status},
    text::quoted,
    time::Millis,
};

const SERVER_DISABLED: &str = "The MCP server is disabled.";

pub type Stage<'s, T = ()> = Result<T, Answer<'s>>;

/// Stage 2.
#[inline]
pub fn identify<'s>(snapshot: &'s Snapshot, call: &Call<'_>, now: Millis) -> Stage<'s, &'s Agent> {
    let invalid = |reason: &'static str| Answer::new(Code::IdentityInvalid, reason);
    let passport = (!call.passport.is_empty()).then(|| snapshot.signers.verify(call.passport, now));
    let claimed = call.principal.map_or(call.agent, |principal| snapshot.identities.on(principal).next().unwrap_or(""));
    let name = match (claimed, &passport, call.principal) {
        ("", Some(passport), _) => passport.as_ref().map_err(|reason| invalid(reason))?.agent_id.as_str(),
        ("", None, Some("")) => return Err(invalid("The request has neither a client certificate nor a passport.")),
        ("", None, Some(principal)) => {
            return Err(Answer::new(Code::AgentUnknown, format!("No agent has the identity {}.", quoted(principal))));
        }
        _ => claimed,
    };
    let agent = snapshot.agent(name);
    // Checked first, so that a limited key cannot learn which other agents exist.
    if !call.only_agents.is_empty() && !agent.is_some_and(|agent| api_key::covers(call.only_agents, &agent.id)) {
        return Err(invalid("This API key may not ask about this agent."));
    }
    let agent =
        agent.ok_or_else(|| Answer::new(Code::AgentUnknown, format!("No agent is called {}.", quoted(name))))?;
    match passport.transpose().map_err(invalid)? {
        None if agent.require_passport && !call.proven => Err(invalid("This agent must send a passport.")),
        Some(passport) if passport.agent_id != *agent.id => Err(invalid("The passport is another agent's.")),
        // While it is suspended, stage 3 has the more useful answer.
        Some(passport) if passport.epoch != agent.passport_epoch && !agent.suspended => {
            Err(invalid("The passport ended when the agent was suspended or its key replaced; handshake again."))
        }
        _ => Ok(agent),
    }
}

/// Stage 4, first half.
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
    /// Why the delegation is no good. Stage 7 reports it, unless an earlier stage refuses first.
    delegation_fault: Option<&'static str>,
}

impl<'s> Subject<'s> {
    /// Stage 3.
    #[inline]
    pub fn in_good_standing(snapshot: &'s Snapshot, agent: &'s Agent, call: &Call<'_>, now: Millis) -> Stage<'s, Self> {
        if agent.suspended {
            return Err(Answer::new(Code::AgentSuspended, "The agent is suspended."));
        }
        let session = (!call.session_id.is_empty()).then(|| {
            let live = snapshot.session(call.session_id).filter(|it| it.agent_id == *agent.id && it.expires > now);
            live.ok_or(Answer::new(Code::SessionInvalid, "The session is unknown, expired, closed or another agent's."))
        });
        let session = session.transpose()?;
        let chain = match (call.delegation_id, session.map_or("", |session| &session.delegation_id)) {
            ("", "") if agent.require_delegation => Err("This agent must act under a delegation."),
            ("", "") => Ok(Chain::new()),
            (named, bound) if named != bound && !named.is_empty() && !bound.is_empty() => {
                Err("The session is bound to another delegation.")
            }
            ("", id) | (id, _) => delegation::chain(snapshot, id, &agent.id, now),
        };
        let delegation_fault = chain.as_ref().err().copied();
        Ok(Self { snapshot, agent, session, chain: chain.unwrap_or_default(), delegation_fault })
    }

    /// Empty outside a session.
    pub fn session_id(&self) -> &'s str {
        self.session.map_or("", |session| &session.id)
    }

    /// The delegation in force, which may be the session's. Empty under none.
    pub fn delegation_id(&self) -> &'s str {
        self.chain.first().map_or("", |link| &link.delegation.id)
    }

    /// Stages 4 to 6.
    #[inline]
    pub fn may_call(&self, tool: &Tool) -> Stage<'s> {
        if !matches!(tool.status, Status::Enabled | Status::Pending) {
            return Err(Answer::new(Code::ToolDisabled, "The tool is disabled."));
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

    /// The whole decision about [`Facility::Connect`], or `None` if `key` is not that.
    pub fn may_connect(&self, key: &str) -> Option<Stage<'s>> {
        let (name, _) =
            mcp::split_key(key).filter(|(_, member)| *member == Member::Facility(Facility::Connect.name()))?;
        Some(match self.snapshot.mcp_server(name) {
            None => Err(Answer::new(Code::ToolUnknown, format!("No MCP server is called {}.", quoted(name)))),
            Some(server) if !server.enabled => Err(Answer::new(Code::ToolDisabled, SERVER_DISABLED)),
            Some(server) => self.must_hold(server.capability, &[mcp::CAPABILITY_PREFIX, name].concat()),
        })
    }

    /// Stage 5.
    #[inline]
    fn must_hold(&self, capability: Symbol, id: &str) -> Stage<'s> {
        match self.snapshot.catalog.provider(capability, |it| self.grants().any(|grants| grants.selected.contains(it)))
        {
            Some(_) => Ok(()),
            None => Err(Answer::new(
                Code::CapabilityNotGranted,
                ["The agent does not hold the capability ", id, "."].concat(),
            )),
        }
    }

    /// Stage 7, but for the constraints, which need the call's arguments.
    #[inline]
    pub fn is_delegated(&self, tool: &Tool) -> Stage<'s> {
        if let Some(fault) = self.delegation_fault {
            return Err(Answer::new(Code::DelegationInvalid, fault));
        }
        match self
            .chain
            .iter()
            .find(|link| !(link.passes_on_tool(tool) && link.passes_on(self.snapshot, tool.capability)))
        {
            Some(link) => {
                let reason = format!("Delegation {} does not pass on this tool or its capability.", link.delegation.id);
                Err(Answer::new(Code::DelegationExceeded, reason))
            }
            None => Ok(()),
        }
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
