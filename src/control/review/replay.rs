//! Runs logged decisions against a candidate policy.
//!
//! What the log did not keep is unknown, so the engine gives the strictest answer that the call could get. The rules
//! are combined once more for the mildest. If the two agree, what is missing does not matter; if not, nobody can tell.

use foldhash::{HashMap, HashSet};

use super::{
    plan::candidate_bundle,
    report::{self, Difference, Outcome, Progress},
};
use crate::{
    control::{Caller, Control},
    engine::{
        Call, Snapshot,
        decide::pipeline::{Memory, Pipeline},
        document::lookup::{Found, Unclear, step_into},
        rules::{
            combine::{combine, ruling},
            facts::Facts,
            reasons::unrecorded,
        },
    },
    model::{
        Result,
        matching::route::WORKLOAD_PREFIX,
        names::{ids::Name, scope::Scope},
        pb::{self, Code, Decision},
        rule::Effect,
        schema::resource::Item,
        truth::Truth,
    },
    policy::{explain::stage_of, transaction},
    storage::log::logged::Logged,
};

/// Refusals that no bundle has a part in.
const BEYOND_POLICY: [Code; 3] = [Code::InvalidRequest, Code::SessionInvalid, Code::Unavailable];
/// The version of what the candidate changes: later than any logged decision.
const CANDIDATE: u64 = u64::MAX;

pub(crate) fn replay(
    control: &Control,
    caller: &Caller,
    request: pb::ReplayRequest,
    progress: Progress<'_>,
) -> Result<()> {
    let base = control.read(caller, Scope::AuditRead)?;
    let pb::ReplayRequest { bundle, prune, prune_all, keep, force, query } = request;
    let apply = pb::ApplyRequest { bundle, prune, prune_all, keep, force, ..Default::default() };
    let (_, outcome) = candidate_bundle(&base, caller, apply)?;
    let replay = Replay::new(outcome);
    report::run(control, caller, query.unwrap_or_default(), progress, |logged| replay.difference(logged))
}

/// The logged decision before a person had a say.
pub(crate) fn by_rules(logged: &Logged<'_>) -> Decision {
    if logged.approval_id.is_empty() { logged.decision } else { Decision::RequireApproval }
}

/// A logged call, without a session or delegation that is gone or has changed; and which, if that could matter.
pub(crate) fn past_call<'a>(snapshot: &Snapshot, logged: &'a Logged<'_>) -> (Call<'a>, Option<&'static str>) {
    let (mut call, mut gone) = (logged.call(), None);
    if !call.session_id.is_empty() && snapshot.session(call.session_id).is_none_or(|it| it.version > logged.revision) {
        // It may have been bound to the delegation that was refused.
        let matters = logged.session_grants || logged.code == Code::DelegationInvalid;
        (call.session_id, gone) = ("", matters.then_some("its session, which has ended or changed"));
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
    limit_versions: HashMap<Name, u64>,
    /// The marks logged before this revision may not be those that today's tools would have left.
    marks_version: u64,
    /// The agents that the candidate makes prove themselves differently.
    new_proof: HashSet<Name>,
    /// Whether the candidate changes which agent or tool a request at the mesh listener stands for.
    new_identities: bool,
    new_routes: bool,
}

/// The stage at which an answer is in doubt, what the log lacks, and the rule that needs it.
type Doubt = (Code, Name, Name);

impl Replay {
    fn new(transaction::Outcome { snapshot, changes, .. }: transaction::Outcome) -> Self {
        let marking = snapshot.tools().filter(|tool| !tool.marks.is_empty());
        let mut replay = Self {
            limit_versions: snapshot.records.all::<pb::Limit>().map(|it| (it.id.into(), it.version)).collect(),
            marks_version: marking
                .filter_map(|it| snapshot.get::<pb::Tool>(&it.key))
                .map(|it| it.version)
                .max()
                .unwrap_or(0),
            new_proof: HashSet::default(),
            new_identities: false,
            new_routes: false,
            snapshot,
        };
        for change in changes {
            match (change.before, change.after) {
                (Some(Item::Tool(before)), Some(Item::Tool(after))) => {
                    replay.new_routes |= before.route != after.route;
                    if before.marks != after.marks {
                        replay.marks_version = CANDIDATE;
                    }
                }
                (Some(Item::Tool(tool)), None) if !tool.marks.is_empty() => replay.marks_version = CANDIDATE,
                (None, Some(Item::Tool(tool))) => replay.new_routes |= tool.route.is_some(),
                (Some(Item::Agent(before)), Some(Item::Agent(after))) => {
                    replay.new_identities |= before.identities != after.identities;
                    if before.require_passport() != after.require_passport() || before.identities != after.identities {
                        replay.new_proof.insert(after.name.into());
                    }
                }
                (None, Some(Item::Agent(agent))) => replay.new_identities |= !agent.identities.is_empty(),
                _ => {}
            }
        }
        replay
    }

    /// The log has whom and what a request stood for, and not how that was worked out.
    fn doubt_of_origin(&self, logged: &Logged<'_>) -> Option<Doubt> {
        let call = logged.call();
        let is_stranger = logged.code == Code::AgentUnknown && call.agent.starts_with(WORKLOAD_PREFIX);
        if self.new_proof.contains(call.agent) || (self.new_identities && is_stranger) {
            return Some((Code::IdentityInvalid, "how the caller proved who it is".into(), "(identity)".into()));
        }
        (self.new_routes && logged.matched_no_route())
            .then(|| (Code::ToolUnknown, "the HTTP request".into(), "(routes)".into()))
    }

    fn difference(&self, logged: &Logged<'_>) -> Option<Difference> {
        let origin = self.doubt_of_origin(logged);
        let is_beyond_policy = match logged.code {
            Code::IdentityInvalid => origin.is_none(),
            // With no delegation named, it was `require_delegation` that refused.
            Code::DelegationInvalid => !logged.call().delegation_id.is_empty(),
            code => BEYOND_POLICY.contains(&code),
        };
        // The same schema would refuse the same arguments, whether or not the log kept them.
        let is_same_tool = self.snapshot.tool(logged.call().tool).is_some_and(|tool| tool.version <= logged.revision);
        if is_beyond_policy || (logged.code == Code::ArgumentsInvalid && is_same_tool) {
            return None;
        }
        let ((call, gone), mut doubts) = (past_call(&self.snapshot, logged), Vec::from_iter(origin));
        let marks = logged.marks().filter(|_| self.marks_version <= logged.revision);
        let pipeline =
            Pipeline { snapshot: &self.snapshot, call: &call, now: logged.time, state: Memory::Logged(marks) };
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
        let may_have_new_schema = facts.tool.checks_arguments() && facts.tool.version > logged.revision;
        if may_have_new_schema && facts.arguments.is_partial() {
            doubts.push((Code::ArgumentsInvalid, "the whole of the arguments".into(), "(input_schema)".into()));
        }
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

        // A limit gives the same answer again only if this call met it then, and it is as it was.
        let met_limits = stage_of(logged.code) >= stage_of(Code::LimitExceeded);
        let is_settled = |id: &str| met_limits && self.limit_versions.get(id).is_some_and(|it| *it <= logged.revision);
        let unsettled = if logged.code == Code::LimitExceeded {
            Some(logged.rule_id).filter(|id| !is_settled(id))
        } else {
            let candidates = self.snapshot.limits.candidates(facts).into_iter().flatten();
            let mut unsettled = candidates.filter(|it| !is_settled(&it.item.id));
            unsettled.find(|it| it.truth(facts) != Truth::False).map(|it| it.item.id.as_str())
        };
        doubts.extend(unsettled.map(|id| {
            let cause = if met_limits || logged.rule_id.is_empty() { id } else { logged.rule_id };
            (Code::LimitExceeded, format!("the usage of the limit {id}").into(), cause.into())
        }));
    }
}
