//! The pipeline, top to bottom. The first stage that refuses gives the code.

use super::{
    Call, Json, Snapshot, combine,
    document::Document,
    facts::Facts,
    subject::{Stage, Subject, find_tool, identify},
    verdict::{Answer, Trail, Verdict},
};
use crate::model::{pb::Code, text::clip, time::Millis};

/// A gateway words its own refusals, and they are logged.
const MAX_REFUSAL_BYTES: usize = 1024;

/// Decides one call.
pub fn decide<'s>(snapshot: &'s Snapshot, call: &Call<'_>, now: Millis) -> Verdict<'s> {
    let mut trail = Trail::default();
    let (Ok(answer) | Err(answer)) = stages(snapshot, call, now, &mut trail);
    Verdict { answer, trail }
}

#[inline]
fn stages<'s>(snapshot: &'s Snapshot, call: &Call<'_>, now: Millis, trail: &mut Trail<'s>) -> Stage<'s, Answer<'s>> {
    // 1. The request is well formed and within limits.
    check_request(snapshot, call)?;
    let arguments = parse(snapshot, "arguments", call.arguments)?;
    let context = parse(snapshot, "context", call.context)?;

    // 2, 3. Identity and standing.
    let agent = identify(snapshot, call, now)?;
    trail.agent = Some(agent);
    let subject = Subject::in_good_standing(snapshot, agent, call, now)?;
    trail.delegation_id = subject.chain.first().map(|link| &*link.delegation.id);

    // 4, 5, 6. The tool, its capability and its authorization.
    let tool = match find_tool(snapshot, call.tool) {
        Ok(tool) => tool,
        Err(unknown) => return subject.may_connect(call.tool).ok_or(unknown)?.map(|()| Answer::new(Code::Allowed, "")),
    };
    trail.tool = Some(tool);
    trail.recorded = tool.record(arguments.root());
    let facts = Facts::new(&subject, tool, arguments.root(), context.root(), now);
    subject.may_call(tool).map_err(|refusal| match refusal.code {
        Code::CapabilityNotGranted => combine::capability_rule(&snapshot.rules, &facts)
            .map_or(refusal, |rule| Answer::by_rule(Code::CapabilityNotGranted, rule)),
        _ => refusal,
    })?;
    if !call.fingerprint.is_empty() && !tool.fingerprint.is_empty() && call.fingerprint != tool.fingerprint {
        return Err(Answer::new(Code::ToolNotAuthorized, "The tool's definition has changed since it was approved."));
    }

    // 7. Delegation.
    subject.is_delegated(tool)?;
    subject.chain.iter().try_for_each(|link| link.delegation.check_constraints(&facts))?;

    // 8. Destination.
    if let Some(destinations) = &tool.destinations {
        destinations.check(call.destination, facts.arguments).map_err(|what| {
            Answer::new(Code::DestinationNotAllowed, format!("{what} is not among the hosts that this tool may reach."))
        })?;
    }

    // 9. Rules.
    let ruling = combine::ruling(&snapshot.rules, &facts);
    if !snapshot.shadow_rules.is_empty() {
        trail.shadow = combine::shadow_results(&facts, ruling.effect());
    }
    Ok(ruling.answer(&facts))
}

#[inline]
fn check_request<'s>(snapshot: &Snapshot, call: &Call<'_>) -> Stage<'s> {
    let invalid = |reason: &str| Err(Answer::new(Code::InvalidRequest, clip(reason, MAX_REFUSAL_BYTES).to_owned()));
    match call {
        Call { malformed: Some(reason), .. } => invalid(reason),
        Call { agent: "", passport: "", principal: None, .. } => invalid("agent is required."),
        Call { tool: "", .. } => invalid("tool is required."),
        _ if call.min_revision > snapshot.revision => {
            let reason = format!("This server is at revision {}, before min_revision.", snapshot.revision);
            Err(Answer::new(Code::Unavailable, reason))
        }
        _ => Ok(()),
    }
}

#[inline]
fn parse<'s, 'a>(snapshot: &Snapshot, name: &str, json: Json<'a>) -> Stage<'s, Document<'a>> {
    let limits = &snapshot.settings;
    let parsed = match json.size() {
        size if size > limits.max_argument_bytes => {
            Err(format!("a size of {size} bytes is over the limit of {}", limits.max_argument_bytes))
        }
        _ => Document::parse(json, limits.max_argument_depth),
    };
    parsed.map_err(|fault| Answer::new(Code::InvalidRequest, format!("{name}: {fault}.")))
}
