//! A small file outside a store that says how far the store has come, so that going back is noticed.
//!
//! It is written after a commit is durable and before that is acknowledged, and is not synced. So it is never ahead
//! of its store. After a kill it is exact, and after a power cut it lags by what the kernel had not yet written.
//!
//! ```text
//! file = slot slot                                  512 bytes each, written in turn; numbers are big-endian
//! slot = "REMITWIT" format:u32 serial:u64 revision:u64 events:u64 hash:32 stamp:u64
//!        store_id:u64 digest:u64 log_end:u64 file_bytes:u64 zeros xxh3:u64
//! ```

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use super::{Head, fault::Fault};
use crate::storage::{files, format::check_format};

const MAGIC: &[u8; 8] = b"REMITWIT";
const FORMAT: u32 = 1;
/// There are two, so that a write which a power cut tears leaves the one before it.
const SLOT_BYTES: usize = 512;
const CHECKSUM_BYTES: usize = 8;

/// How far a store has come. A database that replicas share has only a head.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    pub head: Head,
    /// Random, and the same for the store's whole life.
    pub store_id: u64,
    /// Of all its records.
    pub digest: u64,
    pub extent: Extent,
}

/// How much of sled's data file is durable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    /// A position in sled's log, which only grows, although the file's parts are used again.
    pub log_end: u64,
    pub file_bytes: u64,
}

pub(crate) struct Witness {
    file: File,
    serial: u64,
    progress: Progress,
}

impl Witness {
    /// `None` if there is no such file. This changes nothing.
    pub(crate) fn open(path: &Path) -> Result<Option<Self>, Fault> {
        let file = match File::options().read(true).write(true).open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut bytes = Vec::new();
        (&file).take(2 * SLOT_BYTES as u64).read_to_end(&mut bytes)?;
        let whole: Vec<_> = bytes.as_chunks::<SLOT_BYTES>().0.iter().filter_map(checked_body).collect();
        // A later format may have no slot that this one can read.
        let versioned = if whole.is_empty() { vec![bytes.as_slice()] } else { whole.clone() };
        for slot in versioned {
            let format = slot.strip_prefix(MAGIC).and_then(|mut rest| rest.try_get_u32().ok());
            check_format(path.display(), format.unwrap_or_default(), FORMAT)?;
        }
        match whole.into_iter().filter_map(decode).max_by_key(|(serial, _)| *serial) {
            Some((serial, progress)) => Ok(Some(Self { file, serial, progress })),
            None => Err(Fault::Damaged(format!("its witness {} is damaged", path.display()))),
        }
    }

    /// The store must be durable as far as `progress`.
    pub(crate) fn create(path: &Path, progress: Progress) -> Result<Self, Fault> {
        let file = files::write_private(path, &[encode(0, progress), encode(1, progress)].concat())?;
        Ok(Self { file, serial: 1, progress })
    }

    pub(crate) fn progress(&self) -> Progress {
        self.progress
    }

    /// The store must be durable as far as `progress`.
    pub(crate) fn advance(&mut self, progress: Progress) -> io::Result<()> {
        if progress != self.progress {
            let serial = self.serial + 1;
            self.file.write_all_at(&encode(serial, progress), serial % 2 * SLOT_BYTES as u64)?;
            (self.serial, self.progress) = (serial, progress);
        }
        Ok(())
    }
}

fn encode(serial: u64, progress: Progress) -> Vec<u8> {
    let Progress { head, store_id, digest, extent: Extent { log_end, file_bytes } } = progress;
    let mut slot = Vec::with_capacity(SLOT_BYTES);
    slot.put_slice(MAGIC);
    slot.put_u32(FORMAT);
    for number in [serial, head.revision, head.events] {
        slot.put_u64(number);
    }
    slot.put_slice(&head.hash);
    for number in [head.stamp, store_id, digest, log_end, file_bytes] {
        slot.put_u64(number);
    }
    slot.resize(SLOT_BYTES - CHECKSUM_BYTES, 0);
    slot.put_u64(xxh3_64(&slot));
    slot
}

fn checked_body(slot: &[u8; SLOT_BYTES]) -> Option<&[u8]> {
    let (body, checksum) = slot.split_last_chunk::<CHECKSUM_BYTES>()?;
    (xxh3_64(body) == u64::from_be_bytes(*checksum)).then_some(body)
}

fn decode(body: &[u8]) -> Option<(u64, Progress)> {
    let mut fields = body.strip_prefix(MAGIC)?.get(size_of_val(&FORMAT)..)?;
    let [serial, revision, events] = [(); 3].map(|()| fields.get_u64());
    let (hash, mut fields) = fields.split_first_chunk()?;
    let [stamp, store_id, digest, log_end, file_bytes] = [(); 5].map(|()| fields.get_u64());
    let head = Head { revision, events, hash: *hash, stamp };
    Some((serial, Progress { head, store_id, digest, extent: Extent { log_end, file_bytes } }))
}
