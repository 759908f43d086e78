//! How a change to an API key or a signing key widens access.

use super::review::{Sides, Ways, is_later, named, only_in};
use crate::model::{names::scope::Scope, pb};

const SCOPE: Scope = Scope::KeyManage;

pub(crate) fn compare_api_key(sides: Sides<pb::ApiKey>, ways: &mut Ways) {
    let (before, after) = match sides {
        (_, None) => return,
        (None, Some(after)) => return ways.add(SCOPE, format!("is new, and has {}", named(&after.scopes))),
        (Some(before), Some(after)) => (before, after),
    };
    let pb::ApiKey { id: _, name: _, scopes, agents, expires_at, secret_sha256, version: _ } = &before;
    let added = only_in(&after.scopes, scopes);
    if !added.is_empty() {
        ways.add(SCOPE, format!("gains {}", named(&added)));
    }
    // With no agents listed, it covered all of them already.
    if !agents.is_empty() && (after.agents.is_empty() || !only_in(&after.agents, agents).is_empty()) {
        ways.add(SCOPE, "covers more agents");
    }
    if is_later(after.expires_at, *expires_at) {
        ways.add(SCOPE, "lasts longer");
    }
    if *secret_sha256 != after.secret_sha256 {
        ways.add(SCOPE, "gets another secret");
    }
}

pub(crate) fn compare_signing_key(sides: Sides<pb::SigningKey>, ways: &mut Ways) {
    // Remit makes a new one itself and shows it to nobody. Deleting one ends its passports.
    let (Some(before), Some(after)) = sides else { return };
    let pb::SigningKey { id: _, public_key, private_key, created_at: _, expires_at, version: _ } = &before;
    if *public_key != after.public_key || *private_key != after.private_key {
        ways.add(SCOPE, "is replaced by another with its id");
    }
    if is_later(after.expires_at, *expires_at) {
        ways.add(SCOPE, "lasts longer");
    }
}
