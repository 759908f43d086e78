//! Brings records of format 1 to format 2, so that they decide as they did.
//!
//! This is an ordinary write: atomic, audited, and the same on sled, on PostgreSQL and after a restore. Its receipt is
//! part of it, so a kill leaves it either done or to be done again. It rewrites no restriction and no tool, since an
//! approval is bound to their versions.

use crate::{
    engine::Snapshot,
    model::{names::scope::Scope, pb},
    policy::{
        kinds::exceptions::{is_exception, outranked_by},
        transaction::Transaction,
    },
};

const RECEIPT: &str = "format 2";

pub(crate) fn is_done(snapshot: &Snapshot) -> bool {
    snapshot.records.get::<pb::Receipt>(RECEIPT).is_some()
}

/// The first revision in format 2.
pub(crate) fn upgraded_at(snapshot: &Snapshot) -> u64 {
    snapshot.records.get::<pb::Receipt>(RECEIPT).map_or(0, |receipt| receipt.version)
}

/// Does nothing the second time. A new store's first write runs it too, to say that there is nothing to upgrade.
pub(crate) fn run(transaction: &mut Transaction<'_>) {
    if is_done(transaction.base) {
        return;
    }
    let mut rules: Vec<pb::Rule> = transaction.base.records.all().collect();
    name_what_is_lifted(&mut rules);
    for rule in rules.into_iter().filter(|rule| !rule.lifts.is_empty()) {
        transaction.put(rule, true);
    }
    // `audit:read` used to cover the metrics.
    for mut key in transaction.base.records.all::<pb::ApiKey>() {
        let has = |scope: Scope| key.scopes.iter().any(|name| name == scope.name());
        if has(Scope::AuditRead) && !has(Scope::MetricsRead) {
            key.scopes.push(Scope::MetricsRead.name().into());
            transaction.put(key, true);
        }
    }
    transaction.flag_changes("upgrade");
    transaction.put(pb::Receipt { id: RECEIPT.into(), ..Default::default() }, true);
}

/// Given all the rules of a policy in format 1, has each exception name the restrictions that it outranks.
pub(crate) fn name_what_is_lifted(rules: &mut [pb::Rule]) {
    let lifted = |rule: &pb::Rule| if is_exception(rule) { outranked_by(rule, rules.iter()) } else { Vec::new() };
    let lists: Vec<_> = rules.iter().map(lifted).collect();
    for (rule, lifts) in rules.iter_mut().zip(lists) {
        rule.lifts = lifts;
    }
}
