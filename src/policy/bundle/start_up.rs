//! The bundle that a server is started with.

use std::mem;

use prost::Message;
use sha2::{Digest, Sha256};

use super::{
    apply_with, capped, keys_of, leavers, listed,
    options::{Drift, Leavers, Options},
    ownership::{self, START_UP},
    tests,
};
use crate::{
    engine::Snapshot,
    model::{Error, Result, pb, schema::resource::Kind},
    policy::transaction::Transaction,
};

/// Where a store of format 1 has the digests of its start-up bundles: the latest as the request's, and the earlier
/// ones, end to end, as the reply.
const FORMAT_1_RECEIPT: &str = "start-up bundle";
const REMEMBERED_BUNDLES: usize = 100;
const SUPERSEDED: &str = "a replica has since started with a later one, which this would undo; give the later bundle, \
                          or to go back to this one, give it a top-level name that it has not had, such as \
                          `name: rollback-1`, or `remit apply --force` it first and delete what it lacks";

/// Whether other servers write to the same store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Alone,
    WithReplicas,
}

/// The revision at which a store of format 1 last took a start-up bundle, or 0.
pub fn last_in_format_1(snapshot: &Snapshot) -> u64 {
    snapshot.records.get::<pb::Receipt>(FORMAT_1_RECEIPT).map_or(0, |receipt| receipt.version)
}

/// Moves the digests that a store of format 1 has to where they are kept now.
pub fn upgrade(transaction: &mut Transaction<'_>) {
    let Some(receipt) = transaction.base.records.get::<pb::Receipt>(FORMAT_1_RECEIPT) else { return };
    let origin = pb::BundleOrigin {
        earlier_sha256: receipt.reply.chunks(Sha256::output_size()).map(<[u8]>::to_vec).collect(),
        sha256: receipt.request_sha256,
        predates_ownership: true,
        ..Default::default()
    };
    ownership::set_origin(transaction, START_UP, origin);
    transaction.remove(Kind::Receipt, FORMAT_1_RECEIPT);
}

/// What became of a start-up bundle.
pub enum Started {
    /// It is the one last given this way, or an earlier one that would change nothing. The lines name what is in force
    /// though it does not list it.
    Unchanged(Vec<String>),
    Applied(pb::ApplyReply),
}

/// Applies `bundle` unless it is the one last given this way.
pub fn apply(transaction: &mut Transaction<'_>, bundle: pb::Bundle, sharing: Sharing) -> Result<Started> {
    let sha256 = Sha256::digest(bundle.encode_to_vec()).to_vec();
    let last = ownership::origin(transaction.base, START_UP).unwrap_or_default();
    if last.sha256 == sha256 {
        let claimed = if last.predates_ownership { claim(transaction, &bundle)? } else { Vec::new() };
        ownership::set_origin(transaction, START_UP, pb::BundleOrigin { predates_ownership: false, ..last });
        return Ok(Started::Unchanged(claimed));
    }
    // During a rollout, a replica may restart with the bundle that the others have left behind.
    if sharing == Sharing::WithReplicas && last.earlier_sha256.contains(&sha256) {
        return check_superseded(transaction, bundle).map(Started::Unchanged);
    }
    let reply = apply_and_test(transaction, bundle, Leavers::Delete, |_| Ok(()))?;
    let earlier = [last.sha256].into_iter().filter(|latest| !latest.is_empty()).chain(last.earlier_sha256);
    let earlier_sha256 = earlier.take(REMEMBERED_BUNDLES).collect();
    ownership::set_origin(transaction, START_UP, pb::BundleOrigin { sha256, earlier_sha256, ..Default::default() });
    Ok(Started::Applied(pb::ApplyReply { widens: transaction.widens(), ..reply }))
}

/// `check` sees the reply before the bundle's tests are run.
fn apply_and_test(
    transaction: &mut Transaction<'_>,
    mut bundle: pb::Bundle,
    leavers: Leavers,
    check: impl FnOnce(&pb::ApplyReply) -> Result<()>,
) -> Result<pb::ApplyReply> {
    let tests = mem::take(&mut bundle.tests);
    let as_written = (!tests.is_empty()).then(|| bundle.clone());
    let reply = apply_with(transaction, bundle, &Options { leavers, ..Options::start_up() })?;
    check(&reply)?;
    if let Some(bundle) = as_written {
        check_tests(transaction, &bundle, &tests, &reply.drift)?;
    }
    Ok(reply)
}

/// Lets a replica start with an earlier bundle only if the policy is as that has it, apart from drift and added
/// restrictions, which it names. Nothing is stored: the later bundle's listings are the memory of what was revoked.
fn check_superseded(transaction: &mut Transaction<'_>, bundle: pb::Bundle) -> Result<Vec<String>> {
    let (staying, outcome) = Transaction::simulate(transaction.base, transaction.now, |trial| {
        let staying = leavers::only_restrictions(trial, &keys_of(&bundle), START_UP, SUPERSEDED)?;
        apply_and_test(trial, bundle, Leavers::Mention, |reply| match reply.created + reply.updated + reply.deleted {
            0 => Ok(()),
            _ => Err(Error::invalid("bundle", SUPERSEDED)),
        })?;
        Ok(staying)
    })?;
    transaction.report.warnings.extend(outcome.warnings);
    transaction.report.warn("", "a replica has since started with a later bundle, so this one is not applied");
    Ok(capped(staying))
}

/// Takes ownership for a bundle that an earlier release applied just as it is, and changes no entry. What was taken
/// for its own and is not listed left it under that release, which kept it in force: it is disowned, and named.
fn claim(transaction: &mut Transaction<'_>, bundle: &pb::Bundle) -> Result<Vec<String>> {
    let options = Options { leavers: Leavers::Disown, ..Options::start_up() };
    let mut ownership = Vec::new();
    leavers::settle(transaction, &keys_of(bundle), &options, &mut ownership)?;
    listed::claim(&bundle.mcp_servers, START_UP, transaction);
    listed::claim(&bundle.capabilities, START_UP, transaction);
    listed::claim(&bundle.tools, START_UP, transaction);
    listed::claim(&bundle.agents, START_UP, transaction);
    listed::claim(&bundle.rules, START_UP, transaction);
    listed::claim(&bundle.limits, START_UP, transaction);
    Ok(capped(ownership))
}

/// The tests must pass, with one exception. A revocation or a BLOCK made in an incident must not keep the server from
/// starting, so a test that such a change makes fail only earns a warning.
fn check_tests(
    transaction: &mut Transaction<'_>,
    bundle: &pb::Bundle,
    tests: &[pb::Test],
    drift: &[String],
) -> Result<()> {
    transaction.report.result()?;
    let refusal = match tests::run(&transaction.draft, tests) {
        Ok(results) => match results.refusal(drift) {
            None => return Ok(()),
            Some(refusal) if results.failures().any(|failure| failure.may_be_milder) => return Err(refusal),
            Some(refusal) => refusal,
        },
        // Its sessions may be those of an agent that someone has deleted.
        Err(malformed) => malformed,
    };
    if !passes_as_written(transaction, bundle, tests) {
        return Err(refusal);
    }
    for problem in refusal.problems.into_iter().filter(|problem| problem.place.starts_with("tests")) {
        transaction
            .report
            .warn(&problem.place, format!("{}, through a change made outside the bundle", problem.message));
    }
    Ok(())
}

/// Whether the tests pass with others' changes undone: with their own entries gone too, or else left.
fn passes_as_written(transaction: &Transaction<'_>, bundle: &pb::Bundle, tests: &[pb::Test]) -> bool {
    [Leavers::DeleteAll, Leavers::Delete].into_iter().any(|leavers| {
        let options = Options { leavers, drift: Drift::IsOverwritten, ..Options::start_up() };
        let trial = Transaction::simulate(transaction.base, transaction.now, |trial| {
            apply_with(trial, bundle.clone(), &options)?;
            tests::require_passing(trial, tests, &[])
        });
        trial.is_ok()
    })
}
