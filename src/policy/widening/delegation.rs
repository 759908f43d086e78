//! How a change to a delegation widens access. A call under a new one is compared with the same call under none.

use super::{
    conditions::permits_no_more,
    review::{Review, Sides, Ways, is_later, named, only_in},
};
use crate::{
    engine::registry::reads::Input,
    model::{names::scope::Scope, pb},
};

const SCOPE: Scope = Scope::SessionManage;

pub(crate) fn compare(review: &Review<'_>, sides: Sides<pb::Delegation>, ways: &mut Ways) {
    match sides {
        // Calls under it are refused from now on, and so are those in a session that is bound to it.
        (_, None) => {}
        (None, Some(after)) => examine_new(review, &after, ways),
        (Some(before), Some(after)) => compare_fields(review, &before, &after, ways),
    }
}

/// A delegation grants nothing, but the policy may treat a delegated call more mildly.
fn examine_new(review: &Review<'_>, delegation: &pb::Delegation, ways: &mut Ways) {
    if review.draft.agent(&delegation.delegate).is_some_and(|agent| agent.require_delegation) {
        ways.add(SCOPE, "lets an agent act that needs a delegation to");
    }
    if review.reads(&Input::Delegation) || review.reads(&Input::FewerCapabilities) {
        ways.add(SCOPE, "gives its calls another authority, which the policy reads");
    }
    if !delegation.delegator_agent.is_empty() && review.reads(&Input::MoreMarks) {
        ways.add(SCOPE, "brings its delegator's marks, which may lift a restriction");
    }
}

fn compare_fields(review: &Review<'_>, before: &pb::Delegation, after: &pb::Delegation, ways: &mut Ways) {
    let pb::Delegation {
        id,
        delegator_agent,
        delegator_person,
        delegate,
        parent_id,
        capabilities,
        tool_ids,
        expires_at,
        // Compared below, as compiled.
        constraints: _,
        // Decisions read `tool_ids`.
        tools: _,
        version: _,
    } = before;

    let parties = [delegator_agent, delegator_person, delegate, parent_id];
    if parties != [&after.delegator_agent, &after.delegator_person, &after.delegate, &after.parent_id] {
        ways.add(SCOPE, "gets another delegator, delegate or parent");
    }
    if is_later(after.expires_at, *expires_at) {
        ways.add(SCOPE, "lasts longer");
    }

    let added = only_in(&after.capabilities, capabilities);
    if !added.is_empty() {
        ways.add(SCOPE, format!("passes on more capabilities: {}", named(&added)));
    }
    if !only_in(capabilities, &after.capabilities).is_empty() && review.reads(&Input::FewerCapabilities) {
        ways.add(SCOPE, "passes on fewer capabilities, and the policy restricts the holders of some");
    }
    // With no tools listed, it covered all of them already.
    if !tool_ids.is_empty() && (after.tool_ids.is_empty() || !only_in(&after.tool_ids, tool_ids).is_empty()) {
        ways.add(SCOPE, "covers more tools");
    }

    let compiled = review.base.delegation(id).zip(review.draft.delegation(id));
    if !compiled.is_some_and(|(old, new)| permits_no_more(&old.constraints, &new.constraints, review.draft)) {
        ways.add(SCOPE, "may permit more calls: its constraints change");
    }
}
