//! One file of the audit index.
//!
//! It is a run of sections, each of which is little-endian `u64`s followed by their XXH3 hash:
//!
//! | Section | Holds |
//! |---|---|
//! | header | [`FORMAT`], the first event's number, the count of events, the XXH3 of the last one's chain hash, the earliest and the latest time, and how many postings come before each bucket and after the last |
//! | times | each event's time |
//! | [`BUCKETS`] buckets | sorted postings: a term's hash, with an event's offset in the segment as its low 16 bits |
//!
//! A query reads the header, and the one bucket of each of its terms. Nothing is synced, since a file that a power cut
//! has spoilt fails its hashes and is made again.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    control::audit::terms::{Facet, Filter, Term, terms, time_of},
    model::{pb, time::Millis},
    storage::format::Hash,
};

/// A file of any other version is made again.
const FORMAT: u64 = 1;
pub(crate) const EVENTS: u64 = 1 << 14;
const BUCKETS: usize = 64;
const HEADER_WORDS: usize = 6 + BUCKETS + 1;
const OFFSET_BITS: u64 = 0xffff;
/// This bounds the memory that making a file takes. An event with more terms of a facet is listed under [`crowded`].
const MAX_TERMS_OF_A_FACET: usize = 64;

fn hash((facet, text): Term<'_>) -> u64 {
    xxh3_64_with_seed(text.as_bytes(), facet as u64) & !OFFSET_BITS
}

/// Stands for every term of the facet.
fn crowded(facet: Facet) -> u64 {
    hash((facet, "\0crowded"))
}

/// By the highest bits, so that sorted postings are in the order of their buckets.
fn bucket_of(posting: u64) -> usize {
    (posting >> (u64::BITS - BUCKETS.ilog2())) as usize
}

fn abridged(hash: Hash) -> u64 {
    xxh3_64(&hash)
}

/// A file whose header has been read. It holds no descriptor, since a query looks at every segment.
pub(crate) struct Segment {
    path: PathBuf,
    header: Header,
}

struct Header {
    start: u64,
    count: u64,
    last_hash: u64,
    earliest: Millis,
    latest: Millis,
    postings_before: Vec<u64>,
}

impl Header {
    fn read(file: &File) -> io::Result<Self> {
        match read_section(file, 0, HEADER_WORDS as u64)?.as_slice() {
            &[FORMAT, start, count @ 1..=EVENTS, last_hash, earliest, latest, ref postings_before @ ..] => {
                let [earliest, latest] = [earliest, latest].map(|time| Millis(time.cast_signed()));
                Ok(Self { start, count, last_hash, earliest, latest, postings_before: postings_before.into() })
            }
            _ => Err(io::Error::other("it has another format")),
        }
    }

    fn times(&self, file: &File) -> io::Result<Vec<u64>> {
        read_section(file, HEADER_WORDS as u64 + 1, self.count)
    }

    fn bucket(&self, file: &File, bucket: usize) -> io::Result<Vec<u64>> {
        let Some(&[before, through]) = self.postings_before.get(bucket..=bucket + 1) else { return Ok(Vec::new()) };
        let hashes_before = 2 + bucket as u64;
        read_section(file, HEADER_WORDS as u64 + self.count + before + hashes_before, through.saturating_sub(before))
    }

    /// The offsets of the events that may have one of these terms, in order.
    fn offsets_with_any(&self, file: &File, terms: &[Term<'_>]) -> io::Result<Vec<u64>> {
        let mut hashes: Vec<_> = terms.iter().flat_map(|&term| [hash(term), crowded(term.0)]).collect();
        hashes.sort_unstable();
        hashes.dedup();
        let mut offsets = Vec::new();
        for hash in hashes {
            let postings = self.bucket(file, bucket_of(hash))?;
            offsets.extend(postings.iter().filter(|it| *it & !OFFSET_BITS == hash).map(|it| it & OFFSET_BITS));
        }
        offsets.sort();
        offsets.dedup();
        Ok(offsets)
    }
}

impl Segment {
    pub(crate) fn open(path: PathBuf, start: u64) -> io::Result<Self> {
        let header = Header::read(&File::open(&path)?)?;
        if header.start == start { Ok(Self { path, header }) } else { Err(io::Error::other("it is another segment's")) }
    }

    pub(crate) fn start(&self) -> u64 {
        self.header.start
    }

    /// The number of the last event that it covers.
    pub(crate) fn last(&self) -> u64 {
        self.header.start + self.header.count - 1
    }

    pub(crate) fn ends_in(&self, hash: Hash) -> bool {
        self.header.last_hash == abridged(hash)
    }

    /// The numbers up to [`Self::last`] of the events that `filter` may admit, in order.
    pub(crate) fn matching(&self, filter: &Filter<'_>) -> io::Result<Vec<u64>> {
        let Header { start, count, earliest, latest, .. } = self.header;
        if latest < filter.times.start || earliest >= filter.times.end {
            return Ok(Vec::new());
        }
        // The file may have been replaced since by a longer one, whose sections lie elsewhere.
        let file = File::open(&self.path)?;
        let header = Header::read(&file)?;

        let mut offsets: Option<Vec<u64>> = None;
        for clause in &filter.clauses {
            let mut found = header.offsets_with_any(&file, clause)?;
            if let Some(so_far) = &offsets {
                // Both are in order, so one pass intersects them.
                let mut so_far = so_far.iter().peekable();
                found.retain(|offset| {
                    while so_far.next_if(|earlier| *earlier < offset).is_some() {}
                    so_far.peek() == Some(&offset)
                });
            }
            if found.is_empty() {
                return Ok(found);
            }
            offsets = Some(found);
        }
        let mut offsets = offsets.unwrap_or_else(|| (0..count).collect());
        // Clocks are set back, and replicas' clocks differ, so times are not in order.
        if !(filter.times.contains(&earliest) && filter.times.contains(&latest)) {
            let times = header.times(&file)?;
            let is_in_time = |time: &u64| filter.times.contains(&Millis(time.cast_signed()));
            offsets.retain(|&offset| times.get(offset as usize).is_some_and(is_in_time));
        }
        Ok(offsets.into_iter().filter(|offset| *offset < count).map(|offset| start + offset).collect())
    }

    /// Reads all of it, to add more events.
    pub(crate) fn reopen(self) -> io::Result<Builder> {
        let (file, header) = (File::open(&self.path)?, self.header);
        let mut postings = Vec::new();
        for bucket in 0..BUCKETS {
            postings.extend(header.bucket(&file, bucket)?);
        }
        Ok(Builder { start: header.start, last_hash: header.last_hash, times: header.times(&file)?, postings })
    }
}

/// A file in the making.
pub(crate) struct Builder {
    start: u64,
    last_hash: u64,
    times: Vec<u64>,
    postings: Vec<u64>,
}

impl Builder {
    pub(crate) fn new(start: u64) -> Self {
        Self { start, last_hash: 0, times: Vec::new(), postings: Vec::new() }
    }

    pub(crate) fn last(&self) -> u64 {
        self.start + self.times.len() as u64 - 1
    }

    /// Events come in order. One that the store has lost keeps its place, and has no terms.
    pub(crate) fn add(&mut self, number: u64, chain_hash: Hash, event: &pb::AuditEvent) {
        let offset = number - self.start;
        self.times.resize(offset as usize + 1, time_of(event).0.cast_unsigned());
        self.last_hash = abridged(chain_hash);
        let mut terms = terms(event);
        terms.sort_by_key(|(facet, _)| *facet as u8);
        for of_a_facet in terms.chunk_by(|one, other| one.0 == other.0) {
            match of_a_facet {
                [(facet, _), ..] if of_a_facet.len() > MAX_TERMS_OF_A_FACET => {
                    self.postings.push(crowded(*facet) | offset);
                }
                terms => self.postings.extend(terms.iter().map(|&term| hash(term) | offset)),
            }
        }
    }

    /// Replaces the file at `path` in one step.
    pub(crate) fn write(mut self, path: &Path) -> io::Result<()> {
        self.postings.sort();
        self.postings.dedup();
        let signed_times = || self.times.iter().map(|time| time.cast_signed());
        let [earliest, latest] = [signed_times().min(), signed_times().max()].map(Option::unwrap_or_default);
        let bounds: Vec<_> =
            (0..=BUCKETS).map(|bucket| self.postings.partition_point(|posting| bucket_of(*posting) < bucket)).collect();
        let count = self.times.len() as u64;
        let mut header =
            vec![FORMAT, self.start, count, self.last_hash, earliest.cast_unsigned(), latest.cast_unsigned()];
        header.extend(bounds.iter().map(|bound| *bound as u64));

        let mut bytes = Vec::new();
        put_section(&mut bytes, &header);
        put_section(&mut bytes, &self.times);
        for (&from, &to) in bounds.iter().zip(bounds.iter().skip(1)) {
            put_section(&mut bytes, self.postings.get(from..to).unwrap_or_default());
        }
        // One name for all, so that kills leave at most one such file behind.
        let unfinished = path.with_file_name("unfinished");
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&unfinished)?;
        let written = file.write_all(&bytes).and_then(|()| fs::rename(&unfinished, path));
        // On a full disk, the store needs the room more.
        written.inspect_err(|_| drop(fs::remove_file(&unfinished)))
    }
}

fn put_section(file: &mut Vec<u8>, words: &[u64]) {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    file.extend(&bytes);
    file.extend(xxh3_64(&bytes).to_le_bytes());
}

/// `position` and `length` are in words, and the length leaves out the hash.
fn read_section(file: &File, position: u64, length: u64) -> io::Result<Vec<u64>> {
    const WORD: usize = size_of::<u64>();
    let mut bytes = vec![0; (length as usize + 1) * WORD];
    file.read_exact_at(&mut bytes, position * WORD as u64)?;
    match bytes.split_last_chunk::<WORD>() {
        Some((words, hash)) if xxh3_64(words).to_le_bytes() == *hash => {
            Ok(words.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
        }
        _ => Err(io::Error::other("a section does not match its hash")),
    }
}
