//! Lets the JSON Schema validator read a [`Document`] in place, so that it sees the very values that rules do.

use std::{borrow::Cow, cmp::Ordering};

use jsonschema::{
    JsonType,
    json::{self, NodeIdentity},
};

use super::{Children, Cursor, Document, Node, Str, Value};
use crate::model::number::{Number, spelling::Spelling};

/// Names this representation to the validator.
pub struct Documents;

impl json::Json for Documents {
    type Node<'a> = Cursor<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>(_: &mut (), text: &str, visit: impl FnOnce(Cursor<'_>) -> T) -> T {
        let node = Node { key: Str::Lent(""), value: Value::Text(Str::Lent(text)), size: 1, shape: 0 };
        visit(Document { nodes: vec![node], kept: Vec::new() }.root())
    }
}

impl<'a> json::Node<'a, Documents> for Cursor<'a> {
    type Object = Self;
    type Array = Self;
    type Number = serde_json::Number;

    fn as_object(&self) -> Option<Self> {
        matches!(self.value(), Value::Object { .. }).then_some(*self)
    }

    fn as_array(&self) -> Option<Self> {
        matches!(self.value(), Value::List).then_some(*self)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        if let Value::Text(text) = self.value() { Some(text.into()) } else { None }
    }

    fn as_number(&self) -> Option<serde_json::Number> {
        match self.value() {
            Value::Number(digits) => Some(number_from_text(digits)),
            Value::Double(value) => Some(finite(value)),
            _ => None,
        }
    }

    fn as_boolean(&self) -> Option<bool> {
        if let Value::Bool(flag) = self.value() { Some(flag) } else { None }
    }

    fn is_null(&self) -> bool {
        matches!(self.value(), Value::Null)
    }

    fn json_type(&self) -> JsonType {
        match self.value() {
            Value::Null => JsonType::Null,
            Value::Bool(_) => JsonType::Boolean,
            Value::Number(_) | Value::Double(_) => JsonType::Number,
            Value::Text(_) => JsonType::String,
            Value::List => JsonType::Array,
            Value::Object { .. } => JsonType::Object,
        }
    }

    fn to_value(&self) -> Cow<'a, serde_json::Value> {
        let copy = |child: Self| child.to_value().into_owned();
        Cow::Owned(match self.value() {
            Value::Null => serde_json::Value::Null,
            Value::Bool(flag) => flag.into(),
            Value::Number(_) | Value::Double(_) => self.as_number().into(),
            Value::Text(text) => text.into(),
            Value::List => self.children().map(copy).collect(),
            Value::Object { .. } => self.children().map(|child| (child.key(), copy(child))).collect(),
        })
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(std::ptr::from_ref(self.node()).addr()))
    }
}

impl<'a> json::Object<'a, Documents> for Cursor<'a> {
    type Node = Self;
    type MemberName = &'a str;
    type MembersIter = std::iter::Map<Children<'a>, fn(Self) -> (&'a str, Self)>;

    fn len(&self) -> usize {
        self.children().count()
    }

    fn get(&self, key: &Box<str>) -> Option<Self> {
        self.children().find(|child| child.key() == &**key)
    }

    fn members(&self) -> Self::MembersIter {
        self.children().map(|child| (child.key(), child))
    }
}

impl<'a> json::Array<'a, Documents> for Cursor<'a> {
    type Node = Self;
    type ElementsIter = Children<'a>;

    fn len(&self) -> usize {
        self.children().count()
    }

    fn elements(&self) -> Children<'a> {
        self.children()
    }
}

/// The validator works in doubles. Rounding would turn 500.00000000000001 into a whole 500, within `maximum: 500`,
/// so a number that is not exactly its nearest double becomes the next one on its own side.
fn number_from_text(digits: &str) -> serde_json::Number {
    let exact = Number::from_text(digits);
    if let Some(Number::Integer(integer)) = exact {
        return integer.into();
    }
    let nearest = exact.map_or(f64::MAX, Number::to_double);
    // A double holds any fifteen digits, unless it is very large or very small.
    if nearest.is_normal() && Spelling::parse(digits).is_some_and(|it| it.digit_count() <= f64::DIGITS as usize) {
        return finite(nearest);
    }
    let side = exact.zip(Number::from_text(&format!("{nearest:e}"))).and_then(|(exact, near)| exact.compare(near));
    finite(match side {
        Some(Ordering::Greater) => nearest.next_up(),
        Some(Ordering::Less) => nearest.next_down(),
        Some(Ordering::Equal) | None => nearest,
    })
}

/// What JSON has no number for stays past every bound.
fn finite(value: f64) -> serde_json::Number {
    let value = if value.is_nan() { f64::MAX } else { value.clamp(f64::MIN, f64::MAX) };
    let whole =
        Number::from_double(value).and_then(|it| if let Number::Integer(whole) = it { Some(whole) } else { None });
    whole.map(serde_json::Number::from).or(serde_json::Number::from_f64(value)).unwrap_or(i64::MAX.into())
}
