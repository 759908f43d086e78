//! Lays out a document as its values arrive, within the limit on depth, and refuses a repeated key.

use std::hash::Hash;

use foldhash::HashSet;

use super::{Cursor, Document, Fault, Node, Str, Value};
use crate::model::text::{key_shape, quoted};

/// Up to this many keys, comparing every pair beats hashing.
const FEW_KEYS: usize = 16;
const USUAL_NODES: usize = 12;

pub(crate) struct Builder<'d, 'a> {
    pub document: &'d mut Document<'a>,
    depth: usize,
    max_depth: usize,
    /// The source is known to be ASCII, so no key borrowed from it needs looking at.
    is_ascii: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    text: Str<'a>,
    shape: u32,
}

impl Key<'_> {
    /// For the root, and for the elements of a list.
    pub(crate) const NONE: Self = Self { text: Str::Lent(""), shape: 0 };
}

/// A list or an object that is being filled.
pub(crate) struct Open {
    at: usize,
    ascii_keys: bool,
    /// A bit for each key's shape. Unless two keys share one, no shape is repeated.
    shapes: u64,
    shared_shapes: u64,
}

impl<'d, 'a> Builder<'d, 'a> {
    #[inline]
    pub(crate) fn new(document: &'d mut Document<'a>, max_depth: usize, is_ascii: bool) -> Self {
        document.nodes = Vec::with_capacity(USUAL_NODES);
        Self { document, depth: 0, max_depth, is_ascii }
    }

    #[inline(always)]
    pub(crate) fn key(&self, object: &mut Open, text: Str<'a>) -> Key<'a> {
        let key = self.document.text(text);
        object.ascii_keys &= (self.is_ascii && matches!(text, Str::Lent(_))) || key.is_ascii();
        let shape = key_shape(key);
        let bit = 1 << (shape.wrapping_mul(0x9E37_79B9) >> 26);
        object.shared_shapes |= object.shapes & bit;
        object.shapes |= bit;
        Key { text, shape }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, key: Key<'a>, value: Value<Str<'a>>) {
        self.document.nodes.push(Node { key: key.text, value, size: 1, shape: key.shape });
    }

    #[inline(always)]
    pub(crate) fn open(&mut self, key: Key<'a>, value: Value<Str<'a>>) -> Result<Open, Fault> {
        self.depth += 1;
        if self.depth > self.max_depth {
            return Err(too_deep(self.max_depth));
        }
        self.push(key, value);
        Ok(Open { at: self.document.nodes.len() - 1, ascii_keys: true, shapes: 0, shared_shapes: 0 })
    }

    #[inline(always)]
    pub(crate) fn close(&mut self, open: Open) -> Result<(), Fault> {
        self.depth -= 1;
        let size = self.document.nodes.len() - open.at;
        self.document.nodes.get_mut(open.at).into_iter().for_each(|node| node.size = size as u32);
        if open.ascii_keys && open.shared_shapes == 0 { Ok(()) } else { self.check_keys(&open) }
    }

    fn check_keys(&mut self, open: &Open) -> Result<(), Fault> {
        let keys = Cursor { document: self.document, at: open.at }.children();
        let shares_shapes = find_repeat(keys.clone().map(|key| key.node().shape)).is_some();
        if let Some(key) = shares_shapes.then(|| find_repeat(keys.map(Cursor::key))).flatten() {
            return Err(format!("the key {} appears twice in one object", quoted(key)));
        }
        let plain_keys = open.ascii_keys && !shares_shapes;
        self.document
            .nodes
            .get_mut(open.at)
            .into_iter()
            .for_each(|node| node.value = Value::Object { plain_keys, partial: false });
        Ok(())
    }
}

#[cold]
fn too_deep(limit: usize) -> Fault {
    format!("nested deeper than the limit of {limit}")
}

fn find_repeat<T: Copy + Eq + Hash>(mut items: impl Iterator<Item = T> + Clone) -> Option<T> {
    if items.clone().nth(FEW_KEYS).is_some() {
        let mut seen = HashSet::default();
        return items.find(|item| !seen.insert(*item));
    }
    std::iter::from_fn(|| Some((items.next()?, items.clone())))
        .find_map(|(item, mut later)| later.find(|it| *it == item))
}
