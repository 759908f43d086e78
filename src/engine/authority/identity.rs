//! Which agent is calling.

use std::sync::Arc;

use crate::{
    engine::{
        Call, Snapshot,
        answer::{Answer, Checked},
        registry::compiled::{agent::Agent, api_key, passport::Verified},
    },
    model::{pb::Code, text::quoted, time::Millis},
};

/// The agent that the call is for, once whatever must prove that has done so.
#[inline(always)]
pub(crate) fn identify<'s>(snapshot: &'s Snapshot, call: &Call<'_>, now: Millis) -> Checked<'s, &'s Agent> {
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
) -> Checked<'s, &'a str> {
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
fn check_passport<'s>(agent: &Agent, passport: &Verified) -> Checked<'s> {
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
