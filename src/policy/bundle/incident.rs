//! A bundle's tests must pass, with one exception. A revocation made in an incident must keep neither the server from
//! starting nor the next change from being applied, so a test that it makes fail only earns a warning.

use super::{
    apply_with,
    options::{Drift, Options},
    tests,
};
use crate::{
    model::{Result, pb},
    policy::transaction::Transaction,
};

/// Refuses a write unless its tests pass, or else fail only by being stopped, and pass once others' changes are undone
/// in one of the ways that `undoings` gives.
pub(crate) fn require_passing(
    transaction: &mut Transaction<'_>,
    bundle: &pb::Bundle,
    tests: &[pb::Test],
    drift: &[String],
    undoings: &[Options],
) -> Result<()> {
    // A draft with a fault in it must not be asked anything.
    transaction.report.result()?;
    tests::require_own_agents(transaction, tests)?;
    let refusal = match tests::run(&transaction.draft, tests) {
        Ok(results) => match results.refusal(drift) {
            None => return Ok(()),
            Some(refusal) if results.failures().any(|failure| failure.may_be_milder) => return Err(refusal),
            Some(refusal) => refusal,
        },
        // Its sessions may be those of an agent that someone has deleted.
        Err(malformed) => malformed,
    };
    if !undoings.iter().any(|options| passes_as_written(transaction, bundle, tests, options)) {
        return Err(refusal);
    }
    for problem in refusal.problems.into_iter().filter(|problem| problem.place.starts_with("tests")) {
        let message = format!("{}, through a change made outside the bundle", problem.message);
        transaction.report.warn(&problem.place, message);
    }
    Ok(())
}

fn passes_as_written(
    transaction: &Transaction<'_>,
    bundle: &pb::Bundle,
    tests: &[pb::Test],
    options: &Options,
) -> bool {
    let options = Options { drift: Drift::IsOverwritten, ..options.clone() };
    let trial = Transaction::simulate(transaction.base, transaction.now, |trial| {
        apply_with(trial, bundle.clone(), &options)?;
        trial.report.result()?;
        tests::run(&trial.draft, tests)?.refusal(&[]).map_or(Ok(()), Err)
    });
    trial.is_ok()
}
