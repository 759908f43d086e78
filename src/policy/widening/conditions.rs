//! Comparing two conditions. Where a comparison cannot be proved, the answer is no.

use std::mem::discriminant;

use crate::{
    engine::Snapshot,
    model::{condition::Condition, truth::Truth},
    policy::logic::Cases,
};

/// Whether `after` permits nothing that `before` did not. Only true permits.
pub(crate) fn permits_no_more(before: &Condition, after: &Condition, snapshot: &Snapshot) -> bool {
    is_same(before, after) || Cases::of(after, snapshot).is_some_and(|cases| cases.imply(before))
}

/// Whether `after` stops all that `before` did. Unknown stops a call too, so only false lets one through.
pub(crate) fn stops_no_less(before: &Condition, after: &Condition, snapshot: &Snapshot) -> bool {
    is_same(before, after)
        || Cases::in_which(after, false, snapshot).is_some_and(|cases| cases.force(before, Truth::False))
}

fn is_same(first: &Condition, second: &Condition) -> bool {
    if let (Condition::Test(first), Condition::Test(second)) = (first, second) {
        return first.signature == second.signature;
    }
    let (ours, theirs) = (first.children(), second.children());
    discriminant(first) == discriminant(second)
        && ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(first, second)| is_same(first, second))
}
