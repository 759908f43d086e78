//! What is accepted in a rule or a limit but looks wrong. Writes return these as warnings, and `remit lint`
//! prints the same ones. A finding is made only when it is certain: where the checks cannot tell, they are silent.

pub mod names;
mod schema;

use super::{logic::Cases, transaction::Transaction};
use crate::{
    engine::{Snapshot, registry::api_key::ApiKey},
    model::{
        Problem, Report,
        condition::{
            Condition, Test,
            field::{Field, OpenField, Root, TextField},
        },
        limit::Per,
        names::ids::Name,
        report::Placed,
        rule::{Effect, Rule},
        schema::resource::Kind,
        text::quoted,
        time::Millis,
    },
};

/// What the checks of one write have gathered from the registry, so that a bundle gathers it once.
#[derive(Default)]
pub struct Memo {}

/// Every finding about what is stored, with the id of its rule or limit as its place.
pub fn stored(snapshot: &Snapshot) -> Vec<Problem> {
    let system = ApiKey::system();
    let checked = Transaction::run(snapshot, &system, Millis(0), |transaction| {
        for id in snapshot.records.keys(Kind::Rule) {
            transaction.at(id, |transaction| rule(id, transaction));
        }
        for id in snapshot.records.keys(Kind::Limit) {
            transaction.at(id, |transaction| limit(id, transaction));
        }
        Ok(())
    });
    checked.map_or_else(|error| error.problems, |((), outcome)| outcome.warnings)
}

fn is_argument(field: &Field) -> bool {
    matches!(field, Field::Open(OpenField { root: Root::Arguments, .. }))
}

pub fn rule(id: &str, transaction: &mut Transaction<'_>) {
    let Transaction { draft, report, exceptions, .. } = transaction;
    let Some(rule) = draft.rules.get(id).or(draft.shadow_rules.get(id)) else { return };
    let restricts = rule.rank.effect != Effect::Allow;
    let cases = report.at("when", |report| {
        if restricts && rule.when.any_test(&|test| test.fields().any(is_argument)) && !is_tied_to_tools(&rule.when) {
            let message = "restricts the arguments of every tool, and a call that lacks them may be refused; \
                           add a condition on tool.key or capability";
            report.warn("", message);
        }
        condition(&rule.when, restricts, draft, report)
    });
    let exceptions = exceptions.get_or_insert_with(|| {
        draft.rules.iter().filter(|it| it.rank.effect == Effect::Allow).map(|it| it.rank.id.clone()).collect()
    });
    if let Some(exception) = cases.filter(|_| restricts).and_then(|cases| hider(rule, &cases, exceptions, draft)) {
        let message = format!(
            "is always hidden by the ALLOW rule {}, which comes first and is true whenever this is; \
             raise this rule's priority, or narrow that rule",
            quoted(&exception.rank.id)
        );
        report.warn("", message);
    }
}

/// For a write of one ALLOW rule: the restrictions, stored earlier, that it hides.
pub fn hidden_by(id: &str, transaction: &mut Transaction<'_>) {
    let Transaction { draft, report, .. } = transaction;
    let Some(exception) = draft.rules.get(id).filter(|rule| rule.rank.effect == Effect::Allow) else { return };
    let restrictions =
        draft.rules.iter().filter(|rule| rule.rank.effect != Effect::Allow && rule.rank > exception.rank);
    let hidden = restrictions
        .filter(|rule| Cases::of(&rule.when, draft).is_some_and(|it| !it.is_empty() && it.imply(&exception.when)));
    let mut hidden: Vec<_> = hidden.map(|rule| quoted(&rule.rank.id)).collect();
    hidden.sort_unstable();
    hidden.iter().for_each(|id| {
        report.warn("", format!("always hides the rule {id}; lower this rule's priority, or narrow it"))
    });
}

fn hider<'s>(rule: &Rule, cases: &Cases<'_>, exceptions: &[Name], snapshot: &'s Snapshot) -> Option<&'s Rule> {
    let earlier = exceptions.iter().filter_map(|id| snapshot.rules.get(id)).filter(|it| it.rank < rule.rank);
    earlier.filter(|exception| cases.imply(&exception.when)).min_by_key(|exception| &exception.rank)
}

pub fn limit(id: &str, transaction: &mut Transaction<'_>) {
    let Transaction { draft, report, .. } = transaction;
    let Some(limit) = draft.limits.get(id) else { return };
    // An unknown `when` counts the call and blocks nothing, so an optional argument does no harm there.
    report.at("when", |report| condition(&limit.when, false, draft, report));
    let per = limit
        .per
        .iter()
        .filter_map(|(_, per)| if let Per::Field(field) = per { Some(("per", field.clone())) } else { None });
    let needed: Vec<_> =
        per.chain(limit.sum.clone().map(|sum| ("sum", Field::Open(sum)))).filter(|(_, it)| is_argument(it)).collect();
    if !needed.is_empty() && !is_tied_to_tools(&limit.when) {
        report.warn(
            "when",
            "the limit needs an argument of every tool, and blocks calls that lack it; test tool.key or capability",
        );
    }
    needed.iter().for_each(|(place, field)| schema::check_needed(place, field, &limit.when, draft, report));
}

/// The checks of any condition. Returns the ways in which it can be true, if those are known and there are any.
fn condition<'a>(
    when: &'a Condition,
    restricts: bool,
    snapshot: &'a Snapshot,
    report: &mut Report,
) -> Option<Cases<'a>> {
    let before = report.warnings.len();
    names::unknown_names(when, snapshot, report);
    let names_are_known = report.warnings.len() == before;
    schema::check(when, restricts, snapshot, report);
    let cases = Cases::of(when, snapshot)?;
    if let Some(field) = cases.contradiction().filter(|_| names_are_known) {
        report.warn(
            "",
            format!(
                "can never be true: nothing meets all that it asks of {field}; change a value, or an and into an or"
            ),
        );
    }
    Some(cases).filter(|cases| !cases.is_empty())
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
