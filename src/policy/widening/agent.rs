//! How a change to an agent widens access.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    grants::{self, Holder},
    reach::callable_tools,
    review::{Review, Sides, Ways, named, only_in},
};
use crate::{
    engine::registry::reads::Input,
    model::{
        names::scope::Scope,
        pb::{self, agent::Status},
        schema::resource::Kind,
    },
    policy::change::{Sort, Widening},
};

pub(crate) fn compare(review: &Review<'_>, sides: Sides<pb::Agent>, ways: &mut Ways) {
    match sides {
        // Its sessions and delegations go with it, and a namesake inherits nothing.
        (_, None) => {}
        // A new agent can do nothing but what it is granted and authorized for, whatever its other fields say.
        (None, Some(after)) => {
            let holder = Holder { scope: Scope::AgentManage, shares_configs: false };
            grants::compare(review, holder, &[], &after.capabilities, ways);
            compare_tools(review, &[], &after, ways);
        }
        (Some(before), Some(after)) => compare_fields(review, &before, &after, ways),
    }
}

fn compare_fields(review: &Review<'_>, before: &pb::Agent, after: &pb::Agent, ways: &mut Ways) {
    let pb::Agent {
        id,
        workspace_id,
        environment_id,
        labels,
        status,
        capabilities,
        tools,
        public_key,
        identities,
        require_passport,
        require_delegation,
        passport_epoch,
        // It is stored under this, so both sides have the same.
        name: _,
        // No decision reads these.
        system_prompt: _,
        version: _,
    } = before;
    let scope = Scope::AgentManageCapabilities;

    if *id != after.id {
        ways.add(Scope::AgentManage, "is made anew, without its marks and with fresh budgets");
    }
    if *status != after.status && after.status() == Status::Active {
        ways.add(Scope::AgentManage, "is no longer suspended");
    }

    if *workspace_id != after.workspace_id && review.reads(&Input::Workspace) {
        ways.add(scope, "gets another workspace, which the policy reads");
    }
    if *environment_id != after.environment_id && review.reads(&Input::Environment) {
        ways.add(scope, "gets another environment, which the policy reads");
    }
    compare_labels(review, labels, &after.labels, ways);

    if *capabilities != after.capabilities {
        let has_sessions = review.draft.records.owned_by(id).iter().any(|(kind, _)| *kind == Kind::Session);
        let holder = Holder { scope, shares_configs: has_sessions };
        grants::compare(review, holder, capabilities, &after.capabilities, ways);
    }
    compare_tools(review, tools, after, ways);

    if *public_key != after.public_key {
        ways.add(scope, "gets another public key");
    }
    // A workload that loses its identity can act only through a passport, which it could have sent from anywhere.
    let new_identities = only_in(&after.identities, identities);
    if !new_identities.is_empty() {
        ways.add(scope, format!("can be spoken for by {}", named(&new_identities)));
    }
    if *require_passport == Some(true) && !after.require_passport() {
        ways.add(scope, "no longer needs a passport");
    }
    if *require_delegation == Some(true) && !after.require_delegation() {
        ways.add(scope, "no longer needs a delegation");
    }
    if after.passport_epoch < *passport_epoch {
        ways.add(scope, "gets back passports that had ended");
    }
}

fn compare_labels(
    review: &Review<'_>,
    before: &BTreeMap<String, String>,
    after: &BTreeMap<String, String>,
    ways: &mut Ways,
) {
    let mut changed = BTreeSet::new();
    for key in before.keys().chain(after.keys()) {
        if before.get(key) != after.get(key) && review.reads(&Input::Label(key.into())) {
            changed.insert(key);
        }
    }
    if !changed.is_empty() {
        let what =
            format!("gets another value for the label {}, which the policy reads", named(&Vec::from_iter(changed)));
        ways.add(Scope::AgentManageCapabilities, what);
    }
}

fn compare_tools(review: &Review<'_>, before: &[String], after: &pb::Agent, ways: &mut Ways) {
    let gained = only_in(&after.tools, before);
    if gained.is_empty() {
        return;
    }
    let callable = review.draft.agent(&after.name).map(|it| callable_tools(review.draft, it)).unwrap_or_default();
    let (ready, dormant): (Vec<_>, Vec<_>) =
        gained.into_iter().partition(|key| callable.binary_search(&key.as_str()).is_ok());
    if !ready.is_empty() {
        let what = format!("can now call {}", named(&ready));
        ways.push(Widening { what, scopes: vec![Scope::ToolAuthorize], sort: Sort::Reach });
    }
    if !dormant.is_empty() {
        let what = "which it cannot call yet, but could once a session or a later change lets it";
        ways.add(Scope::ToolAuthorize, format!("is authorized for {}, {what}", named(&dormant)));
    }
}
