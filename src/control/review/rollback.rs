//! Putting rules and limits back as they were. Nothing else is touched, so no revoked grant or key comes back.

use std::{collections::BTreeMap, ops::ControlFlow};

use super::plan::write_or_plan;
use crate::{
    control::{Caller, Control, admin::idempotency, audit::chain},
    engine::Snapshot,
    model::{
        Error, Result,
        names::scope::Scope,
        pb,
        schema::resource::{Item, Kind, Stored},
    },
    policy::{
        bundle,
        operations::upgrade,
        transaction::{Transaction, check_version},
    },
    storage::{log::query::Order, store::Head},
};

/// Rules and limits by id, each as it was, or `None` if it did not exist.
type Earlier = BTreeMap<(Kind, String), Option<Item>>;

pub(crate) async fn rollback(
    control: &Control,
    caller: Caller,
    request: pb::RollbackRequest,
) -> Result<pb::ApplyReply> {
    // A plan shows earlier rules, which only the audit events hold.
    control.read(&caller, if request.dry_run { Scope::AuditRead } else { Scope::PolicyManage })?;
    let (rules, limits) = tokio::task::block_in_place(|| policy_at(control, request.revision))?;
    let receipt = idempotency::receipt(&caller, "rollback", &request);
    let written = write_or_plan(control, caller, request.dry_run, receipt, move |transaction| {
        check_version("if_revision", request.if_revision, transaction.base.revision)?;
        // Against what is stored now, so that a rule written since the events were read is rolled back too.
        replace_all(rules, transaction);
        replace_all(limits, transaction);
        transaction.flag_changes(&format!("rollback:{}", request.revision));
        Ok(bundle::counted(transaction))
    });
    written.await
}

/// Makes these the only things of their kind. They were in force together once, so they are not checked as new
/// ones are: a rule that would be refused today can still be rolled back to.
fn replace_all<T: Stored>(wanted: Vec<T>, transaction: &mut Transaction<'_>) {
    let mut wanted: BTreeMap<_, _> = wanted.into_iter().map(|it| (it.key().to_owned(), it)).collect();
    for stored in transaction.base.records.all::<T>() {
        let Some(mut earlier) = wanted.remove(stored.key()) else {
            transaction.remove(T::KIND, stored.key());
            continue;
        };
        earlier.set_version(stored.version());
        if earlier != stored {
            transaction.put(earlier, false);
        }
    }
    for deleted_since in wanted.into_values() {
        transaction.put(deleted_since, false);
    }
}

/// Every rule and limit as it was at `revision`.
fn policy_at(control: &Control, revision: u64) -> Result<(Vec<pb::Rule>, Vec<pb::Limit>)> {
    let (snapshot, head) = control.registry.snapshot_at_head();
    if !(1..=head.revision).contains(&revision) {
        return Err(Error::invalid("revision", format!("must be from 1 to {}; see `remit history`", head.revision)));
    }
    let earlier = changed_since(control, head, revision)?;
    let mut rules = as_they_were::<pb::Rule>(&snapshot, &earlier);
    if revision < upgrade::upgraded_at(&snapshot) {
        upgrade::name_what_is_lifted(&mut rules);
    }
    Ok((rules, as_they_were(&snapshot, &earlier)))
}

fn as_they_were<T: Stored>(snapshot: &Snapshot, earlier: &Earlier) -> Vec<T> {
    let unchanged = snapshot.records.all::<T>().filter(|it| !earlier.contains_key(&(T::KIND, it.key().to_owned())));
    unchanged.chain(earlier.values().flatten().cloned().filter_map(T::from_item)).collect()
}

/// Each rule and limit that changed between `revision` and `head`, read from the audit events.
fn changed_since(control: &Control, head: Head, revision: u64) -> Result<Earlier> {
    let (mut earlier, mut expected, mut is_complete) = (Earlier::new(), head.events, false);
    chain::scan(control.registry.store(), 1..=head.events, Order::NewestFirst, |event| {
        is_complete = event.sequence == expected && (event.revision <= revision || event.sequence == 1);
        if event.sequence != expected || event.revision <= revision {
            return ControlFlow::Break(());
        }
        expected -= 1;
        let [before, after] = [event.before, event.after].map(|side| side.and_then(|it| it.item));
        if let Some(kind @ (Kind::Rule | Kind::Limit)) = before.as_ref().or(after.as_ref()).map(Item::kind) {
            earlier.insert((kind, event.target), before);
        }
        ControlFlow::Continue(())
    })?;
    is_complete
        .then_some(earlier)
        .ok_or_else(|| Error::unavailable(format!("audit event {expected} is missing; run `remit audit verify`")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{engine::Settings, model::time::Millis};

    #[test]
    fn a_rule_that_was_written_after_the_events_were_read_goes_too() {
        let rule = |id: &str| pb::Rule {
            id: id.into(),
            then: Some(pb::Effect { decision: pb::Decision::Block.into(), ..Default::default() }),
            ..Default::default()
        };
        let bundle = pb::Bundle { rules: vec![rule("early"), rule("late")], ..Default::default() };
        let now = bundle::compile(bundle, Settings::default(), Millis(0)).unwrap().snapshot;
        let (_, outcome) = Transaction::simulate(&now, Millis(0), |transaction| {
            replace_all(vec![rule("early")], transaction);
            Ok(())
        })
        .unwrap();
        assert_eq!(outcome.snapshot.records.keys(Kind::Rule).collect::<Vec<_>>(), ["early"]);
    }
}
