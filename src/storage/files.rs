//! Files that survive a crash, and that only their owner can read.

use std::{
    fs::{DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use tempfile::NamedTempFile;

use crate::model::{Error, Result, error::Doing, text::BOM};

pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing(format_args!("create {}", path.display()))
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A key, a password or the like, without what editors put around it.
pub fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).doing(format_args!("read {}", path.display()))?;
    Ok(text.trim_start_matches(BOM).trim().to_owned())
}

pub fn sync_dir(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Replaces `path` atomically and durably with a file of mode 0600, which comes back open at its end.
pub fn write_private(path: &Path, content: &[u8]) -> Result<File> {
    let write = || {
        let mut file = NamedTempFile::new_in(parent(path))?;
        file.write_all(content)?;
        persist(file, path)
    };
    write().doing(format_args!("write {}", path.display()))
}

/// Gives a finished temporary file its name, durably.
pub fn persist(file: NamedTempFile, path: &Path) -> io::Result<File> {
    file.as_file().sync_all()?;
    let file = file.persist(path)?;
    sync_dir(parent(path))?;
    Ok(file)
}

/// Holds `path` against other processes for as long as the returned file is open.
pub fn lock(path: &Path) -> Result<File> {
    let file = File::create(path).doing(format_args!("open {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::unavailable(format!(
            "{} is in use by another Remit; stop it, or choose another --data-dir",
            parent(path).display()
        ))),
        Err(TryLockError::Error(error)) => Err(error).doing(format_args!("lock {}", path.display())),
    }
}
