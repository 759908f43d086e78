//! Rules and limits.

use super::{Managed, exceptions};
use crate::{
    model::{condition, names::scope::Scope, pb},
    policy::{lint, transaction::Transaction},
};

/// What all regexes may come to, in the units of [`Pattern::size`](crate::model::matching::pattern::Pattern::size).
const MAX_PATTERN_SIZE: usize = 250_000;

impl Managed for pb::Rule {
    const WRITERS: &'static [Scope] = &[Scope::PolicyManage];

    fn prepare(&mut self, existing: Option<&Self>, transaction: &mut Transaction<'_>) {
        self.enabled.get_or_insert(true);
        self.lifts.sort_unstable();
        self.lifts.dedup();
        check_condition("when", &mut self.when, existing.and_then(|it| it.when.as_ref()), transaction);
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        exceptions::check_lifts(self, transaction);
        lint::rule(&self.id, transaction);
    }

    fn unlink(&self, transaction: &mut Transaction<'_>) {
        exceptions::take_out_of_lifts(&[&self.id], transaction);
    }
}

impl Managed for pb::Limit {
    const WRITERS: &'static [Scope] = &[Scope::PolicyManage];

    fn prepare(&mut self, existing: Option<&Self>, transaction: &mut Transaction<'_>) {
        self.enabled.get_or_insert(true);
        check_condition("when", &mut self.when, existing.and_then(|it| it.when.as_ref()), transaction);
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        lint::limit(&self.id, transaction);
    }
}

/// Holds a new or changed condition to the limits. One that is too large is taken away, so that the write, which now
/// fails, does not go on to compile it.
pub(crate) fn check_condition(
    place: &str,
    condition: &mut Option<pb::Condition>,
    stored: Option<&pb::Condition>,
    transaction: &mut Transaction<'_>,
) {
    check_depth(place, condition.as_ref(), transaction);
    let (size, stored_size) =
        (condition.as_ref().map_or(0, condition::pattern_size), stored.map_or(0, condition::pattern_size));
    let total = transaction.draft.pattern_size.saturating_sub(stored_size).saturating_add(size);
    if size > stored_size && total > MAX_PATTERN_SIZE {
        let message = format!(
            "is too large: the policy's regexes would hold {total} characters and classes, counting each repetition; the limit \
             is {MAX_PATTERN_SIZE}. Write + for a long {{m,n}}, or use in, starts_with or ends_with"
        );
        let within = condition.take().map(|condition| place_of_largest_pattern(&condition)).unwrap_or_default();
        transaction.report.error(&format!("{place}.{within}"), message);
    }
}

/// Checked on writing and not on loading, so that lowering the limit never locks a store.
pub(crate) fn check_depth(place: &str, when: Option<&pb::Condition>, transaction: &mut Transaction<'_>) {
    let (depth, limit) = (when.map_or(0, condition::depth), transaction.draft.settings.max_condition_depth);
    if depth > limit {
        transaction.report.error(place, format!("is nested {depth} deep; the limit is {limit}"));
    }
}

fn place_of_largest_pattern(node: &pb::Condition) -> String {
    match node.children.iter().enumerate().max_by_key(|(_, child)| condition::pattern_size(child)) {
        Some((index, child)) => format!("children[{index}].{}", place_of_largest_pattern(child)),
        None => "value".into(),
    }
}
