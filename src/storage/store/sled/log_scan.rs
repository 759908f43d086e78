//! Reads the files of sled 0.34.7 without changing them, which sled itself cannot do. Numbers are little-endian.
//!
//! ```text
//! db      = segment*                              512 KiB each, in any order; one that is free may be all zeros
//! segment = crc:u32 start:i64 stable:i64 message*
//! message = crc:u32 kind:u8 length:varint segment_number:varint page:varint body
//! ```
//!
//! `start` is the segment's position in the log, and `stable` how much of the log had been written when it began.
//! Only checksums are read here, never a message's meaning.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    ops::Range,
    path::Path,
};

use bytes::Buf;

use super::database::DATA_FILE;

const SEGMENT_BYTES: usize = 512 << 10;
const SEGMENT_HEADER_BYTES: usize = 20;
/// No message starts in the last bytes of a segment.
const UNUSED_END_BYTES: usize = 32;
const CRC_BYTES: usize = 4;
/// What follows a snapshot's content: its length and its checksum.
const SNAPSHOT_TRAILER_BYTES: usize = 12;

const KIND_NOTHING: u8 = 0;
const KIND_END_OF_SEGMENT: u8 = 2;
const KIND_START_OF_BATCH: u8 = 3;

pub(crate) struct LogScan {
    /// The position in the log up to which sled will find it whole.
    pub end: u64,
    pub file_bytes: u64,
    /// Something that is wrong, but may be in a part that is no longer used.
    pub doubt: Option<String>,
    /// By position in the log.
    segments: BTreeMap<u64, Segment>,
}

struct Segment {
    /// Where it is in the file.
    offset: u64,
    stable: u64,
    /// How far its messages are whole. `SEGMENT_BYTES` if all are, and it is closed.
    whole_bytes: usize,
    /// Where the last batch that can be found in it starts, even past damage.
    last_batch: Option<usize>,
}

impl LogScan {
    pub(crate) fn of(dir: &Path) -> io::Result<Self> {
        let mut scan = Self { end: 0, file_bytes: 0, doubt: None, segments: BTreeMap::new() };
        scan.read_segments(&File::open(dir.join(DATA_FILE))?)?;
        let in_snapshot = scan.read_small_files(dir)?;
        // As sled does: what lies before this is taken to be whole, and the rest ends at its first break.
        let stable = scan.segments.values().map(|segment| segment.stable).fold(in_snapshot, u64::max);
        let tail = stable - stable % SEGMENT_BYTES as u64;
        for (_, segment) in scan.segments.range(..tail).filter(|(_, it)| it.whole_bytes < SEGMENT_BYTES) {
            scan.doubt = Some(damaged_at(segment.offset + segment.whole_bytes as u64));
        }
        scan.end = tail;
        while let Some(segment) = scan.segments.get(&scan.end) {
            scan.end += segment.whole_bytes as u64;
        }
        if scan.end < in_snapshot || scan.end == 0 {
            scan.doubt = Some(format!("its file {DATA_FILE} is damaged or cut short"));
        }
        Ok(scan)
    }

    /// Whether a batch starts after the end. One starts only when the one before is durable, so no crash does that.
    pub(crate) fn goes_on_after_its_end(&self) -> bool {
        let is_after_end = |start: u64, batch: usize| start + batch as u64 > self.end;
        self.segments.iter().any(|(start, segment)| segment.last_batch.is_some_and(|it| is_after_end(*start, it)))
    }

    /// The parts of the file that hold the log from `position` to its end.
    pub(crate) fn file_ranges_from(&self, position: u64) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        for (start, segment) in self.segments.range(..self.end) {
            let first = segment.offset + position.saturating_sub(*start);
            ranges.push(first..self.file_bytes.min(segment.offset + segment.whole_bytes as u64));
        }
        ranges.retain(|range| !range.is_empty());
        ranges
    }

    fn read_segments(&mut self, file: &File) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(SEGMENT_BYTES);
        let zeros = vec![0; SEGMENT_BYTES];
        while file.take(SEGMENT_BYTES as u64).read_to_end(&mut bytes)? > 0 {
            let offset = self.file_bytes;
            let is_in_order = match read_segment(&bytes, offset) {
                Some((start, segment)) => self.segments.insert(start, segment).is_none(),
                None => zeros.starts_with(&bytes),
            };
            if !is_in_order {
                self.doubt = Some(damaged_at(offset));
            }
            self.file_bytes += bytes.len() as u64;
            bytes.clear();
        }
        Ok(())
    }

    /// Checks `conf` and the latest snapshot, and returns the position in the log up to which that goes.
    fn read_small_files(&mut self, dir: &Path) -> io::Result<u64> {
        let mut latest = None;
        for entry in fs::read_dir(dir)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let position = name.strip_prefix("snap.").and_then(|digits| u64::from_str_radix(digits, 16).ok());
            latest = latest.max(position.map(|position| (position, name)));
        }
        let snapshot = latest.as_ref().map(|(_, name)| (name.as_str(), SNAPSHOT_TRAILER_BYTES));
        for (name, trailer_bytes) in [("conf", CRC_BYTES)].into_iter().chain(snapshot) {
            let content = match fs::read(dir.join(name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
                content => content?,
            };
            if !ends_in_its_checksum(&content, trailer_bytes) {
                self.doubt = Some(format!("its file {name} is damaged"));
            }
        }
        Ok(latest.map_or(0, |(position, _)| position))
    }
}

fn damaged_at(offset: u64) -> String {
    format!("its file {DATA_FILE} is damaged at byte {offset}")
}

fn crc(parts: &[&[u8]]) -> u32 {
    let mut crc = flate2::Crc::new();
    for part in parts {
        crc.update(part);
    }
    crc.sum()
}

fn ends_in_its_checksum(file: &[u8], trailer_bytes: usize) -> bool {
    let content = file.len().checked_sub(trailer_bytes).and_then(|length| file.get(..length));
    content.zip(file.last_chunk()).is_some_and(|(content, stored)| crc(&[content]) == u32::from_le_bytes(*stored))
}

/// The segment and its position in the log, unless its header is damaged.
fn read_segment(bytes: &[u8], offset: u64) -> Option<(u64, Segment)> {
    let mut header = bytes.get(..SEGMENT_HEADER_BYTES)?;
    if !header.get_u32_le() != crc(&[header]) {
        return None;
    }
    let start = u64::try_from(header.get_i64_le() ^ i64::MAX).ok()?;
    let stable = u64::try_from(header.get_i64_le() ^ i64::MAX).unwrap_or(0);
    let message_at = |position: usize| read_message(bytes.get(position..)?, start / SEGMENT_BYTES as u64);

    let (mut position, mut last_batch) = (SEGMENT_HEADER_BYTES, None);
    while let Some(message) = message_at(position) {
        if message.kind == KIND_START_OF_BATCH {
            last_batch = Some(position);
        }
        position = if message.kind == KIND_END_OF_SEGMENT { SEGMENT_BYTES } else { position + message.bytes };
    }
    let whole_bytes = if position >= SEGMENT_BYTES - UNUSED_END_BYTES { SEGMENT_BYTES } else { position };

    let kinds_after_break = (whole_bytes..).zip(bytes.get(whole_bytes + CRC_BYTES..).unwrap_or_default());
    for (position, kind) in kinds_after_break {
        if *kind == KIND_START_OF_BATCH && message_at(position).is_some() {
            last_batch = Some(position);
        }
    }
    Some((start, Segment { offset, stable, whole_bytes, last_batch }))
}

struct Message {
    kind: u8,
    /// With its header.
    bytes: usize,
}

/// The message at the start of `bytes`, if it is whole and not left over from the segment's earlier use.
fn read_message(bytes: &[u8], segment_number: u64) -> Option<Message> {
    let mut rest = bytes;
    let stored_crc = !rest.try_get_u32_le().ok()?;
    let kind = rest.try_get_u8().ok()?;
    let (length, number, _page) = (read_varint(&mut rest)?, read_varint(&mut rest)?, read_varint(&mut rest)?);
    if kind == KIND_NOTHING || number != segment_number {
        return None;
    }
    let header_bytes = bytes.len() - rest.len();
    let body = rest.get(..usize::try_from(length).ok()?)?;
    let is_whole = crc(&[body, bytes.get(CRC_BYTES..header_bytes)?]) == stored_crc;
    is_whole.then_some(Message { kind, bytes: header_bytes + body.len() })
}

fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let first = u64::from(bytes.try_get_u8().ok()?);
    match first {
        0..=240 => Some(first),
        241..=248 => Some(240 + 256 * (first - 241) + u64::from(bytes.try_get_u8().ok()?)),
        249 => Some(2288 + u64::from(bytes.try_get_u16().ok()?)),
        _ => bytes.try_get_uint_le(first as usize - 247).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_of_each_length() {
        let cases: [(&[u8], _); 6] = [
            (&[240], Some(240)),
            (&[241, 1], Some(241)),
            (&[249, 1, 0], Some(2544)),
            (&[250, 0, 0, 2], Some(131_072)),
            (&[255; 9], Some(u64::MAX)),
            (&[251, 0], None),
        ];
        for (mut bytes, number) in cases {
            assert_eq!(read_varint(&mut bytes), number);
        }
    }
}
