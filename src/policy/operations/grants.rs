//! Giving an agent capabilities and tools, and taking them away.

use crate::{
    engine::{Call, Snapshot, authority::subject::Subject},
    model::{Error, ErrorKind, Result, pb, text::quoted, time::Millis},
    policy::{
        kinds::{Api, session},
        transaction::{Transaction, check_version},
    },
};

fn agent_to_change(transaction: &Transaction<'_>, agent: &str, if_version: Option<u64>) -> Result<pb::Agent> {
    let agent: pb::Agent = transaction.find("agent", agent)?;
    check_version("if_version", if_version, agent.version)?;
    Ok(agent)
}

pub(crate) fn grant(transaction: &mut Transaction<'_>, request: pb::GrantRequest) -> Result<pb::AgentReply> {
    let mut agent = agent_to_change(transaction, &request.agent, request.if_version)?;
    let grant = request.capability.filter(|grant| !grant.r#ref.is_empty());
    let grant = grant.ok_or_else(|| Error::invalid("capability.ref", "is required"))?;
    match agent.capabilities.iter_mut().find(|held| held.r#ref == transaction.draft.capability_id(&grant.r#ref)) {
        // A repeated grant keeps the config that bounds it. `{}` clears that.
        Some(_) if grant.config.is_none() && grant.config_json.is_empty() => {}
        Some(held) => *held = grant,
        None => agent.capabilities.push(grant),
    }
    Ok(transaction.save(agent).reply())
}

pub(crate) fn revoke(
    transaction: &mut Transaction<'_>,
    request: pb::RevokeCapabilityRequest,
) -> Result<pb::AgentReply> {
    let mut agent = agent_to_change(transaction, &request.agent, request.if_version)?;
    let id = transaction.find::<pb::Capability>("capability", &request.capability)?.id;
    let was_granted = agent.capabilities.iter().any(|grant| grant.r#ref == id);
    agent.capabilities.retain(|grant| grant.r#ref != id);
    let agent = transaction.save(agent);
    let draft = &transaction.draft;
    let needed_by = draft
        .symbols
        .find(&id)
        .zip(draft.agent(&agent.name))
        .and_then(|(symbol, compiled)| draft.catalog.provider(symbol, |it| compiled.grants.selected.contains(it)));
    if let Some(other) = needed_by {
        let message = format!("{} needs {}; revoke that first", quoted(draft.symbols.name(other)), quoted(&id));
        return Err(Error::new(ErrorKind::Precondition, "capability", message));
    }
    // Saving the agent has warned of what it lost, but a session may be the only holder.
    if !was_granted && let Some(symbol) = draft.symbols.find(&id) {
        session::warn_of_holders("capability", &agent.id, &[symbol], transaction);
    }
    Ok(agent.reply())
}

pub(crate) fn authorize_tool(
    transaction: &mut Transaction<'_>,
    request: pb::AuthorizationRequest,
) -> Result<pb::WriteReply> {
    edit_tools(transaction, &request, Vec::push)
}

pub(crate) fn revoke_tool(
    transaction: &mut Transaction<'_>,
    request: pb::AuthorizationRequest,
) -> Result<pb::WriteReply> {
    edit_tools(transaction, &request, |tools, key| tools.retain(|tool| *tool != key))
}

fn edit_tools(
    transaction: &mut Transaction<'_>,
    request: &pb::AuthorizationRequest,
    edit: impl FnOnce(&mut Vec<String>, String),
) -> Result<pb::WriteReply> {
    let agent = match (request.agent.as_str(), request.agent_id.as_str()) {
        (agent, "") | ("", agent) => agent,
        _ => return Err(Error::invalid("agent_id", "give agent or agent_id, not both")),
    };
    let mut agent = agent_to_change(transaction, agent, request.if_version)?;
    edit(&mut agent.tools, transaction.find::<pb::Tool>("tool", &request.tool)?.key);
    transaction.save(agent);
    Ok(pb::WriteReply::default())
}

/// Keeps the config of a grant that is there already.
pub(crate) fn add_if_missing(grants: &mut Vec<pb::Grant>, id: String) {
    if !grants.iter().any(|grant| grant.r#ref == id) {
        grants.push(pb::Grant { r#ref: id, ..Default::default() });
    }
}

/// Whether an agent gets as far as the rules with a tool, by itself or in one of its live sessions.
pub(crate) fn can_call(snapshot: &Snapshot, agent: &str, tool: &str, now: Millis) -> bool {
    let Some((agent, tool)) = snapshot.agent(agent).zip(snapshot.tool(tool)) else { return false };
    let can_in = |session_id: &str| {
        let call = Call { session_id, ..Call::default() };
        Subject::in_good_standing(snapshot, agent, &call, now).is_ok_and(|subject| subject.may_call(tool).is_ok())
    };
    agent.tools.contains(tool.symbol)
        && (can_in("") || session::live(snapshot, &agent.id, now).iter().any(|session| can_in(&session.id)))
}
