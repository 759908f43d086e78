//! Files that survive a crash, and that only their owner can read.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};

use tempfile::NamedTempFile;

use crate::model::{Error, Result, error::Doing, secret, text::BOM};

/// The mode bits that let anyone but the owner in.
const OTHERS: u32 = 0o077;

/// Makes the folder and any that are missing above it, durably.
pub(crate) fn create_private_dir(path: &Path) -> Result<()> {
    let create = || {
        let missing: Vec<_> = path.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()).collect();
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        missing.into_iter().try_for_each(|made| sync_dir(parent(made)))
    };
    create().doing(format_args!("create {}", path.display()))
}

/// Opens a file whose content does not matter, and makes it with mode 0600 if it is not there.
pub(crate) fn create_empty(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Takes from a file or a folder every right that others than its owner have.
pub(crate) fn make_private(path: &Path) -> io::Result<()> {
    let mode = fs::metadata(path)?.permissions().mode();
    if mode & OTHERS == 0 { Ok(()) } else { fs::set_permissions(path, PermissionsExt::from_mode(mode & !OTHERS)) }
}

pub(crate) fn remove_dir_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A key, a password or the like, without what editors put around it.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).doing(format_args!("read {}", secret::file_in_message(path)))?;
    Ok(text.trim_start_matches(BOM).trim().to_owned())
}

pub(crate) fn sync_dir(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Replaces `path` atomically and durably with a file of mode 0600, which comes back open at its end.
pub(crate) fn write_private(path: &Path, content: &[u8]) -> Result<File> {
    let write = || {
        let mut file = NamedTempFile::new_in(parent(path))?;
        file.write_all(content)?;
        persist(file, path)
    };
    write().doing(format_args!("write {}", path.display()))
}

/// Gives a finished temporary file its name, durably.
pub(crate) fn persist(file: NamedTempFile, path: &Path) -> io::Result<File> {
    file.as_file().sync_all()?;
    let file = file.persist(path)?;
    sync_dir(parent(path))?;
    Ok(file)
}

/// Holds `path` against other processes for as long as the returned file is open.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let file = create_empty(path).doing(format_args!("open {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::unavailable(format!(
            "{} is in use by another Remit; stop it, or choose another --data-dir",
            parent(path).display()
        ))),
        Err(TryLockError::Error(error)) => Err(error).doing(format_args!("lock {}", path.display())),
    }
}
