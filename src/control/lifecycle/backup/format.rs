//! The backup file. All numbers are big-endian.
//!
//! ```text
//! file  = "REMITBAK" format:u32 frame* end
//! frame = kind:u8 name_length:u32 value_length:u32 name value
//! ```
//!
//! The last frame's value is the BLAKE3 of all the bytes before that frame.

use std::io::{self, Read, Write};

use bytes::{Buf, BufMut};

use crate::{
    model::{Error, Result, error::Doing},
    storage::format::check_format,
};

const MAGIC: &[u8; 8] = b"REMITBAK";
/// Format 1 has the same frames, and records as a store of format 1 has them.
const FORMAT: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    End = 0,
    /// The registry's revision. The rest of its head follows from the events.
    Revision = 1,
    Event = 2,
    Record = 3,
    LedgerRecord = 4,
    Segment = 5,
}

const PARTS: [Part; 6] = [Part::End, Part::Revision, Part::Event, Part::Record, Part::LedgerRecord, Part::Segment];

pub struct Writer<W> {
    out: W,
    hasher: blake3::Hasher,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Result<Self> {
        let mut writer = Self { out, hasher: blake3::Hasher::new() };
        writer.write(&[MAGIC, &FORMAT.to_be_bytes()])?;
        Ok(writer)
    }

    pub fn frame(&mut self, part: Part, name: &str, value: &[u8]) -> Result<()> {
        let mut header = vec![part as u8];
        header.put_u32(name.len() as u32);
        header.put_u32(value.len() as u32);
        self.write(&[&header, name.as_bytes(), value])
    }

    pub fn finish(mut self) -> Result<()> {
        self.frame(Part::End, "", self.hasher.finalize().as_bytes())?;
        self.out.flush().doing("write the backup")
    }

    fn write(&mut self, pieces: &[&[u8]]) -> Result<()> {
        pieces
            .iter()
            .try_for_each(|piece| self.hasher.write_all(piece).and(self.out.write_all(piece)))
            .doing("write the backup")
    }
}

pub fn starts_as_a_backup(mut input: impl Read) -> bool {
    let mut start = [0; MAGIC.len()];
    input.read_exact(&mut start).is_ok() && start == *MAGIC
}

/// Gives `visit` each frame. Only a result of `Ok` says that the frames were whole.
pub fn read(mut input: impl Read, mut visit: impl FnMut(Part, String, Vec<u8>) -> Result<()>) -> Result<()> {
    let damaged = || Error::invalid("", "the backup is cut short or damaged");
    let mut hasher = blake3::Hasher::new();
    // Reads as far as the file goes, so a damaged length allocates no more than that.
    let mut take = |length: u32, hasher: &mut blake3::Hasher| {
        let mut bytes = Vec::new();
        io::copy(&mut input.by_ref().take(length.into()), &mut bytes).doing("read the backup")?;
        hasher.update(&bytes);
        if bytes.len() == length as usize { Ok(bytes) } else { Err(damaged()) }
    };
    let start = take(MAGIC.len() as u32 + 4, &mut hasher).unwrap_or_default();
    let mut format = start.strip_prefix(MAGIC).ok_or_else(|| Error::invalid("", "this is not a Remit backup"))?;
    check_format("the backup", format.get_u32(), FORMAT)?;
    loop {
        let (hash, header) = (hasher.finalize(), take(9, &mut hasher)?);
        let mut header = header.as_slice();
        let part = *PARTS.get(usize::from(header.get_u8())).ok_or_else(damaged)?;
        let (name_length, value_length) = (header.get_u32(), header.get_u32());
        let name = String::from_utf8(take(name_length, &mut hasher)?).map_err(|_| damaged())?;
        match (part, take(value_length, &mut hasher)?) {
            (Part::End, value) => return if hash == *value { Ok(()) } else { Err(damaged()) },
            (part, value) => visit(part, name, value)?,
        }
    }
}
