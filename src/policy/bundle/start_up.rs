//! The bundle that a server is started with.

use std::mem;

use prost::Message;
use sha2::{Digest, Sha256};

use super::{
    apply_with, capped, incident, keys_of, leavers, listed,
    options::{Leavers, Options},
    ownership::{self, START_UP},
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

/// Applies `bundle` unless it is the one last given this way. `default_name` is the one that its path gives it.
pub fn apply(
    transaction: &mut Transaction<'_>,
    bundle: pb::Bundle,
    default_name: &str,
    sharing: Sharing,
) -> Result<Started> {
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
    let name = if bundle.name.is_empty() { default_name } else { &bundle.name };
    let options = Options { also_called: Some(name.to_owned()), ..Options::start_up() };
    let reply = apply_and_test(transaction, bundle, &options, |_| Ok(()))?;
    let earlier = [last.sha256].into_iter().filter(|latest| !latest.is_empty()).chain(last.earlier_sha256);
    let earlier_sha256 = earlier.take(REMEMBERED_BUNDLES).collect();
    ownership::set_origin(transaction, START_UP, pb::BundleOrigin { sha256, earlier_sha256, ..Default::default() });
    Ok(Started::Applied(pb::ApplyReply { widens: transaction.widens(), ..reply }))
}

/// `check` sees the reply before the bundle's tests are run.
fn apply_and_test(
    transaction: &mut Transaction<'_>,
    mut bundle: pb::Bundle,
    options: &Options,
    check: impl FnOnce(&pb::ApplyReply) -> Result<()>,
) -> Result<pb::ApplyReply> {
    let tests = mem::take(&mut bundle.tests);
    let as_written = (!tests.is_empty()).then(|| bundle.clone());
    let reply = apply_with(transaction, bundle, options)?;
    check(&reply)?;
    if let Some(bundle) = as_written {
        // With others' own entries gone too, or else left.
        let undoings = [Leavers::DeleteAll, Leavers::Delete].map(|leavers| Options { leavers, ..options.clone() });
        incident::require_passing(transaction, &bundle, &tests, &reply.drift, &undoings)?;
    }
    Ok(reply)
}

/// Lets a replica start with an earlier bundle only if the policy is as that has it, apart from drift and added
/// restrictions, which it names. Nothing is stored: the later bundle's listings are the memory of what was revoked.
fn check_superseded(transaction: &mut Transaction<'_>, bundle: pb::Bundle) -> Result<Vec<String>> {
    let (staying, outcome) = Transaction::simulate(transaction.base, transaction.now, |trial| {
        let staying = leavers::only_restrictions(trial, &keys_of(&bundle), START_UP, SUPERSEDED)?;
        let options = Options { leavers: Leavers::Mention, ..Options::start_up() };
        apply_and_test(trial, bundle, &options, |reply| match reply.created + reply.updated + reply.deleted {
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
