//! Rules and limits.

use super::Managed;
use crate::{
    model::{condition, names::scope::Scope, pb},
    policy::{lint, transaction::Transaction},
};

impl Managed for pb::Rule {
    const WRITERS: &'static [Scope] = &[Scope::PolicyManage];

    fn prepare(&mut self, _existing: Option<&Self>, transaction: &mut Transaction<'_>) {
        self.enabled.get_or_insert(true);
        check_depth("when", self.when.as_ref(), transaction);
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        lint::rule(&self.id, transaction);
    }
}

impl Managed for pb::Limit {
    const WRITERS: &'static [Scope] = &[Scope::PolicyManage];

    fn prepare(&mut self, _existing: Option<&Self>, transaction: &mut Transaction<'_>) {
        self.enabled.get_or_insert(true);
        check_depth("when", self.when.as_ref(), transaction);
    }

    fn link(&self, transaction: &mut Transaction<'_>) {
        lint::limit(&self.id, transaction);
    }
}

/// Checked on writing and not on loading, so that lowering the limit never locks a store.
pub fn check_depth(place: &str, when: Option<&pb::Condition>, transaction: &mut Transaction<'_>) {
    let (depth, limit) = (when.map_or(0, condition::depth), transaction.draft.settings.max_condition_depth);
    if depth > limit {
        transaction.report.error(place, format!("is nested {depth} deep; the limit is {limit}"));
    }
}
