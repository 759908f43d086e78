//! The one definition of widening: what a change lets through that was stopped before.
//!
//! The scope check, the dry run, the audit event and the reply to every write all read what [`examine`] finds.
//! What is not known to be harmless widens. Each kind's message is destructured whole, so a new kind or field does not
//! compile until it is either compared or, with a reason, passed over.
//!
//! A write may change the registry and the conditions that read it together. It is judged as two steps: first the
//! registry, under the old conditions; then the conditions, over the new registry. If no step gives any call a milder
//! answer, neither does the write.

mod agent;
mod capability;
mod conditions;
mod delegation;
mod grants;
mod hosts;
mod keys;
mod mcp_server;
mod reach;
mod review;
mod rule;
mod session;
mod tool;

pub(crate) use self::reach::reach;
use self::review::{Review, Ways};
use super::change::{Change, Sort, Widening};
use crate::{
    engine::Snapshot,
    model::{schema::resource::Kind, time::Millis},
};

/// A reply names this many ways at most. The audit events have them all.
const MAX_IN_REPLY: usize = 200;

/// Fills in each change's `widenings`.
pub(crate) fn examine(base: &Snapshot, draft: &Snapshot, now: Millis, changes: &mut [Change]) {
    let review = Review::new(base, draft, now);
    for change in changes {
        let mut ways = Ways::default();
        if change.before != change.after {
            compare(&review, change, &mut ways);
        }
        change.widenings = ways.into();
    }
}

fn compare(review: &Review<'_>, change: &Change, ways: &mut Ways) {
    match change.kind {
        Kind::Capability => capability::compare(review, change.sides(), ways),
        Kind::Tool => tool::compare(review, change.sides(), ways),
        Kind::Agent => agent::compare(review, change.sides(), ways),
        Kind::McpServer => mcp_server::compare(review, change.sides(), ways),
        Kind::Rule => rule::compare_rule(review, change.sides(), ways),
        Kind::Limit => rule::compare_limit(review, change.sides(), ways),
        Kind::Session => session::compare(review, change.sides(), ways),
        Kind::Delegation => delegation::compare(review, change.sides(), ways),
        Kind::ApiKey => keys::compare_api_key(change.sides(), ways),
        Kind::SigningKey => keys::compare_signing_key(change.sides(), ways),
        // Bookkeeping, which no decision reads.
        Kind::Receipt | Kind::Ownership => {}
    }
}

/// What examined changes widen, for a write's reply.
pub(crate) fn for_reply(changes: &[Change]) -> Vec<String> {
    let total: usize = changes.iter().map(|change| change.widenings.len()).sum();
    let shown = in_order(changes).take(MAX_IN_REPLY);
    let mut sentences: Vec<_> = shown.map(|(change, widening)| change.sentence(widening)).collect();
    if total > MAX_IN_REPLY {
        sentences.push(format!("And {} more, which a dry run or the audit events list.", total - MAX_IN_REPLY));
    }
    sentences
}

/// What examined changes widen, for a plan, which has [`reach`] beside this.
pub(crate) fn loosened(changes: &[Change]) -> Vec<String> {
    let others = in_order(changes).filter(|(_, widening)| widening.sort != Sort::Reach);
    others.map(|(change, widening)| change.sentence(widening)).collect()
}

/// Rules and limits come first, so that a lost restriction is never hidden behind a fleet of new agents.
fn in_order(changes: &[Change]) -> impl Iterator<Item = (&Change, &Widening)> {
    let is_policy = |change: &&Change| matches!(change.kind, Kind::Rule | Kind::Limit);
    let ordered = changes.iter().filter(is_policy).chain(changes.iter().filter(move |change| !is_policy(change)));
    ordered.flat_map(|change| change.widenings.iter().map(move |widening| (change, widening)))
}
