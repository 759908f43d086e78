//! What the stored formats have in common.

use crate::model::{Error, Result};

pub(crate) type Hash = [u8; 32];

/// Refuses data that a later version of Remit wrote.
pub(crate) fn check_format(what: impl std::fmt::Display, found: u32, supported: u32) -> Result<()> {
    if found <= supported {
        return Ok(());
    }
    Err(Error::unavailable(format!(
        "{what} has format version {found}, and this Remit reads up to {supported}; upgrade Remit"
    )))
}
