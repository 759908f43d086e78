//! How ALLOW rules and the restrictions that they lift fit together.

use super::known::Known;
use crate::{
    engine::Snapshot,
    model::{rule::Rule, text::quoted, truth::Truth},
    policy::logic::Cases,
};

const MAX_NAMED: usize = 5;

/// Says so if an exception lifts `restriction` whenever that is true, which it is in `cases`.
pub(crate) fn always_hidden(restriction: &Rule, cases: &Cases<'_>, known: Known<'_>) -> Option<String> {
    let hiding = known.exceptions_to(restriction).filter(|exception| cases.imply(&exception.when));
    let exception = hiding.min_by_key(|exception| &exception.rank)?;
    Some(format!(
        "is always hidden by the ALLOW rule {}, which lifts it and is true whenever this is; \
         narrow that rule, or take this one out of its lifts",
        quoted(&exception.rank.id)
    ))
}

/// The same, said of the exception.
pub(crate) fn always_hides(exception: &Rule, snapshot: &Snapshot) -> Vec<String> {
    let is_hidden =
        |rule: &&Rule| Cases::of(&rule.when, snapshot).is_some_and(|it| !it.is_empty() && it.imply(&exception.when));
    let hidden = lifted(exception, snapshot).filter(is_hidden).map(|rule| quoted(&rule.rank.id));
    hidden.map(|id| format!("always hides the rule {id}; narrow this rule, or take that one out of lifts")).collect()
}

/// Names the restrictions in `lifts` that are false whenever `exception` is true, which it is in `cases`.
pub(crate) fn never_met(exception: &Rule, cases: &Cases<'_>, snapshot: &Snapshot) -> Option<String> {
    let unmet: Vec<_> = lifted(exception, snapshot).filter(|rule| cases.force(&rule.when, Truth::False)).collect();
    let named: Vec<_> = unmet.iter().take(MAX_NAMED).map(|rule| quoted(&rule.rank.id)).collect();
    let more = if unmet.len() > MAX_NAMED { format!(" and {} more", unmet.len() - MAX_NAMED) } else { String::new() };
    (!unmet.is_empty()).then(|| {
        format!(
            "can never meet {}{more}: no call makes both true; name the restriction that is meant, or take that out of lifts",
            named.join(", ")
        )
    })
}

fn lifted<'a>(exception: &'a Rule, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Rule> {
    exception.lifts.iter().filter_map(|id| snapshot.rules.get(id).or(snapshot.shadow_rules.get(id)))
}
