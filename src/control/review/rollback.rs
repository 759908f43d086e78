//! Putting rules and limits back as they were. Nothing else is touched, so no revoked grant or key comes back.

use std::{collections::BTreeMap, ops::ControlFlow};

use super::plan::write_or_plan;
use crate::{
    control::{Caller, Control, admin::idempotency, audit::chain},
    model::{
        Error, Result,
        names::scope::Scope,
        pb,
        schema::resource::{Item, Kind},
    },
    policy::bundle,
    storage::log::query::Order,
};

pub async fn rollback(control: &Control, caller: Caller, request: pb::RollbackRequest) -> Result<pb::ApplyReply> {
    // A plan shows earlier rules, which only the audit events hold.
    control.read(&caller, if request.dry_run { Scope::AuditRead } else { Scope::PolicyManage })?;
    let earlier = tokio::task::block_in_place(|| changed_since(control, request.revision))?;
    let receipt = idempotency::receipt(&caller, "rollback", &request);
    let written = write_or_plan(control, caller, request.dry_run, receipt, move |transaction| {
        for ((kind, key), item) in earlier {
            match item {
                Some(Item::Rule(rule)) => drop(transaction.stage(rule)),
                Some(Item::Limit(limit)) => drop(transaction.stage(limit)),
                _ => transaction.remove(kind, &key),
            }
        }
        transaction.flag_changes(&format!("rollback:{}", request.revision));
        Ok(bundle::counted(transaction))
    });
    written.await
}

/// Each rule and limit that has changed since `revision`, as it was then, read from the audit events.
fn changed_since(control: &Control, revision: u64) -> Result<BTreeMap<(Kind, String), Option<Item>>> {
    let head = *control.registry.head().borrow();
    if !(1..=head.revision).contains(&revision) {
        return Err(Error::invalid("revision", format!("must be from 1 to {}; see `remit history`", head.revision)));
    }
    let (mut earlier, mut expected, mut is_complete) = (BTreeMap::new(), head.events, false);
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
