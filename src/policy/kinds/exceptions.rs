//! What an ALLOW rule lifts. Each id in `lifts` names a restriction that exists, so a rule that is later given the same
//! id is not lifted by accident.

use foldhash::HashSet;

use crate::{
    engine::Snapshot,
    model::{
        pb,
        rule::{Effect, Rank},
        schema::resource::Kind,
        text::quoted,
    },
    policy::transaction::Transaction,
};

/// A refusal must fit a gRPC status.
const MAX_SUGGESTED_BYTES: usize = 2000;
/// Each suggestion reads every rule, and only so many faults are reported.
const MAX_SUGGESTIONS: usize = 20;

impl Effect {
    /// Whether a rule with this effect is an exception. Every other rule is a restriction.
    pub(crate) fn is_exception(self) -> bool {
        match self {
            Self::Allow => true,
            Self::Block | Self::RequireApproval => false,
        }
    }
}

pub(crate) fn is_exception(rule: &pb::Rule) -> bool {
    Rank::of(rule).is_some_and(|rank| rank.effect.is_exception())
}

/// The enabled restrictions that come after `exception` in order of priority. Before exceptions named what they lift,
/// these are what it lifted.
pub(crate) fn outranked_by<'r>(exception: &pb::Rule, rules: impl Iterator<Item = &'r pb::Rule>) -> Vec<String> {
    let rank = Rank::of(exception);
    let outranked = rules.filter(|rule| !is_exception(rule) && rule.enabled != Some(false) && Rank::of(rule) > rank);
    let mut ids: Vec<_> = outranked.map(|rule| rule.id.clone()).collect();
    ids.sort_unstable();
    ids
}

pub(crate) fn check_lifts(rule: &pb::Rule, transaction: &mut Transaction<'_>) {
    let before = transaction.base.records.get::<pb::Rule>(&rule.id);
    if !is_exception(rule) {
        if !rule.lifts.is_empty() {
            transaction.report.error("lifts", "only an ALLOW rule lifts others; leave it out");
        }
        return;
    }
    // One that has lost all that it lifted may stay as it is, or be disabled.
    let lifted_nothing = before.as_ref().is_some_and(|before| is_exception(before) && before.lifts.is_empty());
    if rule.lifts.is_empty() && !lifted_nothing && transaction.report.error_count() < MAX_SUGGESTIONS {
        let message =
            format!("an ALLOW rule must name the restrictions that it lifts; {}", suggestion(rule, &transaction.draft));
        transaction.report.error("lifts", message);
    }
    for id in &rule.lifts {
        // Most are in force, and then the stored rule need not be decoded.
        if transaction.draft.rules.get(id).is_some_and(|lifted| !lifted.rank.effect.is_exception()) {
            continue;
        }
        let fault = match transaction.draft.records.get::<pb::Rule>(id) {
            Some(lifted) if !is_exception(&lifted) => continue,
            Some(_) => "is an ALLOW rule; name BLOCK and REQUIRE_APPROVAL rules".to_owned(),
            None if transaction.draft.has(Kind::Limit, id) => {
                "is a limit, which nothing lifts; narrow its when".to_owned()
            }
            None => format!("names no rule{}", transaction.hint(Kind::Rule, id)),
        };
        transaction.report.error("lifts", format!("{} {fault}", quoted(id)));
    }
    if before.is_some_and(|before| !is_exception(&before)) {
        take_out_of_lifts(&[&rule.id], transaction);
    }
}

fn suggestion(exception: &pb::Rule, snapshot: &Snapshot) -> String {
    let rules: Vec<pb::Rule> = snapshot.records.all().collect();
    let outranked = outranked_by(exception, rules.iter());
    let listed: Vec<_> = outranked.iter().map(|id| serde_json::Value::from(id.as_str()).to_string()).collect();
    match listed.join(", ") {
        list if list.is_empty() => {
            "add lifts: [their ids], or delete it, since what no restriction stops is allowed".into()
        }
        list if list.len() > MAX_SUGGESTED_BYTES => {
            format!("it outranks {} of them, so add lifts: [the ids that you mean]", listed.len())
        }
        list => format!("for all that it outranks, add lifts: [{list}]"),
    }
}

/// For restrictions that go away.
pub(crate) fn take_out_of_lifts(ids: &[&str], transaction: &mut Transaction<'_>) {
    let gone: HashSet<_> = ids.iter().copied().collect();
    for exception_id in transaction.draft.exceptions_naming(ids) {
        if let Some(mut exception) = transaction.draft.records.get::<pb::Rule>(&exception_id) {
            exception.lifts.retain(|id| !gone.contains(id.as_str()));
            transaction.put(exception, true);
        }
    }
}
