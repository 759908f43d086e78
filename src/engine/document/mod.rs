//! A JSON object, checked and laid out flat for lookups.
//!
//! Nodes stand in document order and each knows the size of its subtree, so a sibling is one jump away.
//! Text is borrowed from the request unless it held an escape. No object has a key twice.

mod build;
mod canonical;
mod from_struct;
mod from_text;
pub(crate) mod lookup;
mod recorded;
pub(crate) mod source;
pub(crate) mod validated;
pub(crate) mod wire;

use self::build::Builder;
pub use self::source::Json;
use crate::model::{
    condition::path::Key,
    text::{same, same_but_for_case},
};

/// In `record_arguments`, and in the log: all the arguments.
pub(crate) const EVERYTHING: &str = "*";

/// One value, without what is inside it.
#[derive(Clone, Copy, Debug)]
pub enum Value<T> {
    Null,
    Bool(bool),
    /// As written, so that no digit is lost.
    Number(T),
    /// From a protobuf `Struct`.
    Double(f64),
    Text(T),
    List,
    /// With `plain_keys`, all its keys are ASCII and no two have the same shape.
    /// A `partial` one may have had other members, which the decision log did not keep.
    Object {
        plain_keys: bool,
        partial: bool,
    },
}

impl<T> Value<T> {
    const OBJECT: Self = Self::Object { plain_keys: true, partial: false };

    #[inline(always)]
    fn map<U>(self, convert: impl FnOnce(T) -> U) -> Value<U> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => Value::Bool(flag),
            Self::Number(digits) => Value::Number(convert(digits)),
            Self::Double(number) => Value::Double(number),
            Self::Text(text) => Value::Text(convert(text)),
            Self::List => Value::List,
            Self::Object { plain_keys, partial } => Value::Object { plain_keys, partial },
        }
    }
}

/// Like a `Cow`, but with nothing to drop, so that nodes are plain data.
#[derive(Clone, Copy, Debug)]
enum Str<'a> {
    Lent(&'a str),
    /// An index into [`Document::kept`].
    Kept(u32),
}

#[derive(Clone, Copy, Debug)]
struct Node<'a> {
    key: Str<'a>,
    value: Value<Str<'a>>,
    size: u32,
    /// See [`crate::model::text::key_shape`].
    shape: u32,
}

/// With no nodes, this is `{}`.
#[derive(Clone, Debug, Default)]
pub struct Document<'a> {
    nodes: Vec<Node<'a>>,
    kept: Vec<Box<str>>,
}

/// Why JSON was refused, worded to follow its name: "arguments: ...".
type Fault = String;

impl<'a> Document<'a> {
    pub const EMPTY: &'static Document<'static> = &Document { nodes: Vec::new(), kept: Vec::new() };

    #[inline]
    pub fn parse(json: Json<'a>, max_depth: usize) -> Result<Self, Fault> {
        let mut document = Self::default();
        match json {
            Json::Absent | Json::Text("") => {}
            Json::Recorded(members) => return Self::recorded(members, max_depth),
            _ if json.size() > u32::MAX as usize => return Err("larger than 4 GiB".into()),
            Json::Text(text) => Builder::new(&mut document, max_depth, text.is_ascii()).read_text(text)?,
            Json::Struct(bytes) => Builder::new(&mut document, max_depth, false).read_struct(bytes)?,
        }
        Ok(document)
    }

    #[inline]
    pub fn root(&self) -> Cursor<'_> {
        Cursor { document: self, at: 0 }
    }

    pub fn into_owned(self) -> Document<'static> {
        let mut owned = Document::default();
        for Node { key, value, size, shape } in &self.nodes {
            let (key, value) = (owned.keep(self.text(*key)), value.map(|text| owned.keep(self.text(text))));
            owned.nodes.push(Node { key, value, size: *size, shape: *shape });
        }
        owned
    }

    #[cold]
    fn keep(&mut self, text: &str) -> Str<'a> {
        self.kept.push(text.into());
        Str::Kept(self.kept.len() as u32 - 1)
    }

    #[inline(always)]
    fn text(&self, text: Str<'a>) -> &str {
        match text {
            Str::Lent(text) => text,
            Str::Kept(index) => self.kept.get(index as usize).map_or("", |text| text),
        }
    }
}

/// One value of a document, with everything inside it.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    document: &'a Document<'a>,
    at: usize,
}

/// An object holds a key that differs from the wanted one only by letter case.
#[derive(Clone, Copy, Debug)]
pub struct CaseClash;

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn node(self) -> &'a Node<'a> {
        const EMPTY: Node<'_> = Node { key: Str::Lent(""), value: Value::OBJECT, size: 1, shape: 0 };
        self.document.nodes.get(self.at).unwrap_or(&EMPTY)
    }

    #[inline(always)]
    pub fn value(self) -> Value<&'a str> {
        self.node().value.map(|text| self.document.text(text))
    }

    #[inline(always)]
    pub fn key(self) -> &'a str {
        self.document.text(self.node().key)
    }

    #[inline(always)]
    pub fn children(self) -> Children<'a> {
        Children { next: Self { at: self.at + 1, ..self }, end: self.at + self.node().size as usize }
    }

    /// Whether it is an object of which the decision log kept only some members.
    pub fn is_partial(self) -> bool {
        matches!(self.node().value, Value::Object { partial: true, .. })
    }

    /// The member `wanted` of an object. Go servers match keys without regard to case, so with a
    /// second spelling present nobody can tell which value the tool will use.
    pub fn member(self, wanted: &str) -> Result<Option<Self>, CaseClash> {
        let mut found = None;
        for child in self.children() {
            if same(child.key(), wanted) {
                found = Some(child);
            } else if same_but_for_case(child.key(), wanted) {
                return Err(CaseClash);
            }
        }
        Ok(found)
    }

    /// [`Self::member`], for a key whose shape is known.
    #[inline(always)]
    pub fn member_at(self, wanted: &Key) -> Result<Option<Self>, CaseClash> {
        if let (Value::Object { plain_keys: true, .. }, Some(shape)) = (self.node().value, wanted.ascii_shape) {
            match self.children().find(|child| child.node().shape == shape) {
                Some(child) if !same(child.key(), wanted.name.as_str()) => {}
                found => return Ok(found),
            }
        }
        self.member(&wanted.name)
    }
}

/// The members of an object, or the elements of a list.
#[derive(Clone)]
pub struct Children<'a> {
    next: Cursor<'a>,
    end: usize,
}

impl<'a> Iterator for Children<'a> {
    type Item = Cursor<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Cursor<'a>> {
        let child = (self.next.at < self.end).then_some(self.next)?;
        self.next.at += child.node().size as usize;
        Some(child)
    }
}
