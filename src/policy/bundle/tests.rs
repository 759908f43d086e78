//! Runs a bundle's tests against that bundle alone, with a clock and a state of each test's own.

use std::collections::BTreeSet;

use foldhash::HashMap;
use prost::Message;

use crate::{
    engine::{
        Call, Settings, Snapshot, State,
        decide::pipeline::{Memory, Pipeline},
        registry::api_key::ApiKey,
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
    policy::{bundle, explain, transaction::Transaction},
};

/// Monday 2030-01-07, 12:00 UTC. A fixed time keeps a test from passing only on some days.
const START: Millis = Millis(1_894_017_600_000);
const FAR_OFF: Millis = Millis(200_000_000_000_000);

pub struct Failure {
    /// Where the expectation stands in the bundle, and how the answer differs.
    pub problem: Problem,
    pub explanation: Option<pb::Explanation>,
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

/// What applying a bundle checks first.
pub fn require_passing(bundle: &pb::Bundle, settings: &Settings) -> Result<()> {
    if bundle.tests.is_empty() {
        return Ok(());
    }
    let compiled = bundle::compile(bundle.clone(), settings.clone(), START)?;
    let failures = run(&compiled.snapshot, &bundle.tests)?.tests.into_iter().filter_map(|(name, failure)| {
        failure.map(|Failure { problem, .. }| Problem {
            message: format!("the test {} fails: {}", quoted(&name), problem.message),
            ..problem
        })
    });
    let problems: Vec<_> = failures.collect();
    if problems.is_empty() { Ok(()) } else { Err(Error { kind: ErrorKind::Precondition, problems }) }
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
    let ((), outcome) = Transaction::run(snapshot, &ApiKey::system(), start, |transaction| {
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
            let fail = |field: &str, message: String, explanation| {
                Box::new(Failure { problem: Problem { place: format!("{place}.{field}"), message }, explanation })
            };
            now = step.at.map_or(now, Millis::from) + humantime::parse_duration(&step.advance).unwrap_or_default();
            while state.sweep(snapshot, now) {}
            if step.approve || step.deny {
                let pending = approvals::live(&state, &approval_id, now)
                    .filter(|it| it.shown.status() == ApprovalStatus::Pending);
                let field = if step.approve { "approve" } else { "deny" };
                let mut approval =
                    pending.cloned().ok_or_else(|| fail(field, "no approval is pending".into(), None))?;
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
            if let Some(difference) =
                step.expect.as_ref().and_then(|it| difference(it, answer.decision(), answer.code, answer.rule_id))
            {
                return Err(fail("expect", difference, Some(explain::of(pipeline).0)));
            }
            if answer.code == Code::ApprovalRequired {
                approval_id = verdict.trail.approval_id;
            }
            verdict.trail.effects.into_iter().for_each(|effects| state.apply(*effects, now));
        }
        Ok(())
    }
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
