//! Lints a bundle and runs its tests, against the live registry.

use std::mem;

use super::plan::{candidate_bundle, require_full_view};
use crate::{
    control::{Caller, Control},
    model::{Result, names::scope::Scope, pb},
    policy::{bundle::tests, lint},
};

pub(crate) fn review(
    control: &Control,
    caller: &Caller,
    request: pb::ReviewBundleRequest,
) -> Result<pb::ReviewBundleReply> {
    let base = control.read(caller, Scope::AdminRead)?;
    let pb::ReviewBundleRequest { bundle, prune, prune_all, keep, force } = request;
    let Some(mut bundle) = bundle.filter(|bundle| *bundle != pb::Bundle::default()) else {
        require_full_view(caller)?;
        let findings = lint::stored(&base).into_iter().map(pb::Finding::from).collect();
        return Ok(pb::ReviewBundleReply { findings, ..Default::default() });
    };
    let tests = mem::take(&mut bundle.tests);
    let rule_ids = bundle.rules.iter().map(|rule| rule.id.clone()).collect();
    let apply = pb::ApplyRequest { bundle: Some(bundle), prune, prune_all, keep, force, ..Default::default() };
    let (applied, outcome) = candidate_bundle(&base, caller, apply)?;
    let mut results = tests::run(&outcome.snapshot, &tests)?;
    // Other bundles' rules are for their own tests to reach.
    results.never_true = &results.never_true & &rule_ids;
    let findings = outcome.warnings.into_iter().map(pb::Finding::from).collect();
    Ok(pb::ReviewBundleReply { findings, drift: applied.drift, ..results.into() })
}
