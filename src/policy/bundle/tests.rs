//! Runs a bundle's tests against a policy, with a clock and a state of each test's own.

use std::collections::BTreeSet;

use foldhash::HashMap;
use prost::Message;

use crate::{
    engine::{
        Call, Snapshot, State,
        decide::pipeline::{Memory, Pipeline},
        state::approvals,
    },
    model::{
        Error, ErrorKind, Problem, Result,
        pb::{self, ApprovalStatus, Code, Decision},
        report::Placed,
        schema::resource::Kind,
        text::quoted,
        time::Millis,
        truth::Truth,
    },
    policy::{explain, transaction::Transaction},
};

/// Monday 2030-01-07, 12:00 UTC. A fixed time keeps a test from passing only on some days.
const START: Millis = Millis(1_894_017_600_000);
/// A refusal travels in a gRPC status, which has room for few lines.
pub const DRIFT_IN_REFUSAL: usize = 5;
const FAR_OFF: Millis = Millis(200_000_000_000_000);

pub struct Failure {
    /// Where the expectation stands in the bundle, and how the answer differs.
    pub problem: Problem,
    pub explanation: Option<pb::Explanation>,
    /// False only if the call was certainly stopped at least as firmly as the test expects.
    pub may_be_milder: bool,
}

pub struct Results {
    /// Each test's name, and how it failed if it did.
    pub tests: Vec<(String, Option<Failure>)>,
    /// The ids of the enabled rules that no test made true.
    pub never_true: BTreeSet<String>,
}

/// Fails if a test is malformed, as opposed to failing.
pub fn run(snapshot: &Snapshot, tests: &[pb::Test]) -> Result<Results> {
    let rules = snapshot.rules.iter().chain(snapshot.shadow_rules.iter());
    let mut results = Results { tests: Vec::new(), never_true: rules.map(|rule| rule.rank.id.to_string()).collect() };
    let mut malformed = Vec::new();
    for (index, test) in tests.iter().enumerate() {
        let name = if test.name.is_empty() { format!("test {}", index + 1) } else { test.name.clone() };
        match prepare(snapshot, index, test) {
            Ok(run) => results.tests.push((name, run.play(&mut results.never_true).err().map(|failure| *failure))),
            Err(error) => malformed.extend(error.problems),
        }
    }
    if malformed.is_empty() { Ok(results) } else { Err(Error { kind: ErrorKind::Invalid, problems: malformed }) }
}

/// A test's failure tells what an agent may do, which a key that is limited to other agents must not learn.
pub(super) fn require_own_agents(transaction: &Transaction<'_>, tests: &[pb::Test]) -> Result<()> {
    let is_own = |name: &String| {
        let id = transaction.draft.agent(name).map_or(name.as_str(), |agent| &agent.id);
        name.is_empty() || transaction.actor.covers(id)
    };
    for (index, test) in tests.iter().enumerate() {
        let requests = test.request.iter().chain(test.steps.iter().filter_map(|step| step.request.as_ref()));
        let mut agents = requests
            .map(|request| &request.agent)
            .chain(test.sessions.iter().map(|session| &session.agent_id))
            .chain(test.delegations.iter().flat_map(|it| [&it.delegate, &it.delegator_agent]));
        if !agents.all(is_own) {
            let message = "is about an agent that this API key is not for";
            return Err(Error::new(ErrorKind::Denied, format!("tests[{index}]"), message));
        }
    }
    Ok(())
}

impl Results {
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.tests.iter().filter_map(|(_, failure)| failure.as_ref())
    }

    /// Why the bundle is refused, if a test failed. The drift may be the cause, so that is shown too.
    pub fn refusal(&self, drift: &[String]) -> Option<Error> {
        let mut problems = Vec::new();
        for (name, failure) in &self.tests {
            if let Some(Failure { problem, .. }) = failure {
                let message = format!("the test {} fails: {}", quoted(name), problem.message);
                problems.push(Problem { place: problem.place.clone(), message });
            }
        }
        if problems.is_empty() {
            return None;
        }
        let drift = drift.iter().take(DRIFT_IN_REFUSAL);
        problems.extend(drift.map(|line| Problem { place: "drift".into(), message: line.clone() }));
        Some(Error { kind: ErrorKind::Precondition, problems })
    }
}

impl From<Results> for pb::ReviewBundleReply {
    fn from(Results { tests, never_true }: Results) -> Self {
        let tests = tests.into_iter().map(|(name, failure)| match failure {
            Some(it) => pb::TestResult { name, failure: Some(it.problem.into()), explanation: it.explanation },
            None => pb::TestResult { name, ..Default::default() },
        });
        Self { tests: tests.collect(), rules_never_true: never_true.into_iter().collect(), ..Default::default() }
    }
}

impl From<Problem> for pb::Finding {
    fn from(Problem { place, message }: Problem) -> Self {
        Self { place, message }
    }
}

impl From<pb::Finding> for Problem {
    fn from(pb::Finding { place, message }: pb::Finding) -> Self {
        Self { place, message }
    }
}

/// A test that is ready to run.
struct Run {
    /// With the test's sessions and delegations.
    snapshot: Snapshot,
    start: Millis,
    /// Each with its place, and with real ids for the author's.
    steps: Vec<(String, pb::Step)>,
}

fn prepare(snapshot: &Snapshot, index: usize, test: &pb::Test) -> Result<Run> {
    let start = test.at.map_or(START, Millis::from);
    let single = pb::Step { request: test.request.clone(), expect: test.expect.clone(), ..Default::default() };
    let mut steps: Vec<_> =
        test.steps.iter().enumerate().map(|(step, it)| (format!("tests[{index}].steps[{step}]"), it.clone())).collect();
    match (steps.is_empty(), single == pb::Step::default()) {
        (true, _) => steps.push((format!("tests[{index}]"), single)),
        (false, false) => {
            return Err(Error::invalid(format!("tests[{index}].steps"), "give steps, or request and expect, not both"));
        }
        (false, true) => {}
    }
    let ((), outcome) = Transaction::simulate(snapshot, start, |transaction| {
        let mut ids = transaction.item("tests", index, |transaction| open_listed(test, transaction));
        steps
            .iter_mut()
            .for_each(|(place, step)| transaction.at(place, |transaction| prepare_step(step, &mut ids, transaction)));
        if steps.iter().all(|(_, step)| step.expect.is_none()) && transaction.report.error_count() == 0 {
            transaction.report.error(&format!("tests[{index}]"), "checks nothing; give it a request and an expect");
        }
        Ok(())
    })?;
    Ok(Run { snapshot: outcome.snapshot, start, steps })
}

/// Stores a test's delegations and sessions, and returns their real ids by the author's.
fn open_listed(test: &pb::Test, transaction: &mut Transaction<'_>) -> HashMap<String, String> {
    let mut ids = HashMap::<String, String>::default();
    for (index, mut it) in test.delegations.iter().cloned().enumerate() {
        (it.parent_id, it.expires_at) =
            (ids.get(&it.parent_id).cloned().unwrap_or(it.parent_id), it.expires_at.or(Some(FAR_OFF.into())));
        ids.insert(it.id.clone(), transaction.item("delegations", index, |transaction| transaction.save(it)).id);
    }
    for (index, mut it) in test.sessions.iter().cloned().enumerate() {
        it.delegation_id = ids.get(&it.delegation_id).cloned().unwrap_or(it.delegation_id);
        it.expires_at = it.expires_at.or(Some(FAR_OFF.into()));
        ids.insert(it.id.clone(), transaction.item("sessions", index, |transaction| transaction.save(it)).id);
    }
    ids
}

fn prepare_step(step: &mut pb::Step, ids: &mut HashMap<String, String>, transaction: &mut Transaction<'_>) {
    let report = &mut transaction.report;
    if !step.advance.is_empty() && humantime::parse_duration(&step.advance).is_err() {
        report.error("advance", "must be a span such as 90m or 24h");
    }
    match (&step.request, &step.expect) {
        (None, Some(_)) => report.error("request", "is required with expect"),
        (_, Some(expect)) if *expect == pb::Expectation::default() => {
            report.error("expect", "needs a decision, a code or a rule_id")
        }
        _ if step.approve && step.deny => report.error("deny", "give approve or deny, not both"),
        _ => {}
    }
    let Some(request) = &mut step.request else { return };
    if !request.session_id.is_empty()
        && !ids.contains_key(&request.session_id)
        && transaction.draft.has(Kind::Agent, &request.agent)
    {
        let session =
            pb::Session { agent_id: request.agent.clone(), expires_at: Some(FAR_OFF.into()), ..Default::default() };
        ids.insert(request.session_id.clone(), transaction.save(session).id);
    }
    for id in [&mut request.session_id, &mut request.delegation_id].into_iter().filter(|id| !id.is_empty()) {
        *id = ids.get(id).unwrap_or(id).clone();
    }
}

impl Run {
    /// Stops at the first step that fails, since the later ones build on it.
    fn play(self, never_true: &mut BTreeSet<String>) -> Result<(), Box<Failure>> {
        let (snapshot, mut state, mut now, mut approval_id) =
            (&self.snapshot, State::default(), self.start, String::new());
        for (place, step) in &self.steps {
            let fail = |field: &str, message: String| Failure {
                problem: Problem { place: format!("{place}.{field}"), message },
                explanation: None,
                may_be_milder: true,
            };
            now = step.at.map_or(now, Millis::from) + humantime::parse_duration(&step.advance).unwrap_or_default();
            while state.sweep(snapshot, now) {}
            if step.approve || step.deny {
                let pending = approvals::live(&state, &approval_id, now)
                    .filter(|it| it.shown.status() == ApprovalStatus::Pending);
                let field = if step.approve { "approve" } else { "deny" };
                let mut approval = pending.cloned().ok_or_else(|| fail(field, "no approval is pending".into()))?;
                approval.shown.set_status(if step.approve { ApprovalStatus::Approved } else { ApprovalStatus::Denied });
                approval.shown.expires_at = Some((now + snapshot.settings.approval_lifetime).into());
                approvals::store(&mut state, approval);
            }
            let Some(message) = step.request.as_ref().map(Message::encode_to_vec) else { continue };
            let call = Call { proven: true, ..Call::decode(&message) };
            let pipeline = Pipeline { snapshot, call: &call, now, state: Memory::State(&state) };
            let mut made_true = Vec::new();
            let verdict = pipeline.run(&mut |facts| {
                let met = [&snapshot.rules, &snapshot.shadow_rules]
                    .into_iter()
                    .flat_map(|index| index.candidates(facts))
                    .flatten();
                made_true.extend(
                    met.filter(|filed| filed.truth(facts) == Truth::True).map(|filed| filed.item.rank.id.as_str()),
                );
            });
            let (answer, reached_rules) =
                (&verdict.answer, explain::stage_of(verdict.answer.code) >= explain::stage_of(Code::PolicyBlocked));
            for id in made_true.into_iter().filter(|id| reached_rules || *id == answer.rule_id) {
                never_true.remove(id);
            }
            if let Some(expect) = &step.expect
                && let Some(difference) = difference(expect, answer.decision(), answer.code, answer.rule_id)
            {
                let may_be_milder = may_be_milder(answer.decision(), expect);
                let explanation = Some(explain::of(pipeline).0);
                return Err(Box::new(Failure { explanation, may_be_milder, ..fail("expect", difference) }));
            }
            if answer.code == Code::ApprovalRequired {
                approval_id = verdict.trail.approval_id;
            }
            verdict.trail.effects.into_iter().for_each(|effects| state.apply(*effects, now));
        }
        Ok(())
    }
}

fn may_be_milder(decision: Decision, expect: &pb::Expectation) -> bool {
    let expects_allow = expect.decision() == Decision::Allow || expect.code() == Code::Allowed;
    !(decision == Decision::Block || (decision == Decision::RequireApproval && expects_allow))
}

fn difference(expect: &pb::Expectation, decision: Decision, code: Code, rule_id: &str) -> Option<String> {
    let wanted = [
        (expect.decision != 0 && expect.decision() != decision).then(|| expect.decision().as_str_name().to_owned()),
        (expect.code != 0 && expect.code() != code).then(|| expect.code().as_str_name().to_owned()),
        expect.rule_id.as_ref().filter(|id| *id != rule_id).map(|id| format!("rule_id {}", quoted(id))),
    ];
    let wanted = wanted.into_iter().flatten().reduce(|all, next| format!("{all}, {next}"))?;
    let by = if rule_id.is_empty() { String::new() } else { format!(" by {}", quoted(rule_id)) };
    Some(format!("expected {wanted}, but got {} ({}){by}", decision.as_str_name(), code.as_str_name()))
}
