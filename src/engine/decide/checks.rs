//! The stages of the pipeline that can only refuse.

use crate::{
    engine::{
        Call, Json, Snapshot,
        answer::{Answer, Checked},
        authority::subject::Subject,
        document::Document,
        registry::compiled::delegation::Delegation,
        rules::{combine, evaluate::truth, facts::Facts, reasons::why_unknown},
    },
    model::{
        names::mcp::{self, Facility, Member},
        pb::Code,
        text::clip,
        truth::Truth,
    },
};

/// A gateway words its own refusals, and they are logged.
const MAX_REFUSAL_BYTES: usize = 1024;

/// The request could be read, names an agent and a tool, and asks for no later revision than this.
#[inline]
pub(crate) fn request<'s>(snapshot: &Snapshot, call: &Call<'_>) -> Checked<'s> {
    let invalid = |reason: &str| Err(Answer::new(Code::InvalidRequest, clip(reason, MAX_REFUSAL_BYTES).to_owned()));
    if let Some(reason) = call.malformed {
        return invalid(reason);
    }
    if call.agent.is_empty() && call.passport.is_empty() && call.principal.is_none() {
        return invalid("agent is required.");
    }
    if call.tool.is_empty() {
        return invalid("tool is required.");
    }
    if call.min_revision > snapshot.revision {
        let reason = format!("This server is at revision {}, before min_revision.", snapshot.revision);
        return Err(Answer::new(Code::Unavailable, reason));
    }
    Ok(())
}

/// The arguments, or the context, are one JSON object within the limits.
#[inline]
pub(crate) fn parse<'s, 'a>(snapshot: &Snapshot, name: &str, json: Json<'a>) -> Checked<'s, Document<'a>> {
    let limits = &snapshot.settings;
    let parsed = match json.size() {
        size if size > limits.max_argument_bytes => {
            Err(format!("a size of {size} bytes is over the limit of {}", limits.max_argument_bytes))
        }
        _ => Document::parse(json, limits.max_argument_depth),
    };
    parsed.map_err(|fault| Answer::new(Code::InvalidRequest, format!("{name}: {fault}.")))
}

/// The server's name, if `key` stands for connecting to an MCP server. No tool is ever stored under such a key.
pub(crate) fn server_to_connect_to(key: &str) -> Option<&str> {
    let (server, member) = mcp::split_key(key)?;
    (member == Member::Facility(Facility::Connect.name())).then_some(server)
}

/// The agent may call the tool, and the tool is the one that was approved.
#[inline]
pub(crate) fn authorization<'s>(subject: &Subject<'s>, call: &Call<'_>, facts: &Facts<'_>) -> Checked<'s> {
    if let Err(refusal) = subject.may_call(facts.tool) {
        // A rule may word the refusal for a missing capability. It cannot change it.
        let is_missing = refusal.code == Code::CapabilityNotGranted;
        let wording = is_missing.then(|| combine::capability_rule(&subject.snapshot.rules, facts)).flatten();
        return Err(wording.map_or(refusal, |rule| Answer::by_rule(Code::CapabilityNotGranted, rule)));
    }
    let approved = &facts.tool.fingerprint;
    if !call.fingerprint.is_empty() && !approved.is_empty() && call.fingerprint != approved {
        return Err(Answer::new(Code::ToolNotAuthorized, "The tool's definition has changed since it was approved."));
    }
    Ok(())
}

/// The arguments fit the tool's schema.
#[inline]
pub(crate) fn arguments<'s>(facts: &Facts<'_>) -> Checked<'s> {
    match facts.tool.enforced_schema() {
        // Only a logged call is ever partial, and a replay says that it cannot tell.
        Some(schema) if !facts.arguments.is_partial() => {
            schema.check(facts.arguments).map_err(|reason| Answer::new(Code::ArgumentsInvalid, reason))
        }
        Some(_) | None => Ok(()),
    }
}

/// Every delegation in the chain passes the tool on, and its constraints are true.
#[inline]
pub(crate) fn delegation<'s>(subject: &Subject<'s>, facts: &Facts<'_>) -> Checked<'s> {
    subject.is_delegated(facts.tool)?;
    for link in &subject.chain {
        let Delegation { id, constraints, .. } = link.delegation;
        let reason = match truth(constraints, facts) {
            Truth::True => continue,
            Truth::False => format!("The call is outside the constraints of delegation {id}."),
            Truth::Unknown => {
                format!("The constraints of delegation {id} cannot be decided: {}.", why_unknown(constraints, facts))
            }
        };
        return Err(Answer::new(Code::DelegationExceeded, reason));
    }
    Ok(())
}

/// The call leads only to hosts that the tool may reach.
#[inline]
pub(crate) fn destination<'s>(call: &Call<'_>, facts: &Facts<'_>) -> Checked<'s> {
    let Some(destinations) = &facts.tool.destinations else { return Ok(()) };
    let checked = destinations.check(call.destination, facts.arguments);
    checked.map_err(|reason| Answer::new(Code::DestinationNotAllowed, reason))
}
