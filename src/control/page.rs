//! One page of a list.

use prost::Message;

use crate::model::{Error, Result};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;
/// Clients refuse replies over 4 MiB by default.
const MAX_PAGE_BYTES: usize = 2 << 20;

/// Collects one page, and notices whether another follows.
pub(crate) struct Page<T> {
    pub items: Vec<T>,
    pub is_followed: bool,
    size: usize,
    bytes: usize,
}

impl<T: Message> Page<T> {
    pub(crate) fn new(page_size: u32) -> Self {
        let size = if page_size == 0 { DEFAULT_PAGE } else { MAX_PAGE.min(page_size as usize) };
        Self { items: Vec::new(), is_followed: false, size, bytes: 0 }
    }

    /// Returns false, without the item, once the page is full.
    pub(crate) fn offer(&mut self, item: T) -> bool {
        self.bytes += item.encoded_len();
        self.is_followed = self.items.len() == self.size || (self.bytes > MAX_PAGE_BYTES && !self.items.is_empty());
        self.items.extend((!self.is_followed).then_some(item));
        !self.is_followed
    }
}

pub(crate) fn bad_token() -> Error {
    Error::invalid("page_token", "is not one that an earlier page gave")
}

/// The key that a page's token holds, in hex.
pub(crate) fn key_in(page_token: &str) -> Result<String> {
    hex::decode(page_token).ok().and_then(|key| String::from_utf8(key).ok()).ok_or_else(bad_token)
}
