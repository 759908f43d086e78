//! The layout of a segment file. All numbers are big-endian.
//!
//! ```text
//! file   = "REMITLOG" format:u32 previous_hash:32 block*         named <first record's number>.log
//! block  = count:u32 size:u32 earliest:i64 latest:i64 checksum:u32 slot{count} record{count} hash:32
//! slot   = length:u32 agent_tag:u32 checksum:u32
//! ```
//!
//! A block's hash is the BLAKE3 of the block without it, keyed with the previous hash. The chain proves that
//! nothing changed; checksums then point at the record; tags let a query skip the block unread.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use bytes::{Buf, BufMut};

use super::record::{Entry, short_hash};
use crate::{
    model::{Error, Result, error::Doing, time::Millis},
    storage::format::{Hash, check_format},
};

const MAGIC: &[u8; 8] = b"REMITLOG";
const FORMAT: u32 = 1;
const FILE_HEADER_BYTES: usize = 8 + 4 + 32;
const BLOCK_HEADER_BYTES: usize = 28;
const SLOT_BYTES: usize = 12;
const HASH_BYTES: usize = 32;

/// A point in the chain: the number of a record, and the hash of the block that ends with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    pub number: u64,
    pub hash: Hash,
}

pub fn path(dir: &Path, first_number: u64) -> PathBuf {
    dir.join(format!("{first_number:020}.log"))
}

/// The number of each segment's first record, in order.
pub fn list(dir: &Path) -> Result<Vec<u64>> {
    let names = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let names: Vec<_> = names.doing(format_args!("read {}", dir.display()))?;
    let numbers = names.iter().filter_map(|name| name.to_str()?.strip_suffix(".log")?.parse().ok());
    let mut numbers: Vec<u64> = numbers.filter(|number| (1..1 << 62).contains(number)).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

pub fn file_header(previous: &Hash) -> Vec<u8> {
    [MAGIC.as_slice(), &FORMAT.to_be_bytes(), previous].concat()
}

/// Replaces `out` with a block of these records, and returns its hash.
pub(super) fn encode_block(out: &mut Vec<u8>, previous: &Hash, index: &[Entry], records: &[u8]) -> Hash {
    out.clear();
    out.put_u32(index.len() as u32);
    out.put_u32(records.len() as u32);
    out.put_i64(index.iter().map(|entry| entry.time.0).min().unwrap_or(0));
    out.put_i64(index.iter().map(|entry| entry.time.0).max().unwrap_or(0));
    out.put_u32(short_hash(out));
    let mut rest = records;
    for entry in index {
        let record = rest.split_off(..entry.length as usize).unwrap_or_default();
        out.extend_from_slice([entry.length, entry.agent_tag, short_hash(record)].map(u32::to_be_bytes).as_flattened());
    }
    out.extend_from_slice(records);
    let hash: Hash = blake3::keyed_hash(previous, out).into();
    out.extend_from_slice(&hash);
    hash
}

/// Where a block is and what it spans, from its header alone.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    offset: u64,
    size: usize,
    pub first_number: u64,
    pub count: usize,
    pub earliest: Millis,
    pub latest: Millis,
}

impl Block {
    pub fn last_number(&self) -> u64 {
        self.first_number + self.count as u64 - 1
    }
}

pub struct Slot {
    length: u32,
    pub agent_tag: u32,
    pub checksum: u32,
}

fn slots(bytes: &[u8]) -> impl Iterator<Item = Slot> {
    let slot = |mut it: &[u8]| Slot { length: it.get_u32(), agent_tag: it.get_u32(), checksum: it.get_u32() };
    bytes.chunks_exact(SLOT_BYTES).map(slot)
}

/// A whole block, read.
pub struct Content(Block, Vec<u8>);

impl Content {
    /// Each record with its number.
    pub fn records(&self) -> impl Iterator<Item = (u64, Slot, &[u8])> {
        let body = self.1.get(BLOCK_HEADER_BYTES..).unwrap_or_default();
        let (index, mut rest) = body.split_at_checked(self.0.count * SLOT_BYTES).unwrap_or_default();
        (self.0.first_number..).zip(slots(index)).map(move |(number, slot)| {
            let record = rest.split_off(..slot.length as usize).unwrap_or_default();
            (number, slot, record)
        })
    }

    pub fn stored_hash(&self) -> Hash {
        self.1.last_chunk().copied().unwrap_or_default()
    }

    pub fn follows(&self, previous: &Hash) -> bool {
        self.1.split_last_chunk::<HASH_BYTES>().is_some_and(|(body, hash)| blake3::keyed_hash(previous, body) == *hash)
    }
}

pub struct Segment {
    pub path: PathBuf,
    file: File,
    /// Where the chain stood before this segment.
    pub start: Link,
    pub blocks: Vec<Block>,
    pub tail: Tail,
}

/// What follows a segment's last whole block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    Nothing,
    /// The start of a block, or zeros, as after a crash in mid-write.
    Torn,
    /// This many bytes that no crash leaves. Records may well be hidden in them.
    Damaged(u64),
}

impl Segment {
    /// `None` if retention has just removed it.
    pub fn open(dir: &Path, first_number: u64) -> Result<Option<Self>> {
        let path = path(dir, first_number);
        let reading = format!("read {}", path.display());
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.doing(&reading)?,
        };
        let mut header = [0; FILE_HEADER_BYTES];
        let Some(mut header) = (&file).read_exact(&mut header).ok().and(header.strip_prefix(MAGIC)) else {
            return Err(Error::unavailable(format!("{} is not a decision log segment; move it away", path.display())));
        };
        check_format(path.display(), header.get_u32(), FORMAT)?;
        let start = Link { number: first_number - 1, hash: header.try_into().unwrap_or_default() };
        let (blocks, tail) = find_blocks(&file, first_number).doing(&reading)?;
        Ok(Some(Self { path, file, start, blocks, tail }))
    }

    pub fn read(&self, block: Block) -> Result<Content> {
        Ok(Content(block, self.read_at(block.offset, block.size)?))
    }

    pub fn has_tag(&self, block: Block, agent_tag: u32) -> Result<bool> {
        let index = self.read_at(block.offset + BLOCK_HEADER_BYTES as u64, block.count * SLOT_BYTES)?;
        Ok(slots(&index).any(|slot| slot.agent_tag == agent_tag))
    }

    /// Where the chain stands after this segment, by its own account.
    pub fn end(&self) -> Result<Link> {
        let end = |last: &Block| Ok(Link { number: last.last_number(), hash: self.read(*last)?.stored_hash() });
        self.blocks.last().map_or(Ok(self.start), end)
    }

    fn read_at(&self, offset: u64, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.file.read_exact_at(&mut bytes, offset).doing(format_args!("read {}", self.path.display()))?;
        Ok(bytes)
    }
}

fn find_blocks(file: &File, mut first_number: u64) -> io::Result<(Vec<Block>, Tail)> {
    let (mut offset, end) = (FILE_HEADER_BYTES as u64, file.metadata()?.len());
    let (mut reader, mut blocks) = (BufReader::new(file), Vec::new());
    while offset + BLOCK_HEADER_BYTES as u64 <= end {
        let mut header = [0; BLOCK_HEADER_BYTES];
        reader.read_exact(&mut header)?;
        if header.split_last_chunk().is_none_or(|(fields, sum)| short_hash(fields) != u32::from_be_bytes(*sum)) {
            let is_zeros = header.iter().all(|byte| *byte == 0) && reader.bytes().all(|byte| matches!(byte, Ok(0)));
            return Ok((blocks, if is_zeros { Tail::Torn } else { Tail::Damaged(end - offset) }));
        }
        let mut header = header.as_slice();
        let count = header.get_u32() as usize;
        let size = BLOCK_HEADER_BYTES + count * SLOT_BYTES + header.get_u32() as usize + HASH_BYTES;
        if count == 0 || offset + size as u64 > end {
            break;
        }
        let (earliest, latest) = (Millis(header.get_i64()), Millis(header.get_i64()));
        blocks.push(Block { offset, size, first_number, count, earliest, latest });
        reader.seek_relative((size - BLOCK_HEADER_BYTES) as i64)?;
        offset += size as u64;
        first_number += count as u64;
    }
    Ok((blocks, if offset < end { Tail::Torn } else { Tail::Nothing }))
}
