//! Appends blocks to the newest segment, starts new ones, and deletes the oldest.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{
    Entries, Mirror, Retention,
    logged::Logged,
    open_segment::OpenSegment,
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

pub(crate) struct Writer {
    dir: PathBuf,
    retention: Retention,
    end: Link,
    /// A segment from an earlier run is never written again, so nothing in it is overwritten, torn or not.
    current: Option<OpenSegment>,
    block: Vec<u8>,
    reserve: Reserve,
    mirror: Option<Mirror>,
    /// Lines that stdout has not taken yet.
    lines: Vec<u8>,
    _lock: File,
}

impl Writer {
    pub(crate) fn open(dir: &Path, retention: Retention, mirror: Option<Mirror>) -> Result<Self> {
        files::create_private_dir(dir)?;
        let lock = files::lock(&dir.with_extension("lock"))?;
        let last = segment::list(dir)?.last().map(|first| Segment::open(dir, *first)).transpose()?.flatten();
        let mut end = last.as_ref().map(Segment::end).transpose()?.unwrap_or_default();
        if let Some(Segment { path, .. }) = &last {
            // A kill leaves its end in the kernel's cache, and the new segment is about to follow on from that.
            File::open(path).and_then(|file| file.sync_data()).doing(format_args!("sync {}", path.display()))?;
        }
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

    pub(crate) fn last_number(&self) -> u64 {
        self.end.number
    }

    /// Removes from `entries` all that it could write.
    pub(crate) fn write(&mut self, entries: &mut Entries) -> Result<()> {
        let mut result = self.write_blocks(entries);
        if result.is_err() && self.reserve.give_up() {
            result = self.write_blocks(entries);
        }
        let lines = self.write_lines().doing("write the decision log to stdout");
        result.and_then(|()| self.reserve.take_back()).and(lines)
    }

    fn write_blocks(&mut self, entries: &mut Entries) -> Result<()> {
        let block_bytes = BLOCK_BYTES.min(self.retention.segment_bytes as usize);
        let (mut index, mut records) = (entries.index.as_slice(), entries.bytes.as_slice());
        let mut result = Ok(());
        while !index.is_empty() {
            let (count, size) = first_block(index, block_bytes);
            let (block_index, later_index) = index.split_at(count);
            let (block_records, later_records) = records.split_at(size);
            result = self.write_block(block_index, block_records);
            if result.is_err() {
                break;
            }
            (index, records) = (later_index, later_records);
        }
        let (written_count, written_bytes) = (entries.index.len() - index.len(), entries.bytes.len() - records.len());
        entries.index.drain(..written_count);
        entries.bytes.drain(..written_bytes);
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
        let segment_bytes = self.retention.segment_bytes;
        if self.current.as_ref().is_some_and(|segment| !segment.takes_more(segment_bytes)) {
            // The next segment follows on from this one's end, so that must be durable first.
            self.sync()?;
            self.current = None;
        }
        let segment = match self.current.take() {
            Some(segment) => segment,
            None => self.start_segment()?,
        };
        let hash = segment::encode_block(&mut self.block, &self.end.hash, index, records);
        let appended = self.current.insert(segment).append(&self.block);
        appended.doing(format_args!("write the decision log in {}", self.dir.display()))?;
        self.end = Link { number: self.end.number + index.len() as u64, hash };
        if let Some(mirror) = &self.mirror {
            let mut rest = records;
            for entry in index {
                if let Some(logged) = rest.split_off(..entry.length as usize).and_then(Logged::read) {
                    mirror(&logged, &mut self.lines);
                }
            }
        }
        Ok(())
    }

    pub(crate) fn sync(&mut self) -> Result<()> {
        let synced = self.current.as_mut().map_or(Ok(()), OpenSegment::sync);
        synced.doing(format_args!("sync the decision log in {}", self.dir.display()))
    }

    pub(crate) fn sync_if_due(&mut self) -> Result<()> {
        if self.current.as_ref().is_some_and(OpenSegment::is_sync_due) { self.sync() } else { Ok(()) }
    }

    /// A segment that already has this name holds no whole block, so replacing it loses nothing.
    fn start_segment(&self) -> Result<OpenSegment> {
        self.make_room()?;
        OpenSegment::create(segment::path(&self.dir, self.end.number + 1), &segment::file_header(&self.end.hash))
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

/// How many of these records fill a block of about `block_bytes`, and their size.
fn first_block(index: &[Entry], block_bytes: usize) -> (usize, usize) {
    let (mut count, mut size) = (0, 0);
    for entry in index {
        count += 1;
        size += entry.length as usize;
        if size >= block_bytes {
            break;
        }
    }
    (count, size)
}
