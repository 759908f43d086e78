//! The pipeline, top to bottom. The first stage that refuses gives the code.
//!
//! Each way to an ALLOW has a comment that starts with `ALLOW:`. There are three here: connecting to an MCP server,
//! passing every stage with no need of state, and passing them with state, which includes a person's approval.

use super::{
    checks,
    verdict::{Trail, Verdict},
};
use crate::{
    engine::{
        Call, Snapshot,
        answer::Answer,
        authority::{
            identity::identify,
            subject::{Subject, find_tool},
        },
        rules::{
            combine::{self, Ruling},
            facts::{Facts, MarksWanted},
        },
        state::{Effects, State, approvals, marks, usage},
    },
    model::{pb::Code, time::Millis},
};

/// Decides one call without state. A call that meets a limit or a mark is `UNAVAILABLE`, and one that needs a person
/// opens no approval: [`decide_with`] has their answers.
pub fn decide<'s>(snapshot: &'s Snapshot, call: &Call<'_>, now: Millis) -> Verdict<'s> {
    attempt(snapshot, call, now).without_state()
}

/// Decides one call, and makes the changes to `state` that go with the answer: it is charged to its limits, leaves its
/// marks, and opens or spends its approval.
pub fn decide_with<'s>(snapshot: &'s Snapshot, call: &Call<'_>, now: Millis, state: &mut State) -> Verdict<'s> {
    let mut verdict = Pipeline { snapshot, call, now, state: Memory::State(state) }.run(&mut |_| {});
    if let Some(effects) = verdict.trail.effects.take() {
        state.apply(*effects, now);
    }
    verdict
}

/// Decides one call if that takes no state, and otherwise says so.
#[inline]
pub(crate) fn attempt<'s>(snapshot: &'s Snapshot, call: &Call<'_>, now: Millis) -> Attempt<'s> {
    Pipeline { snapshot, call, now, state: Memory::None }.attempt(&mut |_| {})
}

/// How far a pass came. Only a pass without state can end in the last two ways.
pub(crate) enum Attempt<'s> {
    Decided(Verdict<'s>),
    /// The answer stands, but a shadow rule or an explanation reads marks.
    ReportNeedsState(Verdict<'s>),
    /// There is no answer yet. If all that is missing is an approval, this has the answer of the rules that ask for one.
    NeedsState(Option<Answer<'s>>),
}

impl<'s> Attempt<'s> {
    /// The verdict for when there is no state to be had.
    #[inline(always)]
    pub(crate) fn without_state(self) -> Verdict<'s> {
        match self {
            Self::Decided(verdict) | Self::ReportNeedsState(verdict) => verdict,
            Self::NeedsState(Some(asking)) => asking.into(),
            Self::NeedsState(None) => {
                let reason = "This call meets a limit or a mark, and cannot be decided without state.";
                Answer::new(Code::Unavailable, reason).into()
            }
        }
    }
}

/// One pass through the stages, which changes nothing.
#[derive(Clone, Copy)]
pub(crate) struct Pipeline<'s, 'a> {
    pub snapshot: &'s Snapshot,
    pub call: &'a Call<'a>,
    pub now: Millis,
    pub state: Memory<'a>,
}

/// What a pass knows of earlier calls.
#[derive(Clone, Copy)]
pub(crate) enum Memory<'a> {
    None,
    State(&'a State),
    /// A logged call is being run again, as far as the rules, with its marks if the log has them.
    Logged(Option<&'a [&'a str]>),
}

/// Why a pass ended with no ALLOW.
enum Stop<'s> {
    /// A BLOCK, or a REQUIRE_APPROVAL.
    Refused(Answer<'s>),
    NeedsState(Option<Answer<'s>>),
}

impl<'s> From<Answer<'s>> for Stop<'s> {
    #[inline]
    fn from(refusal: Answer<'s>) -> Self {
        Self::Refused(refusal)
    }
}

/// An ALLOW, or why there is none.
type Passage<'s> = Result<Answer<'s>, Stop<'s>>;

/// Is shown the call's facts, if it gets as far as a tool.
type Inspect<'i> = &'i mut dyn FnMut(&Facts<'_>);

impl<'s> Pipeline<'s, '_> {
    pub(crate) fn run(self, inspect: Inspect<'_>) -> Verdict<'s> {
        self.attempt(inspect).without_state()
    }

    #[inline]
    pub(crate) fn attempt(self, inspect: Inspect<'_>) -> Attempt<'s> {
        let (mut trail, mut marks_wanted) = (Trail::default(), MarksWanted::No);
        let answer = match self.pass(&mut trail, &mut marks_wanted, inspect) {
            Ok(allowed) => allowed,
            Err(Stop::Refused(refusal)) => refusal,
            Err(Stop::NeedsState(asking)) if marks_wanted != MarksWanted::ByTheAnswer => {
                return Attempt::NeedsState(asking);
            }
            Err(Stop::NeedsState(_)) => return Attempt::NeedsState(None),
        };
        match (marks_wanted, self.state) {
            (MarksWanted::No, _) | (_, Memory::State(_) | Memory::Logged(_)) => {
                Attempt::Decided(Verdict { answer, trail })
            }
            (MarksWanted::ByAReport, Memory::None) => {
                Attempt::ReportNeedsState(Verdict { answer, trail: Trail { shadow: Vec::new(), ..trail } })
            }
            (MarksWanted::ByTheAnswer, Memory::None) => Attempt::NeedsState(None),
        }
    }

    /// Reads the request, and finds who is calling what.
    #[inline(always)]
    fn pass(self, trail: &mut Trail<'s>, marks_wanted: &mut MarksWanted, inspect: Inspect<'_>) -> Passage<'s> {
        let Self { snapshot, call, now, state } = self;
        checks::request(snapshot, call)?;
        let arguments = checks::parse(snapshot, "arguments", call.arguments)?;
        let context = checks::parse(snapshot, "context", call.context)?;

        let agent = identify(snapshot, call, now)?;
        trail.agent = Some(agent);
        let subject = Subject::in_good_standing(snapshot, agent, call, now)?;
        trail.delegation_id = subject.chain.first().map(|link| &*link.delegation.id);
        trail.session_grants = subject.session.is_some_and(|session| !session.grants.in_order.is_empty());

        let tool = match find_tool(snapshot, call.tool) {
            Ok(tool) => tool,
            Err(unknown) => {
                let Some(server) = checks::server_to_connect_to(call.tool) else { return Err(unknown.into()) };
                subject.may_connect(server)?;
                // ALLOW: connecting to an MCP server and listing its tools, which calls none of them.
                return Ok(Answer::new(Code::Allowed, ""));
            }
        };
        trail.tool = Some(tool);
        trail.recorded = tool.record(arguments.root());
        trail.recorded_context = tool.record_context(context.root(), !call.http_request.is_empty());

        let seen;
        let mut own_marks = None;
        let mut facts = Facts::new(&subject, tool, arguments.root(), context.root(), now);
        match state {
            Memory::None => {}
            Memory::Logged(marks) => facts.marks = marks,
            Memory::State(state) => {
                seen = marks::Seen::by(&subject, state, now);
                trail.marks = Some(seen.all.iter().copied().map(Into::into).collect());
                facts.marks = Some(&seen.all);
                own_marks = seen.without_delegators();
            }
        }
        let passage = self.judge(&subject, &facts, own_marks, trail);
        facts.for_a_report(|| inspect(&facts));
        *marks_wanted = facts.marks_wanted();
        passage
    }

    /// Checks the agent's authority, and then the rules. `own_marks` is given when `facts` has a delegator's marks too.
    /// Those may restrict a call and never free it, so it must then pass both with them and without.
    #[inline(always)]
    fn judge<'f>(
        self,
        subject: &Subject<'s>,
        facts: &Facts<'f>,
        own_marks: Option<&'f [&'f str]>,
        trail: &mut Trail<'s>,
    ) -> Passage<'s> {
        let (snapshot, tool) = (self.snapshot, facts.tool);
        checks::authorization(subject, self.call, facts)?;
        checks::arguments(facts)?;
        checks::delegation(subject, facts)?;
        checks::destination(self.call, facts)?;

        let mut ruling = combine::ruling(&snapshot.rules, facts);
        if let Some(own_marks) = own_marks {
            let alone = facts.with_marks(own_marks);
            checks::delegation(subject, &alone)?;
            ruling = ruling.and(combine::ruling(&snapshot.rules, &alone));
        }
        if !snapshot.shadow_rules.is_empty() {
            trail.shadow = facts.for_a_report(|| combine::shadow_results(facts, ruling.effect()));
        }
        let answer = ruling.answer(facts);
        let asking_rules = match &ruling {
            Ruling::Block(..) => return Err(Stop::Refused(answer)),
            Ruling::Ask(rules) => Some(rules.as_slice()),
            Ruling::Allow(_) => None,
        };

        // A logged call goes no further than the rules, since the log does not have the state that it met.
        let has_limits = !snapshot.limits.is_empty() && !matches!(self.state, Memory::Logged(_));
        let mut charges = if has_limits { usage::charges(&snapshot.limits, facts)? } else { Vec::new() };
        if let Some(own_marks) = own_marks {
            usage::add_missing(&mut charges, usage::charges(&snapshot.limits, &facts.with_marks(own_marks))?);
        }
        let changes_state = !charges.is_empty() || !tool.marks.is_empty();
        match (self.state, asking_rules) {
            (Memory::State(state), _) => self.settle(state, facts, answer, asking_rules, charges, trail),
            (Memory::None, _) if changes_state => Err(Stop::NeedsState(None)),
            (Memory::None, Some(_)) => Err(Stop::NeedsState(Some(answer))),
            (Memory::Logged(_), Some(_)) => Err(Stop::Refused(answer)),
            // ALLOW: no rule restricts the call, and there is nothing to charge or to remember.
            (Memory::None | Memory::Logged(_), None) => Ok(answer),
        }
    }

    /// The stages that need state: limits, and then the approval. `answer` is that of the rules.
    fn settle(
        self,
        state: &State,
        facts: &Facts<'_>,
        mut answer: Answer<'s>,
        asking_rules: Option<&[combine::Applying<'s>]>,
        charges: Vec<usage::Charge<'s>>,
        trail: &mut Trail<'s>,
    ) -> Passage<'s> {
        for charge in &charges {
            charge.check(state, facts, &mut trail.retry_after)?;
        }

        let mut effects = Box::<Effects>::default();
        if let Some(rules) = asking_rules {
            let consulted = approvals::Held { call: self.call, facts, rules, asking: answer }.consult(state)?;
            (answer, trail.approval_id, effects.approval) = (consulted.answer, consulted.approval_id, consulted.step);
        }
        if answer.code != Code::Allowed {
            trail.effects = Some(effects);
            return Err(Stop::Refused(answer));
        }

        // ALLOW: the call fits its limits, and either no rule asked for a person or one has approved.
        // Only now is it charged, and leaves its marks.
        effects.charges = charges.into_iter().map(usage::Charge::into_entry).collect();
        effects.marks = marks::left_by(facts, state);
        // A mark that an earlier call left may not be on disk yet either.
        trail.relies_on_disk = !effects.is_empty() || !facts.tool.marks.is_empty();
        trail.effects = Some(effects);
        Ok(answer)
    }
}
