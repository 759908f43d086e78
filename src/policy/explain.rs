//! Explanations: each stage, and each condition with the values that it met.

use std::cmp::Ordering;

use crate::{
    engine::{
        decide::{
            pipeline::{Attempt, Memory, Pipeline},
            reply::Reply,
            stage::Stage,
        },
        document::lookup::Seen,
        rules::{
            evaluate::{test_truth, truth},
            facts::Facts,
            reasons::describe,
        },
    },
    model::{
        condition::Condition,
        names::ids::DecisionId,
        pb::{self, Code},
        rule::Rule,
        schema::json,
        text::{clip, quoted},
        truth::Truth,
    },
};

const MAX_RULES: usize = 1000;
const MAX_SEEN: usize = 8;
const MAX_VALUE_BYTES: usize = 200;

/// The stage that gives `code`.
pub(crate) fn stage_of(code: Code) -> Stage {
    Stage::of(code)
}

/// The explanation of one pass, and whether that pass lacked state.
pub(crate) fn of(pipeline: Pipeline<'_, '_>) -> (pb::Explanation, bool) {
    let mut explanation = pb::Explanation::default();
    let attempt = pipeline.attempt(&mut |facts| conditions(facts, &mut explanation));
    let lacked_state = !matches!(attempt, Attempt::Decided(_));
    let verdict = attempt.without_state();
    let mut answer =
        Reply::new(pipeline.call, &verdict, pipeline.snapshot.revision, &DecisionId::new(pipeline.now)).to_message();
    // Nothing was logged, and no approval opened.
    answer.decision_id.clear();
    if !matches!(pipeline.state, Memory::State(state) if state.approvals.get(&answer.approval_id).is_some()) {
        answer.approval_id.clear();
    }
    (answered(explanation, answer), lacked_state)
}

pub(crate) fn answered(mut explanation: pb::Explanation, answer: pb::DecideResponse) -> pb::Explanation {
    let refused = stage_of(answer.code());
    let stages = Stage::NAMED.map(|(stage, name)| {
        let outcome = match stage.cmp(&refused) {
            Ordering::Less => "passed",
            Ordering::Equal => "refused",
            Ordering::Greater => "not reached",
        };
        pb::StageResult { stage: name.into(), outcome: outcome.into() }
    });
    let named = if answer.code() == Code::LimitExceeded { &mut explanation.limits } else { &mut explanation.rules };
    for result in named {
        result.decided = result.id == answer.rule_id;
    }
    pb::Explanation { stages: stages.into(), answer: Some(answer), ..explanation }
}

pub(crate) fn conditions(facts: &Facts<'_>, explanation: &mut pb::Explanation) {
    let snapshot = facts.subject.snapshot;
    let result = |id: &str, when: &Condition, written: Option<pb::Condition>| pb::RuleResult {
        id: id.into(),
        when: Some(tree(when, &written.unwrap_or_default(), facts)),
        ..Default::default()
    };
    let buckets = [&snapshot.rules, &snapshot.shadow_rules].map(|index| index.candidates(facts));
    let mut rules: Vec<_> = buckets.into_iter().flatten().flatten().map(|filed| &filed.item).collect();
    rules.sort_by_key(|rule| &rule.rank);
    if rules.len() > MAX_RULES {
        explanation.notes.push(format!("{} rules can apply, so false ones are left out.", rules.len()));
        rules.retain(|rule| truth(&rule.when, facts) != Truth::False);
    }
    // For a restriction that would apply: the exceptions that are true and lift it.
    let in_force = |rule: &&Rule| !rule.shadow && !rule.lifts.is_empty() && truth(&rule.when, facts) == Truth::True;
    let exceptions: Vec<&Rule> = rules.iter().map(|rule| &***rule).filter(in_force).collect();
    for rule in rules.iter().take(MAX_RULES) {
        let lifter = exceptions.iter().find(|exception| exception.lifts(rule));
        if let Some(lifter) = lifter.filter(|_| truth(&rule.when, facts) != Truth::False) {
            explanation.notes.push(format!(
                "The rule {} is lifted by {}.",
                quoted(&rule.rank.id),
                quoted(&lifter.rank.id)
            ));
        }
    }
    explanation.rules.extend(rules.into_iter().take(MAX_RULES).map(|rule| pb::RuleResult {
        decision: pb::Decision::from(rule.rank.effect).into(),
        priority: rule.rank.priority.0,
        shadow: rule.shadow,
        ..result(&rule.rank.id, &rule.when, snapshot.get(&rule.rank.id).and_then(|it: pb::Rule| it.when))
    }));
    let limits = snapshot.limits.candidates(facts).into_iter().flatten().map(|filed| &filed.item).take(MAX_RULES);
    explanation
        .limits
        .extend(limits.map(|it| result(&it.id, &it.when, snapshot.get(&it.id).and_then(|it: pb::Limit| it.when))));
    explanation.constraints.extend(
        facts.subject.chain.iter().map(|link| link.delegation).map(|it| {
            result(&it.id, &it.constraints, snapshot.get(&it.id).and_then(|it: pb::Delegation| it.constraints))
        }),
    );
}

/// A compiled condition has the shape of the written one, which still has the author's words.
fn tree(condition: &Condition, written: &pb::Condition, facts: &Facts<'_>) -> pb::ConditionResult {
    let children =
        condition.children().iter().zip(&written.children).map(|(child, written)| tree(child, written, facts));
    let operator = if written.operator.is_empty() { "always" } else { &written.operator }.to_owned();
    let mut node = pb::ConditionResult {
        operator,
        field: written.field.clone(),
        children: children.collect(),
        ..Default::default()
    };
    node.result = format!("{:?}", truth(condition, facts)).to_lowercase();
    if let Condition::Test(test) = condition {
        test_truth(test, facts, &mut |seen, _| {
            if node.seen.len() < MAX_SEEN {
                node.seen.push(shown(seen));
            }
        });
        node.value = match test.fields().nth(1) {
            Some(other) => format!("{other} = {}", shown(facts.value(other))),
            None => short(
                written
                    .value
                    .as_ref()
                    .map_or_else(|| written.value_json.clone(), |it| json::from_proto(it).to_string()),
            ),
        };
    }
    node
}

fn shown(seen: Seen<'_>) -> String {
    match seen {
        Seen::Bool(flag) => flag.to_string(),
        Seen::Number(number) => number.to_string(),
        Seen::Text(text) => short(serde_json::Value::from(clip(text, MAX_VALUE_BYTES)).to_string()),
        Seen::Container(value) => short(value.canonical()),
        Seen::Absent | Seen::Unclear(_) => format!("({})", describe(seen)),
    }
}

fn short(text: String) -> String {
    if text.len() > MAX_VALUE_BYTES { format!("{}...", clip(&text, MAX_VALUE_BYTES)) } else { text }
}
