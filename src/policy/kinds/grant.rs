//! The grants of an agent or a session.

use foldhash::HashMap;

use super::capability;
use crate::{
    engine::Snapshot,
    model::{pb, report::Placed},
    policy::transaction::Transaction,
};

/// Spells out ids, and drops empty configs and exact repeats.
pub(crate) fn prepare(grants: &mut Vec<pb::Grant>, snapshot: &Snapshot) {
    let mut seen = HashMap::default();
    grants.retain_mut(|grant| {
        capability::spell_out(&mut grant.r#ref, snapshot);
        grant.config.take_if(|config| config.fields.is_empty());
        seen.insert(grant.r#ref.clone(), grant.clone()).as_ref() != Some(grant)
    });
}

pub(crate) fn link(grants: &[pb::Grant], transaction: &mut Transaction<'_>) {
    for (index, grant) in grants.iter().enumerate() {
        transaction.item("capabilities", index, |transaction| capability::ensure("", &grant.r#ref, transaction));
    }
}
