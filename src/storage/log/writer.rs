//! Appends blocks to the newest segment, starts new ones, and deletes the oldest.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    Entries, Mirror, Retention,
    logged::Logged,
    record::Entry,
    reserve::Reserve,
    segment::{self, Link, Segment, Tail},
};
use crate::{
    model::{Result, error::Doing},
    storage::files,
};

const BLOCK_BYTES: usize = 128 << 10;
/// More than the fastest decisions come to between two writes.
const RESERVE_BYTES: u64 = 4 << 20;
const SYNC_EVERY: Duration = Duration::from_secs(1);

pub struct Writer {
    dir: PathBuf,
    retention: Retention,
    end: Link,
    /// The open segment and its length. One from an earlier run is never reopened, so nothing in it is
    /// ever overwritten, torn or not.
    current: Option<(File, u64)>,
    unsynced_since: Option<Instant>,
    block: Vec<u8>,
    reserve: Reserve,
    mirror: Option<Mirror>,
    /// Lines that stdout has not taken yet.
    lines: Vec<u8>,
    _lock: File,
}

impl Writer {
    pub fn open(dir: &Path, retention: Retention, mirror: Option<Mirror>) -> Result<Self> {
        files::create_private_dir(dir)?;
        let lock = files::lock(&dir.with_extension("lock"))?;
        let last = segment::list(dir)?.last().map(|first| Segment::open(dir, *first)).transpose()?.flatten();
        let mut end = last.as_ref().map(Segment::end).transpose()?.unwrap_or_default();
        if let Some(Segment { tail: Tail::Damaged(bytes), path, .. }) = last {
            tracing::error!(path = &*path.to_string_lossy(), "a decision log segment is damaged; it is kept as it is");
            // Past any number that the damaged part could hold, so the file stays and no number is used twice.
            end.number += bytes;
        }
        let mut writer = Self {
            dir: dir.into(),
            retention,
            end,
            current: None,
            unsynced_since: None,
            block: Vec::new(),
            reserve: Reserve::hold(dir.with_extension("reserve"), RESERVE_BYTES.min(retention.segment_bytes) as usize),
            mirror,
            lines: Vec::new(),
            _lock: lock,
        };
        // Now, so that a log that cannot be written stops the start and not the first decisions.
        writer.current = Some(writer.start_segment()?);
        Ok(writer)
    }

    pub fn last_number(&self) -> u64 {
        self.end.number
    }

    /// Removes from `entries` all that it could write.
    pub fn write(&mut self, entries: &mut Entries) -> Result<()> {
        let mut result = self.write_blocks(entries);
        if result.is_err() && self.reserve.give_up() {
            result = self.write_blocks(entries);
        }
        let lines = self.write_lines().doing("write the decision log to stdout");
        result.and_then(|()| self.reserve.take_back()).and(lines)
    }

    fn write_blocks(&mut self, entries: &mut Entries) -> Result<()> {
        let (mut index, mut records) = (entries.index.as_slice(), entries.bytes.as_slice());
        let mut result = Ok(());
        while !index.is_empty() && result.is_ok() {
            let (mut count, mut size) = (0, 0);
            for entry in index {
                (count, size) = (count + 1, size + entry.length as usize);
                if size >= BLOCK_BYTES.min(self.retention.segment_bytes as usize) {
                    break;
                }
            }
            let ((head, tail), (bytes, rest)) = (index.split_at(count), records.split_at(size));
            result = self.write_block(head, bytes).map(|()| (index, records) = (tail, rest));
        }
        let written = (entries.index.len() - index.len(), entries.bytes.len() - records.len());
        entries.index.drain(..written.0);
        entries.bytes.drain(..written.1);
        result
    }

    fn write_lines(&mut self) -> io::Result<()> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let mut stdout = io::stdout().lock();
        while !self.lines.is_empty() {
            let written = stdout.write(&self.lines)?;
            self.lines.drain(..written);
        }
        stdout.flush()
    }

    fn write_block(&mut self, index: &[Entry], records: &[u8]) -> Result<()> {
        if self.current.as_ref().is_some_and(|(_, length)| *length >= self.retention.segment_bytes) {
            self.sync(true)?;
            self.current = None;
        }
        let (file, length) = match self.current.take() {
            Some(current) => current,
            None => self.start_segment()?,
        };
        let hash = segment::encode_block(&mut self.block, &self.end.hash, index, records);
        if let Err(error) = file.write_all_at(&self.block, length) {
            // The next try starts a new segment, so a part of this block that cannot be cut off does no harm.
            let _ = file.set_len(length).and_then(|()| file.sync_data());
            return Err(error).doing(format_args!("write the decision log in {}", self.dir.display()));
        }
        self.current = Some((file, length + self.block.len() as u64));
        self.end = Link { number: self.end.number + index.len() as u64, hash };
        self.unsynced_since.get_or_insert_with(Instant::now);
        if let Some(mirror) = &self.mirror {
            let mut rest = records;
            let logged = index.iter().filter_map(|entry| Logged::read(rest.split_off(..entry.length as usize)?));
            logged.for_each(|logged| mirror(&logged, &mut self.lines));
        }
        Ok(())
    }

    /// Syncs if `now` is set, or if the oldest unsynced record has waited long enough.
    pub fn sync(&mut self, now: bool) -> Result<()> {
        if let Some((file, _)) = &self.current
            && self.unsynced_since.is_some_and(|since| now || since.elapsed() >= SYNC_EVERY)
        {
            file.sync_data().doing(format_args!("sync the decision log in {}", self.dir.display()))?;
            self.unsynced_since = None;
        }
        Ok(())
    }

    /// A segment that already has this name holds no whole block, so replacing it loses nothing.
    fn start_segment(&self) -> Result<(File, u64)> {
        self.make_room()?;
        let header = segment::file_header(&self.end.hash);
        let file = files::write_private(&segment::path(&self.dir, self.end.number + 1), &header)?;
        Ok((file, header.len() as u64))
    }

    /// Keeps the newest segment whatever its size, since it holds the end of the chain.
    fn make_room(&self) -> Result<()> {
        let mut total = self.retention.segment_bytes;
        for (age, first) in segment::list(&self.dir)?.into_iter().rev().enumerate() {
            let path = segment::path(&self.dir, first);
            total += fs::metadata(&path).map_or(0, |metadata| metadata.len());
            if age > 0 && total > self.retention.max_bytes {
                fs::remove_file(&path).doing(format_args!("remove {}", path.display()))?;
            }
        }
        Ok(())
    }
}
