//! The segment that is being written, and how much of it is durable.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

use crate::{model::Result, storage::files};

const SYNC_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct OpenSegment {
    path: PathBuf,
    file: File,
    /// To the end of its last whole block.
    length: u64,
    durability: Durability,
    /// A part of a block may follow `length`, so nothing more is appended.
    append_failed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Durability {
    Synced,
    UnsyncedSince(Instant),
    /// The kernel reports a failure once. A second fsync would succeed, and write nothing of what the first lost.
    SyncFailed,
}

impl OpenSegment {
    pub(crate) fn create(path: PathBuf, header: &[u8]) -> Result<Self> {
        let file = files::write_private(&path, header)?;
        Ok(Self { path, file, length: header.len() as u64, durability: Durability::Synced, append_failed: false })
    }

    pub(crate) fn takes_more(&self, segment_bytes: u64) -> bool {
        self.length < segment_bytes && !self.append_failed && self.durability != Durability::SyncFailed
    }

    pub(crate) fn append(&mut self, block: &[u8]) -> io::Result<()> {
        if self.durability == Durability::Synced {
            self.durability = Durability::UnsyncedSince(Instant::now());
        }
        if let Err(error) = self.file.write_all_at(block, self.length) {
            self.append_failed = true;
            // If this fails too, the segment ends in a torn block, as after a crash.
            let _ = self.file.set_len(self.length);
            return Err(error);
        }
        self.length += block.len() as u64;
        Ok(())
    }

    pub(crate) fn is_sync_due(&self) -> bool {
        match self.durability {
            Durability::Synced => false,
            Durability::UnsyncedSince(since) => since.elapsed() >= SYNC_EVERY,
            Durability::SyncFailed => true,
        }
    }

    pub(crate) fn sync(&mut self) -> io::Result<()> {
        let result = match self.durability {
            Durability::Synced => Ok(()),
            Durability::UnsyncedSince(_) => self.file.sync_data(),
            Durability::SyncFailed => self.write_anew(),
        };
        self.durability = if result.is_ok() { Durability::Synced } else { Durability::SyncFailed };
        result
    }

    /// Replaces the file with a copy, all of which is written. If the kernel has already dropped a part of it, a
    /// check of the chain names the records.
    fn write_anew(&mut self) -> io::Result<()> {
        let mut content = Vec::new();
        File::open(&self.path)?.take(self.length).read_to_end(&mut content)?;
        let copy = NamedTempFile::new_in(files::parent(&self.path))?;
        copy.as_file().write_all_at(&content, 0)?;
        self.file = files::persist(copy, &self.path)?;
        Ok(())
    }
}
