//! How a change to a rule or a limit widens access.
//!
//! Both are compared as compiled. One that is disabled, or a shadow, is not among those in force, and so counts as
//! absent.

use super::{
    conditions::{permits_no_more, stops_no_less},
    review::{Review, Sides, Ways, named},
};
use crate::model::{
    names::scope::Scope,
    pb,
    rule::{Effect, Rule},
};

const SCOPE: Scope = Scope::PolicyManage;

pub(crate) fn compare_rule(review: &Review<'_>, (before, after): Sides<pb::Rule>, ways: &mut Ways) {
    let Some(pb::Rule {
        id,
        // Compared below, as compiled.
        enabled: _,
        shadow: _,
        when: _,
        then: None | Some(pb::Effect { decision: _, reason: _ }),
        lifts: _,
        // This picks whose reason is given, and never the decision.
        priority: _,
        // No decision reads these.
        name: _,
        version: _,
    }) = after.or(before)
    else {
        return;
    };
    let (before, after) = (review.base.rules.get(&id), review.draft.rules.get(&id));
    // A rule may turn from one sort into the other, so each sort is compared by itself.
    if let Some(before) = before.filter(|rule| is_restriction(rule)) {
        compare_restriction(review, before, after, ways);
    }
    if let Some(after) = after.filter(|rule| !is_restriction(rule)) {
        compare_exception(review, before.filter(|rule| !is_restriction(rule)), after, ways);
    }
}

fn is_restriction(rule: &Rule) -> bool {
    !rule.rank.effect.is_exception()
}

fn compare_restriction(review: &Review<'_>, before: &Rule, after: Option<&Rule>, ways: &mut Ways) {
    let Some(after) = after else {
        return ways.add(SCOPE, "goes away: it is deleted, disabled or made a shadow");
    };
    match (before.rank.effect, after.rank.effect) {
        (_, Effect::Allow) => return ways.add(SCOPE, "no longer restricts: it becomes an exception"),
        (Effect::Block, Effect::RequireApproval) => ways.add(SCOPE, "asks a person where it used to block"),
        (Effect::RequireApproval | Effect::Allow, Effect::RequireApproval) | (_, Effect::Block) => {}
    }
    if !stops_no_less(&before.when, &after.when, review.draft) {
        ways.add(SCOPE, "may no longer stop some calls: its condition changes");
    }
}

fn compare_exception(review: &Review<'_>, before: Option<&Rule>, after: &Rule, ways: &mut Ways) {
    // What it lifted before stays as it was, unless it is now true of more calls.
    let unchanged = before.filter(|before| permits_no_more(&before.when, &after.when, review.draft));
    let mut lifted = Vec::new();
    for id in after.lifts.iter() {
        // A restriction that was not in force stopped nothing.
        let Some(restriction) = review.base.rules.get(id).filter(|rule| is_restriction(rule)) else { continue };
        if !unchanged.is_some_and(|before| before.lifts(restriction)) {
            lifted.push(id);
        }
    }
    if !lifted.is_empty() {
        ways.add(SCOPE, format!("makes a new or wider exception to {}", named(&lifted)));
    }
}

pub(crate) fn compare_limit(review: &Review<'_>, (before, _): Sides<pb::Limit>, ways: &mut Ways) {
    let Some(pb::Limit {
        id,
        // Compared below, as compiled.
        enabled: _,
        when: _,
        per: _,
        window: _,
        max: _,
        max_json: _,
        sum: _,
        // No decision reads these.
        name: _,
        version: _,
    }) = before
    else {
        return;
    };
    // A limit that was not in force stopped nothing.
    let Some(before) = review.base.limits.get(&id) else { return };
    let Some(after) = review.draft.limits.get(&id) else {
        return ways.add(SCOPE, "goes away: it is deleted or disabled");
    };
    if after.max > before.max {
        ways.add(SCOPE, format!("gets a higher max, {} for {}", after.max, before.max));
    }
    if after.window < before.window {
        ways.add(SCOPE, "gets a shorter window");
    }
    if after.per != before.per || after.sum != before.sum {
        ways.add(SCOPE, "counts differently, and starts again from nothing");
    }
    if !stops_no_less(&before.when, &after.when, review.draft) {
        ways.add(SCOPE, "may no longer count some calls: its condition changes");
    }
}
