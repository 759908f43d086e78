//! A JSON object, checked and laid out flat for lookups.
//!
//! Nodes stand in document order and each knows the size of its subtree, so a subtree is a slice.
//! Text is borrowed from the request unless it held an escape. No object has a key twice.

mod from_struct;
mod from_text;

use std::{borrow::Cow, fmt::Write};

use foldhash::HashSet;

use super::Json;
use crate::model::{
    number::Number,
    text::{quoted, same_but_for_case},
};

/// Up to this many keys, comparing every pair beats hashing.
const FEW_KEYS: usize = 16;

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// As written, so that no digit is lost.
    Number(Cow<'a, str>),
    /// From a protobuf `Struct`.
    Double(f64),
    Text(Cow<'a, str>),
    List,
    Object {
        ascii_keys: bool,
    },
}

#[derive(Clone, Debug)]
struct Node<'a> {
    key: Cow<'a, str>,
    value: Value<'a>,
    size: usize,
}

/// With no nodes, this is `{}`.
#[derive(Clone, Debug, Default)]
pub struct Document<'a> {
    nodes: Vec<Node<'a>>,
}

/// Why JSON was refused, worded to follow its name: "arguments: ...".
type Fault = String;

impl<'a> Document<'a> {
    pub const EMPTY: &'static Document<'static> = &Document { nodes: Vec::new() };

    pub fn parse(json: Json<'a>, max_depth: usize) -> Result<Self, Fault> {
        let builder = |nodes| Builder { nodes: Vec::with_capacity(nodes), depth: 0, max_depth };
        let nodes = match json {
            Json::Absent | Json::Text("") => Vec::new(),
            Json::Text(text) => builder(12).read_text(text)?,
            Json::Struct(bytes) => builder(12).read_struct(bytes)?,
        };
        Ok(Self { nodes })
    }

    pub fn root(&self) -> Cursor<'_> {
        Cursor(&self.nodes)
    }

    pub fn into_owned(self) -> Document<'static> {
        let own = |text: Cow<'a, str>| Cow::Owned(text.into_owned());
        let nodes = self.nodes.into_iter().map(|Node { key, value, size }| {
            let value = match value {
                Value::Null => Value::Null,
                Value::Bool(value) => Value::Bool(value),
                Value::Number(digits) => Value::Number(own(digits)),
                Value::Double(value) => Value::Double(value),
                Value::Text(text) => Value::Text(own(text)),
                Value::List => Value::List,
                Value::Object { ascii_keys } => Value::Object { ascii_keys },
            };
            Node { key: own(key), value, size }
        });
        Document { nodes: nodes.collect() }
    }
}

struct Builder<'a> {
    nodes: Vec<Node<'a>>,
    depth: usize,
    max_depth: usize,
}

impl<'a> Builder<'a> {
    #[inline]
    fn push(&mut self, key: Cow<'a, str>, value: Value<'a>) {
        self.nodes.push(Node { key, value, size: 1 });
    }

    /// Starts a list or an object, and returns what [`Self::close`] needs.
    #[inline]
    fn open(&mut self, key: Cow<'a, str>, value: Value<'a>) -> Result<usize, Fault> {
        self.depth += 1;
        if self.depth > self.max_depth {
            return Err(format!("nested deeper than the limit of {}", self.max_depth));
        }
        self.push(key, value);
        Ok(self.nodes.len() - 1)
    }

    #[inline]
    fn close(&mut self, start: usize) -> Result<(), Fault> {
        self.depth -= 1;
        let Some([node, inside @ ..]) = self.nodes.get_mut(start..) else { return Ok(()) };
        node.size += inside.len();
        if let Value::Object { ascii_keys } = &mut node.value {
            *ascii_keys = check_keys(Children(inside))?;
        }
        Ok(())
    }
}

/// Refuses a repeated key, and says whether all keys are ASCII.
#[inline]
fn check_keys(children: Children<'_>) -> Result<bool, Fault> {
    let (mut few, mut many, mut ascii) = ([""; FEW_KEYS], None::<HashSet<&str>>, true);
    for (index, key) in children.map(Cursor::key).enumerate() {
        ascii &= key.is_ascii();
        let repeated = match few.split_at_mut_checked(index) {
            Some((earlier, [slot, ..])) => {
                *slot = key;
                earlier.contains(&key)
            }
            _ => !many.get_or_insert_with(|| few.into_iter().collect()).insert(key),
        };
        if repeated {
            return Err(format!("the key {} appears twice in one object", quoted(key)));
        }
    }
    Ok(ascii)
}

/// One value of a document, with everything inside it.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a>(&'a [Node<'a>]);

/// An object holds a key that differs from the wanted one only by letter case.
#[derive(Clone, Copy, Debug)]
pub struct CaseClash;

impl<'a> Cursor<'a> {
    #[inline]
    pub fn value(self) -> &'a Value<'a> {
        self.0.first().map_or(&Value::Object { ascii_keys: true }, |node| &node.value)
    }

    #[inline]
    pub fn key(self) -> &'a str {
        self.0.first().map_or("", |node| &node.key)
    }

    #[inline]
    pub fn children(self) -> Children<'a> {
        Children(self.0.get(1..).unwrap_or_default())
    }

    /// The member `wanted` of an object. Go servers match keys without regard to case, so with a
    /// second spelling present nobody can tell which value the tool will use.
    #[inline]
    pub fn member(self, wanted: &str) -> Result<Option<Self>, CaseClash> {
        let ascii = matches!(self.value(), Value::Object { ascii_keys: true }) && wanted.is_ascii();
        let mut found = None;
        for child in self.children() {
            let key = child.key();
            if ascii && key.len() != wanted.len() {
                continue;
            }
            if key == wanted {
                found = Some(child);
            } else if if ascii { key.eq_ignore_ascii_case(wanted) } else { same_but_for_case(key, wanted) } {
                return Err(CaseClash);
            }
        }
        Ok(found)
    }

    /// JSON text that is the same for the same value, whatever its spacing, key order or source.
    pub fn canonical(self) -> String {
        let mut text = String::new();
        self.write_canonical(&mut text);
        text
    }

    fn write_canonical(self, out: &mut String) {
        let string = |text: &str| serde_json::Value::from(text);
        let _ = match self.value() {
            Value::Null => out.write_str("null"),
            Value::Bool(value) => write!(out, "{value}"),
            Value::Number(digits) => out.write_str(&canonical_number(digits)),
            Value::Double(value) if value.is_finite() => out.write_str(&canonical_number(&value.to_string())),
            Value::Double(value) => write!(out, "\"{value}\""),
            Value::Text(text) => write!(out, "{}", string(text)),
            container @ (Value::List | Value::Object { .. }) => {
                let is_object = matches!(container, Value::Object { .. });
                let mut children: Vec<_> = self.children().collect();
                children.sort_by_key(|child| child.key());
                out.push(if is_object { '{' } else { '[' });
                for (index, child) in children.into_iter().enumerate() {
                    out.push_str(if index == 0 { "" } else { "," });
                    if is_object {
                        let _ = write!(out, "{}:", string(child.key()));
                    }
                    child.write_canonical(out);
                }
                out.write_char(if is_object { '}' } else { ']' })
            }
        };
    }
}

/// `5.0` and `5` are one number, but digits that a double would drop still tell two numbers apart.
fn canonical_number(digits: &str) -> Cow<'_, str> {
    let significant = digits.split(['e', 'E']).next().unwrap_or(digits).trim_matches(['-', '0', '.']);
    match Number::from_text(digits) {
        Some(number @ (Number::Integer(_) | Number::Fraction(_)))
            if significant.len() <= 15 && (significant.is_empty() || number.to_double().is_normal()) =>
        {
            number.to_string().into()
        }
        _ => digits.into(),
    }
}

#[derive(Clone, Debug)]
pub struct Children<'a>(&'a [Node<'a>]);

impl<'a> Iterator for Children<'a> {
    type Item = Cursor<'a>;

    #[inline]
    fn next(&mut self) -> Option<Cursor<'a>> {
        self.0.split_off(..self.0.first()?.size).map(Cursor)
    }
}
