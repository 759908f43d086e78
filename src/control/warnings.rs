//! What is accepted but looks wrong.

use super::transaction::Transaction;
use crate::{
    engine::Snapshot,
    model::{
        Problem, Report,
        comparison::Comparison,
        condition::{Condition, Test},
        field::{Field, ListField, Root, TextField},
        limit::Per,
        report::Placed,
        resource::Kind,
        rule::Effect,
        text::{nearest, quoted},
    },
};

const MAX_IN_REPLY: usize = 200;
/// A suggestion compares a word with every name, so a bundle full of typos gets only a few.
const MAX_HINTED: usize = 50;
const MAX_CANDIDATES: usize = 5000;

pub fn for_reply(warnings: &[Problem]) -> Vec<String> {
    let more = warnings.len().checked_sub(MAX_IN_REPLY + 1).map(|more| format!("and {} more warnings", more + 1));
    warnings.iter().take(MAX_IN_REPLY).map(Problem::to_string).chain(more).collect()
}

/// "; did you mean ...?", or nothing.
pub fn hint(kind: Kind, word: &str, transaction: &Transaction<'_>) -> String {
    hint_in(&transaction.draft, kind, word, &transaction.report)
}

pub fn hint_in(snapshot: &Snapshot, kind: Kind, word: &str, report: &Report) -> String {
    let candidates = if report.warnings.len() + report.error_count() < MAX_HINTED { MAX_CANDIDATES } else { 0 };
    let found = nearest(word, snapshot.records.keys(kind).take(candidates));
    found.map(|found| format!("; did you mean {}?", quoted(found))).unwrap_or_default()
}

pub fn of_rule(id: &str, transaction: &mut Transaction<'_>) {
    let Transaction { draft, report, .. } = transaction;
    let Some(rule) = draft.rules.get(id).or(draft.shadow_rules.get(id)) else { return };
    unknown_names(&rule.when, draft, report);
    let reads_arguments =
        |test: &Test| test.fields().any(|it| matches!(it, Field::Open(open) if open.root == Root::Arguments));
    if rule.rank.effect != Effect::Allow && rule.when.any_test(&reads_arguments) && !is_tied_to_tools(&rule.when) {
        let message = "restricts the arguments of every tool, and a call that lacks them may be refused; \
                       add a condition on tool.key or capability";
        report.warn("", message);
    }
}

pub fn of_limit(id: &str, transaction: &mut Transaction<'_>) {
    let Transaction { draft, report, .. } = transaction;
    let Some(limit) = draft.limits.get(id) else { return };
    report.at("when", |report| unknown_names(&limit.when, draft, report));
    let per_arguments =
        limit.per.iter().any(|(_, per)| matches!(per, Per::Field(Field::Open(it)) if it.root == Root::Arguments));
    if (per_arguments || limit.sum.as_ref().is_some_and(|sum| sum.root == Root::Arguments))
        && !is_tied_to_tools(&limit.when)
    {
        report.warn(
            "when",
            "the limit needs an argument of every tool, and blocks calls that lack it; test tool.key or capability",
        );
    }
}

pub fn unknown_names(when: &Condition, snapshot: &Snapshot, report: &mut Report) {
    when.visit(report, &mut |test, report| {
        let kind = match (&test.field, &test.comparison) {
            _ if test.ignore_case => return,
            (Field::List(list), _) if *list != ListField::Marks => Kind::Capability,
            (_, Comparison::Contains(_)) => return,
            (Field::Each(list, _), _) if *list != ListField::Marks => Kind::Capability,
            (Field::Text(TextField::Capability), _) => Kind::Capability,
            (Field::Text(TextField::ToolKey), _) => Kind::Tool,
            (Field::Text(TextField::McpServer), _) => Kind::McpServer,
            (Field::Text(TextField::AgentName | TextField::AgentId), _) => Kind::Agent,
            _ => return,
        };
        for name in test.comparison.texts() {
            let key = if test.field == Field::Text(TextField::AgentId) {
                snapshot.agent(name).filter(|agent| agent.id == *name).map_or("", |agent| &agent.name)
            } else {
                name
            };
            if !snapshot.has(kind, key) && !name.is_empty() {
                let hint = hint_in(snapshot, kind, name, report);
                report.warn("value", format!("there is no {} {}{hint}", kind.name(), quoted(name)));
            }
        }
    });
}

fn is_tied_to_tools(when: &Condition) -> bool {
    match when {
        Condition::And(children) => children.iter().any(is_tied_to_tools),
        Condition::Or(children) => children.iter().all(is_tied_to_tools),
        Condition::Not(_) => false,
        Condition::Test(Test { field, negated, .. }) => {
            !negated && matches!(field, Field::Text(TextField::ToolKey | TextField::Capability | TextField::McpServer))
        }
    }
}
