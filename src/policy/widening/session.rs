//! How a change to a session widens access. A call in a new session is compared with the same call outside any.

use super::{
    grants::{self, Holder},
    review::{Review, Sides, Ways, is_later},
};
use crate::{
    engine::registry::reads::Input,
    model::{names::scope::Scope, pb, time::Millis},
};

const SCOPE: Scope = Scope::SessionManage;
/// Without one of its configs, a session's calls fall back on the agent's.
const HOLDER: Holder = Holder { scope: Scope::AgentManageCapabilities, shares_configs: true };

pub(crate) fn compare(review: &Review<'_>, sides: Sides<pb::Session>, ways: &mut Ways) {
    match sides {
        (None, None) => {}
        (None, Some(after)) => {
            grants::compare(review, HOLDER, &[], &after.capabilities, ways);
            if review.reads(&Input::FewerMarks) {
                ways.add(SCOPE, "starts without the marks of its agent's other sessions");
            }
            if review.reads(&Input::Session) {
                ways.add(SCOPE, "has budgets of its own");
            }
        }
        (Some(before), None) => {
            let was_live = Millis::expiry(before.expires_at) > review.now;
            if was_live && review.draft.agent(&before.agent_id).is_some() && review.reads(&Input::FewerMarks) {
                ways.add(SCOPE, "ends, and any marks on it stop restricting its agent");
            }
        }
        (Some(before), Some(after)) => compare_fields(review, &before, &after, ways),
    }
}

fn compare_fields(review: &Review<'_>, before: &pb::Session, after: &pb::Session, ways: &mut Ways) {
    let pb::Session { id: _, agent_id, capabilities, delegation_id, expires_at, version: _ } = before;
    if *agent_id != after.agent_id || *delegation_id != after.delegation_id {
        ways.add(SCOPE, "gets another agent or delegation");
    }
    if is_later(after.expires_at, *expires_at) {
        ways.add(SCOPE, "lasts longer");
        // Its grants last as long as it does, so more time is a new grant of each.
        let kept: Vec<_> = after.capabilities.iter().filter(|it| capabilities.contains(it)).cloned().collect();
        grants::compare(review, HOLDER, &[], &kept, ways);
    } else if is_later(*expires_at, after.expires_at) && review.reads(&Input::FewerMarks) {
        ways.add(SCOPE, "ends sooner, and so do any marks on it");
    }
    grants::compare(review, HOLDER, capabilities, &after.capabilities, ways);
}
