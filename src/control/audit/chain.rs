//! The audit chain. An event is stored as its hash, then its encoding without the hash.

use std::ops::{ControlFlow, RangeInclusive};

use prost::Message;
use sha2::{Digest, Sha256};

use crate::{
    engine::registry::compiled::api_key::ApiKey,
    model::{
        Result,
        error::Doing,
        pb,
        schema::resource::{Item, Kind},
        time::Millis,
    },
    policy::transaction::Change,
    storage::{
        format::Hash,
        log::{
            query::Order,
            verify::{Checked, Link},
        },
        store::{Head, Store},
    },
};

const READ_AT_ONCE: u64 = 256;

fn chained(previous: &Hash, event: &[u8]) -> Hash {
    Sha256::new_with_prefix(previous).chain_update(event).finalize().into()
}

/// The event for a change. Receipts and ownership are bookkeeping, and get none.
pub fn describe(change: Change) -> Option<pb::AuditEvent> {
    if matches!(change.kind, Kind::Receipt | Kind::Ownership) {
        return None;
    }
    let shown = |item: Item| pb::Resource { item: Some(item.redacted()) };
    Some(pb::AuditEvent {
        action: format!("{}.{}", change.kind.name(), change.verb()),
        widens: change.sentences(),
        target: change.key,
        before: change.before.map(shown),
        after: change.after.map(shown),
        flags: change.flags,
        ..Default::default()
    })
}

/// An event as it is stored, with `head` moved past it.
pub fn seal(event: pb::AuditEvent, actor: &ApiKey, time: Millis, head: &mut Head) -> Vec<u8> {
    head.events += 1;
    let event = pb::AuditEvent {
        sequence: head.events,
        revision: head.revision,
        time: Some(time.into()),
        actor: actor.id.to_string(),
        actor_name: actor.name.to_string(),
        ..event
    };
    let event = event.encode_to_vec();
    head.hash = chained(&head.hash, &event);
    [head.hash.as_slice(), &event].concat()
}

/// The chain's hash at a stored event.
pub fn hash_of(stored: &[u8]) -> Hash {
    stored.first_chunk().copied().unwrap_or_default()
}

pub fn decode(number: u64, stored: &[u8]) -> Result<pb::AuditEvent> {
    let (hash, event) = stored.split_at_checked(size_of::<Hash>()).unwrap_or_default();
    let event = pb::AuditEvent::decode(event).doing(format_args!("read audit event {number}"))?;
    // An event that was lost is stored empty, and still needs its number for paging.
    Ok(pb::AuditEvent { sequence: number, hash: hex::encode(hash), ..event })
}

/// Gives `visit` each stored event with one of these `numbers`, reading a few at a time.
pub fn scan_stored(
    store: &dyn Store,
    numbers: RangeInclusive<u64>,
    order: Order,
    mut visit: impl FnMut(u64, &[u8]) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let (mut first, mut last) = numbers.into_inner();
    while first <= last {
        let count = READ_AT_ONCE.min(last - first + 1);
        let start = match order {
            Order::OldestFirst => first,
            Order::NewestFirst => last + 1 - count,
        };
        for (number, stored) in order.arrange(store.events(start..=start + count - 1)?) {
            if visit(number, &stored)?.is_break() {
                return Ok(());
            }
        }
        match order {
            Order::OldestFirst => first += count,
            Order::NewestFirst => last = start.saturating_sub(1),
        }
    }
    Ok(())
}

pub fn scan(
    store: &dyn Store,
    numbers: RangeInclusive<u64>,
    order: Order,
    mut visit: impl FnMut(pb::AuditEvent) -> ControlFlow<()>,
) -> Result<()> {
    scan_stored(store, numbers, order, |number, stored| Ok(visit(decode(number, stored)?)))
}

/// Checks that the chain leads from nothing to `head`, by way of `kept`.
pub fn verify(store: &dyn Store, head: Head, kept: Option<Link>) -> Result<Checked> {
    // How far the chain has been found whole.
    let mut end = Link::default();
    let mut has_passed_kept = kept == Some(end);
    scan_stored(store, 1..=head.events, Order::OldestFirst, |number, stored| {
        let Some((hash, event)) = stored.split_first_chunk() else { return Ok(ControlFlow::Break(())) };
        if number != end.number + 1 || *hash != chained(&end.hash, event) {
            return Ok(ControlFlow::Break(()));
        }
        end = Link { number, hash: *hash };
        has_passed_kept |= kept == Some(end);
        Ok(ControlFlow::Continue(()))
    })?;
    let fault = if end.number < head.events {
        Some(format!("audit event {} is missing or was altered", end.number + 1))
    } else if end.hash != head.hash {
        Some(format!("audit event {} was altered, or one before it", end.number))
    } else {
        let missed = kept.filter(|_| !has_passed_kept);
        missed.map(|kept| format!("the audit chain no longer passes through the given head, at event {}", kept.number))
    };
    Ok(Checked { count: end.number, end, notes: Vec::new(), fault })
}

#[test]
fn a_lost_event_keeps_its_number() {
    assert_eq!(decode(7, &[]).unwrap().sequence, 7);
}
