//! Lints a bundle and runs its tests, against the live registry.

use crate::{
    control::{Caller, Control},
    model::{Error, Result, pb},
};

pub fn review(
    _control: &Control,
    _caller: &Caller,
    _request: pb::ReviewBundleRequest,
) -> Result<pb::ReviewBundleReply> {
    Err(Error::unavailable("not implemented"))
}
