//! Follows a path into a document, and says what is there or why nobody can tell.

use super::{CaseClash, Cursor, Value};
use crate::model::{condition::path::Step, number::Number};

/// Why nobody can tell what a path holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unclear {
    NotAnObject,
    NotAList,
    CaseClash,
    LostDigits,
    /// Only when a logged decision is run again.
    NotRecorded,
}

/// Where a path leads.
#[derive(Clone, Copy, Debug)]
pub enum Found<'a> {
    Value(Cursor<'a>),
    /// Missing or null.
    Absent,
    Unclear(Unclear),
}

/// One value, as a comparison meets it.
#[derive(Clone, Copy, Debug)]
pub enum Seen<'a> {
    Absent,
    Unclear(Unclear),
    Bool(bool),
    Number(Number),
    Text(&'a str),
    /// A list or an object.
    Container(Cursor<'a>),
}

impl<'a> From<Found<'a>> for Seen<'a> {
    #[inline(always)]
    fn from(found: Found<'a>) -> Self {
        let number = |number: Option<Number>| number.map_or(Self::Unclear(Unclear::LostDigits), Self::Number);
        match found {
            Found::Absent => Self::Absent,
            Found::Unclear(why) => Self::Unclear(why),
            Found::Value(cursor) => match cursor.value() {
                Value::Null => Self::Absent,
                Value::Bool(value) => Self::Bool(value),
                Value::Number(digits) => number(Number::from_text(digits)),
                Value::Double(value) => number(Number::from_double(value)),
                Value::Text(text) => Self::Text(text),
                Value::List | Value::Object { .. } => Self::Container(cursor),
            },
        }
    }
}

/// Follows keys as far as the first `[any]` or `[all]`, and returns the steps from there on.
#[inline(always)]
pub(crate) fn step_into<'a, 'p>(mut cursor: Cursor<'a>, mut steps: &'p [Step]) -> (Found<'a>, &'p [Step]) {
    loop {
        let found = match (cursor.value(), steps) {
            (Value::Null, _) => Found::Absent,
            (Value::Object { partial, .. }, [Step::Key(key), rest @ ..]) => match cursor.member_at(key) {
                Ok(Some(member)) => {
                    (cursor, steps) = (member, rest);
                    continue;
                }
                Ok(None) if partial => Found::Unclear(Unclear::NotRecorded),
                Ok(None) => Found::Absent,
                Err(CaseClash) => Found::Unclear(Unclear::CaseClash),
            },
            (Value::Object { partial: true, .. }, _) => Found::Unclear(Unclear::NotRecorded),
            (_, [Step::Key(_), ..]) => Found::Unclear(Unclear::NotAnObject),
            (Value::List, _) | (_, []) => Found::Value(cursor),
            _ => Found::Unclear(Unclear::NotAList),
        };
        return (found, steps);
    }
}
