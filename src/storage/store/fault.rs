//! Why a store's files cannot be used, and how to say so.

use std::{io, path::Path};

use crate::{
    model::{Error, ErrorKind},
    storage::files,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// The store does not hold all that was acknowledged, or cannot show that it does. Trying again will not help.
    #[error("{0}")]
    Damaged(String),
    /// The disk refused something, and may not the next time.
    #[error("{0}")]
    Disk(#[from] io::Error),
    /// Already worded for the operator.
    #[error("{0}")]
    Refused(#[from] Error),
}

impl Fault {
    pub(crate) fn damaged(cause: &str) -> Self {
        Self::Damaged(cause.into())
    }

    /// For a fault in `action`, such as "read", on the store in `dir`. Damage is of the kind `Conflict`.
    pub(crate) fn explain(self, action: &str, dir: &Path) -> Error {
        let (store, data_dir) = (dir.display(), files::parent(dir).display());
        match self {
            Self::Damaged(cause) => {
                let message = format!(
                    "cannot {action} the store in {store}: {cause}. Revoked keys, grants and spent budgets could be \
                     back, so Remit will not use it. Put its files back as they were, or restore a backup with \
                     `remit restore FILE --data-dir NEW_DIR`, or go on with what is left after \
                     `remit accept-loss --data-dir {data_dir}`"
                );
                Error::new(ErrorKind::Conflict, "", message)
            }
            Self::Disk(error) => Error::unavailable(format!("cannot {action} the store in {store}: {error}")),
            Self::Refused(error) => error,
        }
    }
}

impl From<sled::Error> for Fault {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Self::damaged("one of its files is cut short")
            }
            sled::Error::Io(error) => Self::Disk(original(error)),
            sled::Error::Unsupported(_) => Self::damaged("its file conf is damaged"),
            sled::Error::Corruption { .. } | sled::Error::ReportableBug(_) | sled::Error::CollectionNotFound(_) => {
                Self::damaged("a part of it cannot be read")
            }
        }
    }
}

/// sled copies an error by wrapping its debug form, such as `Os { code: 28, kind: StorageFull, ... }`.
fn original(error: io::Error) -> io::Error {
    if error.raw_os_error().is_some() {
        return error;
    }
    let text = error.to_string();
    let code = text.split_once("Os { code: ").and_then(|(_, rest)| rest.split_once(',')?.0.parse().ok());
    code.map_or_else(|| error.kind().into(), io::Error::from_raw_os_error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_sled_has_copied_reads_as_the_original() {
        let full = || io::Error::from_raw_os_error(28);
        let copied_twice = sled::Error::Io(full()).clone().clone();
        assert_eq!(Fault::from(copied_twice).to_string(), full().to_string());
    }
}
