//! The queue of new approvals for the webhook. It is in the ledger, so it outlives a restart, and replicas share it.

use std::time::Duration;

use crate::{
    clock::now,
    control::Control,
    engine::state::approvals::{live, without_arguments},
    model::{
        Result,
        pb::{self, ApprovalStatus as Status},
        time::Millis,
    },
};

const MAX_ANNOUNCED_AT_ONCE: usize = 16;
const LONGEST_RETRY: Duration = Duration::from_mins(5);

/// Takes the announcements that are due, leaving each to be tried again after `lease` unless it is settled first.
pub(crate) async fn take_due(control: &Control, lease: Duration) -> Result<Vec<pb::Approval>> {
    let due = control.ledger.change_without_waiting(move |state| {
        let now = now();
        let due =
            state.announcements.from("", "").filter(|(_, it)| Millis(it.next_try) <= now).take(MAX_ANNOUNCED_AT_ONCE);
        let ids: Vec<_> = due.map(|(id, _)| id.to_owned()).collect();
        let mut pending = Vec::new();
        for id in ids {
            match live(state, &id, now).filter(|it| it.shown.status() == Status::Pending) {
                Some(approval) => {
                    pending.push(without_arguments(&approval.shown));
                    state.announcements.edit(&id, |it| it.next_try = (now + lease).0);
                }
                // It was answered, or ran out, before anyone was told.
                None => drop(state.announcements.take(&id)),
            }
        }
        pending
    });
    due.await
}

pub(crate) async fn settle(control: &Control, id: String, is_delivered: bool) -> Result<()> {
    let settled = control.ledger.change_without_waiting(move |state| match is_delivered {
        true => drop(state.announcements.take(&id)),
        false => state.announcements.edit(&id, |it| {
            it.next_try = (now() + LONGEST_RETRY.min(Duration::from_secs(1 << it.tries.min(16)))).0;
            it.tries += 1;
        }),
    });
    settled.await
}
