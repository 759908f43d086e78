//! Bytes that have arrived, counted against the budget.

use bytes::{Buf, Bytes, BytesMut};

use super::admission::budget::{Hold, NoRoom};

pub(crate) struct Buffer {
    bytes: BytesMut,
    hold: Hold,
}

impl Buffer {
    #[inline]
    pub(crate) fn new(hold: Hold) -> Self {
        Self { bytes: BytesMut::new(), hold }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    /// An empty buffer on the same terms.
    pub(crate) fn another(&self) -> Self {
        Self::new(self.hold.another())
    }

    /// Room doubles as bytes really arrive, so announcing a large message takes none. It stops doubling at `expected`.
    #[inline]
    pub(crate) fn append(&mut self, data: Bytes, expected: usize) -> Result<(), NoRoom> {
        if self.bytes.is_empty() {
            // This copies nothing when `data` has its memory to itself.
            self.bytes = data.into();
            return self.hold.resize(self.bytes.capacity());
        }
        let needed = self.bytes.len() + data.len();
        if needed > self.bytes.capacity() {
            let capacity = (needed * 2).min(expected).max(needed);
            self.hold.resize(capacity)?;
            let earlier = std::mem::replace(&mut self.bytes, BytesMut::with_capacity(capacity));
            self.bytes.extend_from_slice(&earlier);
        }
        self.bytes.extend_from_slice(&data);
        Ok(())
    }

    /// Moves past bytes that have been used.
    #[inline]
    pub(crate) fn skip(&mut self, count: usize) {
        self.bytes.advance(count);
        if self.bytes.is_empty() {
            self.clear();
        }
    }

    /// Takes up to `most` bytes from the front.
    #[inline]
    pub(crate) fn take(&mut self, most: usize) -> Bytes {
        if self.bytes.len() > most {
            return self.bytes.split_to(most).freeze();
        }
        self.hold.release();
        std::mem::take(&mut self.bytes).freeze()
    }

    pub(crate) fn clear(&mut self) {
        self.bytes = BytesMut::new();
        self.hold.release();
    }

    pub(crate) fn into_parts(self) -> (Bytes, Hold) {
        (self.bytes.freeze(), self.hold)
    }
}
