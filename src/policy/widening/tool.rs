//! How a change to a tool widens access.

use super::review::{Review, Sides, Ways, named, only_in};
use crate::{
    engine::{
        Snapshot,
        registry::{compiled::input_schema::is_discovered, reads::Input},
    },
    model::{
        names::scope::Scope,
        pb::{self, RiskLevel, tool::Status},
        text::quoted,
    },
    policy::in_use,
};

pub(crate) fn compare(review: &Review<'_>, sides: Sides<pb::Tool>, ways: &mut Ways) {
    match sides {
        // No agent was authorized for it, so its route can only take requests away from tools that allowed them.
        (None, _) => {}
        (Some(before), None) => give_up_route(review, &before, ways),
        (Some(before), Some(after)) => compare_fields(review, &before, &after, ways),
    }
}

fn compare_fields(review: &Review<'_>, before: &pb::Tool, after: &pb::Tool, ways: &mut Ways) {
    let pb::Tool {
        id,
        key,
        required_capability,
        endpoint,
        risk,
        status,
        destinations,
        destination_arguments,
        input_schema,
        marks,
        route,
        mcp_server,
        approved_fingerprint,
        approval_ignores,
        check_arguments,
        // A definition is in force only once it is approved, which changes `approved_fingerprint`.
        definition: _,
        fingerprint: _,
        // No decision reads these.
        name: _,
        record_arguments: _,
        version: _,
    } = before;
    // While no agent is authorized, no call can get a milder answer. It is reported for whoever will authorize one.
    let is_in_use = in_use::tool(review.base, key);
    let scope = if is_in_use { Scope::ToolAuthorize } else { Scope::ToolManage };

    if *id != after.id || *mcp_server != after.mcp_server {
        ways.add(scope, "is replaced by another with its key");
    }
    if *status != after.status && after.status() == Status::Enabled {
        ways.add(if before.status() == Status::Pending { Scope::ToolAuthorize } else { scope }, "is enabled");
    }
    if *approved_fingerprint != after.approved_fingerprint {
        ways.add(Scope::ToolAuthorize, "gets another approved definition");
    }
    if *required_capability != after.required_capability {
        let capability = quoted(&after.required_capability);
        ways.add(scope, format!("requires another capability, {capability}, so other rules may apply to it"));
        if is_in_use && needs_high_risk(review.base, key) && !needs_high_risk(review.draft, key) {
            ways.add(Scope::GrantHighRisk, "no longer requires a high-risk capability");
        }
    }
    if *risk != after.risk && review.reads(&Input::ToolRisk) {
        ways.add(scope, "gets another risk, which the policy reads");
    }

    if *endpoint != after.endpoint {
        ways.add(scope, "gets another endpoint");
    }
    if *route != after.route {
        if after.route.is_some() {
            ways.add(scope, "gets another route");
        }
        give_up_route(review, before, ways);
    }
    // With no destinations it could reach any host already.
    if !destinations.is_empty() {
        compare_destinations(scope, destinations, destination_arguments, after, ways);
    }

    if checks_arguments(review.base, key) {
        // A sync must always be able to record what a server lists. No call passes until that is approved.
        let awaits_approval = after.status() != Status::Enabled && after.fingerprint != after.approved_fingerprint;
        let is_servers_own = is_discovered(before) && is_discovered(after);
        let is_sync = awaits_approval && is_servers_own && *check_arguments == after.check_arguments;
        let scope = if is_sync { Scope::ToolManage } else { scope };
        if !checks_arguments(review.draft, key) {
            ways.add(scope, "no longer has its arguments checked against a schema");
        } else if *input_schema != after.input_schema {
            ways.add(scope, "may accept more arguments: its schema changes");
        }
    }
    let ignored = only_in(&after.approval_ignores, approval_ignores);
    if !ignored.is_empty() {
        ways.add(scope, format!("lets a call differ from the approved one in {}", named(&ignored)));
    }

    let (dropped, added) = (only_in(marks, &after.marks), only_in(&after.marks, marks));
    if !dropped.is_empty() {
        ways.add(scope, format!("leaves fewer marks: no longer {}", named(&dropped)));
    }
    // As in "no refund before an identity check".
    if !added.is_empty() && review.reads(&Input::MoreMarks) {
        ways.add(scope, format!("leaves a new mark, {}, which may lift a restriction", named(&added)));
    }
}

fn compare_destinations(scope: Scope, hosts: &[String], arguments: &[String], after: &pb::Tool, ways: &mut Ways) {
    if after.destinations.is_empty() {
        return ways.add(scope, "may reach any host");
    }
    let new_hosts = only_in(&after.destinations, hosts);
    if !new_hosts.is_empty() {
        ways.add(scope, format!("may reach more hosts: {}", named(&new_hosts)));
    }
    if !only_in(arguments, &after.destination_arguments).is_empty() {
        ways.add(scope, "has fewer of its arguments checked as destinations");
    } else if !only_in(&after.destination_arguments, arguments).is_empty() {
        // A call that was refused for naming no destination can name one there.
        ways.add(scope, "takes its destination from another argument too");
    }
}

/// A route also keeps its requests from the routes behind it, even when its own tool is open to nobody.
fn give_up_route(review: &Review<'_>, before: &pb::Tool, ways: &mut Ways) {
    let compiled = review.base.tool(&before.key).and_then(|tool| tool.route.as_deref());
    let Some((route, compiled)) = before.route.as_ref().zip(compiled) else { return };
    if let Some(heir) = review.hosts().heir_of_route(&before.key, route, compiled) {
        let what = "gives up its route, so its requests may match another tool's route";
        ways.add(Scope::ToolAuthorize, format!("{what}, and be decided as calls to {}", quoted(heir)));
    }
}

fn needs_high_risk(snapshot: &Snapshot, key: &str) -> bool {
    snapshot.tool(key).is_some_and(|tool| snapshot.catalog.risk(tool.capability) == RiskLevel::High)
}

fn checks_arguments(snapshot: &Snapshot, key: &str) -> bool {
    snapshot.tool(key).is_some_and(|tool| tool.checks_arguments())
}
