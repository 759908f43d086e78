//! The pipeline, top to bottom. The first stage that refuses gives the code.

use super::verdict::{Answer, Trail, Verdict};
use crate::{
    engine::{
        Call, Json, Snapshot,
        document::Document,
        rules::{
            combine::{self, Ruling},
            facts::Facts,
        },
        state::{Effects, State, approvals, marks, usage},
        subject::{Stage, Subject, find_tool, identify},
    },
    engine::{
        registry::delegation::Delegation,
        rules::{evaluate::truth, reasons::why_unknown},
    },
    model::truth::Truth,
    model::{pb::Code, text::clip, time::Millis},
};

/// A gateway words its own refusals, and they are logged.
const MAX_REFUSAL_BYTES: usize = 1024;

/// Decides one call without state. One that meets a limit, an approval or a mark is not allowed: its trail says
/// `needs_state`, and [`decide_with`] has the answer.
pub fn decide<'s>(snapshot: &'s Snapshot, call: &Call<'_>, now: Millis) -> Verdict<'s> {
    Pipeline { snapshot, call, now, state: Memory::None }.run(&mut |_| {})
}

/// Decides one call, and makes the changes to `state` that go with the answer.
pub fn decide_with<'s>(snapshot: &'s Snapshot, call: &Call<'_>, now: Millis, state: &mut State) -> Verdict<'s> {
    let mut verdict = Pipeline { snapshot, call, now, state: Memory::State(state) }.run(&mut |_| {});
    verdict.trail.effects.take().into_iter().for_each(|effects| state.apply(*effects, now));
    verdict
}

/// One pass through the stages, which changes nothing.
#[derive(Clone, Copy)]
pub struct Pipeline<'s, 'a> {
    pub snapshot: &'s Snapshot,
    pub call: &'a Call<'a>,
    pub now: Millis,
    pub state: Memory<'a>,
}

/// What a pass knows of earlier calls.
#[derive(Clone, Copy)]
pub enum Memory<'a> {
    None,
    State(&'a State),
    /// A logged call is being run again, as far as the rules, with its marks if the log has them.
    Logged(Option<&'a [&'a str]>),
}

impl<'s> Pipeline<'s, '_> {
    /// `inspect` is shown the call's facts, if it gets as far as a tool.
    #[inline]
    pub fn run(self, inspect: &mut dyn FnMut(&Facts<'_>)) -> Verdict<'s> {
        let mut trail = Trail::default();
        let (Ok(answer) | Err(answer)) = self.who_and_what(&mut trail, inspect);
        Verdict { answer, trail }
    }

    #[inline]
    fn who_and_what(self, trail: &mut Trail<'s>, inspect: &mut dyn FnMut(&Facts<'_>)) -> Stage<'s, Answer<'s>> {
        let Self { snapshot, call, now, state } = self;

        // 1. The request is well formed and within limits.
        check_request(snapshot, call)?;
        let arguments = parse(snapshot, "arguments", call.arguments)?;
        let context = parse(snapshot, "context", call.context)?;

        // 2, 3. Identity and standing.
        let agent = identify(snapshot, call, now)?;
        trail.agent = Some(agent);
        let subject = Subject::in_good_standing(snapshot, agent, call, now)?;
        trail.delegation_id = subject.chain.first().map(|link| &*link.delegation.id);

        trail.session_grants = subject.session.is_some_and(|session| !session.grants.in_order.is_empty());

        // 4. The tool.
        let tool = match find_tool(snapshot, call.tool) {
            Ok(tool) => tool,
            Err(unknown) => {
                return subject.may_connect(call.tool).ok_or(unknown)?.map(|()| Answer::new(Code::Allowed, ""));
            }
        };
        trail.tool = Some(tool);
        trail.recorded = tool.record(arguments.root());

        trail.recorded_context = tool.record_context(context.root());

        let marks = if let Memory::State(state) = state { Some(marks::seen_by(&subject, state, now)) } else { None };
        trail.marks = marks.as_ref().map(|marks| marks.iter().copied().map(Into::into).collect());
        let mut facts = Facts::new(&subject, tool, arguments.root(), context.root(), now);
        facts.marks = if let Memory::Logged(marks) = state { marks } else { marks.as_deref() };
        let answer = self.permitted(&subject, &facts, trail);
        inspect(&facts);
        if facts.missed_marks.get() && matches!(state, Memory::None) {
            return needs_state(trail);
        }
        answer
    }

    #[inline]
    fn permitted(self, subject: &Subject<'s>, facts: &Facts<'_>, trail: &mut Trail<'s>) -> Stage<'s, Answer<'s>> {
        let (Self { snapshot, call, .. }, tool) = (self, facts.tool);

        // 5, 6. The tool's capability, and its authorization.
        subject.may_call(tool).map_err(|refusal| match refusal.code {
            Code::CapabilityNotGranted => combine::capability_rule(&snapshot.rules, facts)
                .map_or(refusal, |rule| Answer::by_rule(Code::CapabilityNotGranted, rule)),
            _ => refusal,
        })?;
        if !call.fingerprint.is_empty() && !tool.fingerprint.is_empty() && call.fingerprint != tool.fingerprint {
            return Err(Answer::new(
                Code::ToolNotAuthorized,
                "The tool's definition has changed since it was approved.",
            ));
        }

        // The tool's schema. Of a logged call, only a part of the arguments may be known.
        if let Some(schema) = tool.enforced_schema()
            && !facts.arguments.is_partial()
        {
            schema.check(facts.arguments).map_err(|reason| Answer::new(Code::ArgumentsInvalid, reason))?;
        }

        // 7. Delegation.
        subject.is_delegated(tool)?;
        subject.chain.iter().try_for_each(|link| check_constraints(link.delegation, facts))?;

        // 8. Destination.
        if let Some(destinations) = &tool.destinations {
            let checked = destinations.check(call.destination, facts.arguments);
            checked.map_err(|reason| Answer::new(Code::DestinationNotAllowed, reason))?;
        }

        // 9. Rules.
        let ruling = combine::ruling(&snapshot.rules, facts);
        if !snapshot.shadow_rules.is_empty() {
            trail.shadow = combine::shadow_results(facts, ruling.effect());
        }
        match ruling {
            Ruling::Block(..) => Err(ruling.answer(facts)),
            Ruling::Allow(_) if snapshot.limits.is_empty() && tool.marks.is_empty() => Ok(ruling.answer(facts)),
            _ if matches!(self.state, Memory::Logged(_)) => Ok(ruling.answer(facts)),
            _ => self.remembered(&ruling, facts, trail),
        }
    }

    fn remembered(self, ruling: &Ruling<'s>, facts: &Facts<'_>, trail: &mut Trail<'s>) -> Stage<'s, Answer<'s>> {
        let mut answer = ruling.answer(facts);
        let charges = usage::charges(&self.snapshot.limits, facts)?;
        let Memory::State(state) = self.state else {
            trail.needs_state = matches!(ruling, Ruling::Ask(_));
            return if charges.is_empty() && facts.tool.marks.is_empty() { Ok(answer) } else { needs_state(trail) };
        };

        // 10. Limits.
        charges.iter().try_for_each(|charge| charge.check(state, facts, &mut trail.retry_after))?;

        // 11. Approval.
        let mut effects = Effects::default();
        if let Ruling::Ask(rules) = ruling {
            let consulted = approvals::Held { call: self.call, facts, rules, asking: answer }.consult(state)?;
            (answer, trail.approval_id, effects.approval) = (consulted.answer, consulted.approval_id, consulted.step);
        }

        // Only a final ALLOW is charged, and leaves marks.
        if answer.code == Code::Allowed {
            effects.charges = charges.into_iter().map(usage::Charge::into_entry).collect();
            effects.marks = marks::left_by(facts, state);
        }
        trail.effects = Some(Box::new(effects));
        trail.relies_on_disk = answer.code == Code::Allowed
            && (trail.effects.iter().any(|it| !it.is_empty()) || !facts.tool.marks.is_empty());
        Ok(answer)
    }
}

fn needs_state<'s>(trail: &mut Trail<'s>) -> Stage<'s, Answer<'s>> {
    trail.needs_state = true;
    Err(Answer::new(Code::Unavailable, "This call meets a limit or a mark, and cannot be decided without state."))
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

#[inline]
fn check_constraints<'s>(delegation: &Delegation, facts: &Facts<'_>) -> Stage<'s> {
    let Delegation { id, constraints, .. } = delegation;
    let reason = match truth(constraints, facts) {
        Truth::True => return Ok(()),
        Truth::False => format!("The call is outside the constraints of delegation {id}."),
        Truth::Unknown => {
            format!("The constraints of delegation {id} cannot be decided: {}.", why_unknown(constraints, facts))
        }
    };
    Err(Answer::new(Code::DelegationExceeded, reason))
}
