//! Runs logged decisions against a candidate policy.
//!
//! What the log did not keep is unknown, so the engine gives the strictest answer that the call could get. The rules
//! are combined once more for the mildest. If the two agree, what is missing does not matter; if not, nobody can tell.

use foldhash::HashSet;

use super::{
    explain::stage_of,
    plan::candidate,
    report::{self, Difference, Outcome, Progress},
};
use crate::{
    control::{Caller, Control, bundle},
    engine::{
        Call, Snapshot,
        combine::{combine, ruling},
        evaluate::{Found, Unclear, step_into},
        facts::Facts,
        pipeline::{Memory, Pipeline},
        reasons::unrecorded,
    },
    log::logged::Logged,
    model::{
        Result,
        ids::Name,
        pb::{self, Code, Decision},
        resource::Kind,
        rule::Effect,
        scope::Scope,
        truth::Truth,
    },
};

/// Refusals that no bundle has a part in.
const BEYOND_POLICY: [Code; 5] =
    [Code::InvalidRequest, Code::IdentityInvalid, Code::SessionInvalid, Code::DelegationInvalid, Code::Unavailable];

pub fn replay(control: &Control, caller: &Caller, request: pb::ReplayRequest, progress: Progress<'_>) -> Result<()> {
    let base = control.read(caller, Scope::AuditRead)?;
    let apply = pb::ApplyRequest { bundle: request.bundle, prune: request.prune, ..Default::default() };
    let (_, outcome) = candidate(&base, caller, |transaction| bundle::apply(transaction, apply))?;
    let changed =
        outcome.changes.into_iter().filter(|change| change.kind == Kind::Limit).map(|change| change.key.into());
    let replay = Replay { changed_limits: changed.collect(), snapshot: outcome.snapshot };
    report::run(control, caller, request.query.unwrap_or_default(), progress, |logged| replay.difference(logged))
}

/// The logged decision before a person had a say.
pub fn by_rules(logged: &Logged<'_>) -> Decision {
    if logged.approval_id.is_empty() { logged.decision } else { Decision::RequireApproval }
}

/// A logged call, without a session or delegation that is gone or has changed; and which, if that could matter.
pub fn past_call<'a>(snapshot: &Snapshot, logged: &'a Logged<'_>) -> (Call<'a>, Option<&'static str>) {
    let (mut call, mut gone) = (logged.call(), None);
    if !call.session_id.is_empty() && snapshot.session(call.session_id).is_none_or(|it| it.version > logged.revision) {
        (call.session_id, gone) = ("", logged.session_grants.then_some("its session, which has ended or changed"));
    }
    let mut chain =
        std::iter::successors(Some(call.delegation_id), |id| Some(snapshot.delegation(id)?.parent_id.as_str()));
    if chain.any(|id| !id.is_empty() && snapshot.delegation(id).is_none_or(|it| it.version > logged.revision)) {
        (call.session_id, call.delegation_id, gone) = ("", "", Some("its delegation, which has ended or changed"));
    }
    (call, gone)
}

struct Replay {
    snapshot: Snapshot,
    changed_limits: HashSet<Name>,
}

/// The stage at which an answer is in doubt, what the log lacks, and the rule that needs it.
type Doubt = (Code, Name, Name);

impl Replay {
    fn difference(&self, logged: &Logged<'_>) -> Option<Difference> {
        if BEYOND_POLICY.contains(&logged.code) {
            return None;
        }
        let ((call, gone), mut doubts) = (past_call(&self.snapshot, logged), Vec::new());
        let pipeline =
            Pipeline { snapshot: &self.snapshot, call: &call, now: logged.time, state: Memory::Logged(logged.marks()) };
        let answer = pipeline.run(&mut |facts| self.doubts(facts, logged, &mut doubts)).answer;
        doubts.extend(gone.map(|what| (Code::CapabilityNotGranted, what.into(), "(authority)".into())));
        let from = by_rules(logged);
        // An unchanged limit would have refused again, unless an earlier stage now does.
        let to = if logged.code == Code::LimitExceeded { Decision::Block } else { answer.decision() };
        let is_certain = answer.code == Code::ToolNotAuthorized;
        let doubt = doubts.into_iter().filter(|(stage, ..)| !is_certain && stage_of(*stage) <= stage_of(answer.code));
        match doubt.min_by_key(|(stage, ..)| stage_of(*stage)) {
            Some((_, lacks, cause)) => Some(Difference { from, outcome: Outcome::CannotTell(lacks), cause }),
            None if from == to => None,
            None => {
                // A stricter answer is the new refusal's doing; a milder one, a new exception's or the old refusal's.
                let is_stricter = to == Decision::Block || from == Decision::Allow;
                let is_exception = answer.code == Code::Allowed && !answer.rule_id.is_empty();
                let (rule_id, code) = if is_stricter || is_exception {
                    (answer.rule_id, answer.code)
                } else {
                    (logged.rule_id, logged.code)
                };
                let cause = if rule_id.is_empty() { code.as_str_name() } else { rule_id };
                Some(Difference { from, outcome: Outcome::Becomes(to), cause: cause.into() })
            }
        }
    }

    fn doubts(&self, facts: &Facts<'_>, logged: &Logged<'_>, doubts: &mut Vec<Doubt>) {
        let constraints = facts.subject.chain.iter().find_map(|link| unrecorded(&link.delegation.constraints, facts));
        doubts.extend(
            constraints.map(|field| (Code::DelegationExceeded, field.to_string().into(), "(constraints)".into())),
        );

        let mut paths = facts.tool.destinations.iter().flat_map(|destinations| &destinations.arguments);
        let path = paths
            .find(|path| matches!(step_into(facts.arguments, &path.steps).0, Found::Unclear(Unclear::NotRecorded)));
        doubts.extend(
            path.map(|path| (Code::DestinationNotAllowed, format!("arguments{path}").into(), "(destinations)".into())),
        );

        let mut first_in_doubt = None;
        let mildest = combine(&self.snapshot.rules.candidates(facts), |filed| match filed.truth(facts) {
            Truth::Unknown => unrecorded(&filed.item.when, facts).map_or(Truth::Unknown, |field| {
                first_in_doubt.get_or_insert((field, &filed.item.rank.id));
                (filed.item.rank.effect == Effect::Allow).into()
            }),
            truth => truth,
        });
        let matters = first_in_doubt.filter(|_| mildest.effect() != ruling(&self.snapshot.rules, facts).effect());
        doubts.extend(matters.map(|(field, id)| (Code::PolicyBlocked, field.to_string().into(), id.clone())));

        if !self.changed_limits.is_empty() {
            let applying = self
                .snapshot
                .limits
                .candidates(facts)
                .into_iter()
                .flatten()
                .filter(|it| it.truth(facts) != Truth::False);
            let mut ids = applying
                .map(|it| it.item.id.as_str())
                .chain((logged.code == Code::LimitExceeded).then_some(logged.rule_id));
            doubts.extend(
                ids.find(|id| self.changed_limits.contains(*id))
                    .map(|id| (Code::LimitExceeded, "the limit's usage then".into(), id.into())),
            );
        }
    }
}
