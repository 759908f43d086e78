//! An operator together with its value, checked to fit each other.

use std::cmp::Ordering;

use foldhash::HashSet;
use serde_json::{Value, value::RawValue};

use super::field::Field;
use crate::model::{
    matching::{folder::Folders, host::HostPatterns, pattern::Pattern},
    names::ids::Name,
    number::Number,
    schema::json::type_name,
    text::{self, quoted},
};

/// Up to this many, comparing each member beats hashing.
const FEW: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Eq,
    Gt,
    Gte,
    Lt,
    Lte,
    In,
    Contains,
    StartsWith,
    EndsWith,
    Matches,
    Exists,
    PathWithin,
    HostIn,
}

/// Each operator with its name, and its negated twin's.
const OPERATORS: [(Operator, &str, Option<&str>); 13] = [
    (Operator::Eq, "eq", Some("neq")),
    (Operator::Gt, "gt", None),
    (Operator::Gte, "gte", None),
    (Operator::Lt, "lt", None),
    (Operator::Lte, "lte", None),
    (Operator::In, "in", Some("not_in")),
    (Operator::Contains, "contains", Some("not_contains")),
    (Operator::StartsWith, "starts_with", Some("not_starts_with")),
    (Operator::EndsWith, "ends_with", Some("not_ends_with")),
    (Operator::Matches, "matches", Some("not_matches")),
    (Operator::Exists, "exists", Some("not_exists")),
    (Operator::PathWithin, "path_within", Some("not_path_within")),
    (Operator::HostIn, "host_in", Some("not_host_in")),
];

impl Operator {
    /// The operator, and whether it is negated.
    pub fn parse(name: &str) -> Result<(Self, bool), String> {
        let is = |known: &str| known.eq_ignore_ascii_case(name);
        let found = OPERATORS.iter().find(|(_, plain, negated)| is(plain) || negated.is_some_and(is));
        found
            .map(|(operator, plain, _)| (*operator, !is(plain)))
            .ok_or_else(|| text::unknown("operator", name, Self::names()))
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        OPERATORS.iter().flat_map(|(_, plain, negated)| [Some(*plain), *negated]).flatten()
    }
}

#[derive(Clone, Debug)]
pub enum TextSet {
    Few(Box<[Name]>),
    Many(Box<HashSet<Name>>),
}

impl TextSet {
    #[inline]
    pub fn contains(&self, text: &str) -> bool {
        match self {
            Self::Few(members) => members.iter().any(|member| text::same(member.as_str(), text)),
            Self::Many(members) => members.contains(text),
        }
    }

    pub fn members(&self) -> Vec<&Name> {
        match self {
            Self::Few(members) => members.iter().collect(),
            Self::Many(members) => members.iter().collect(),
        }
    }
}

/// With `ignore_case`, every text here is already folded.
#[derive(Clone, Debug)]
pub enum Comparison {
    IsText(Name),
    InTexts(TextSet),
    /// Sorted.
    InNumbers(Box<[Number]>),
    InBools(Box<[bool]>),
    /// `in []`, which no scalar is.
    InNothing,
    Order {
        bound: Number,
        side: Ordering,
        inclusive: bool,
    },
    /// Holds the equality that a member of a list must meet.
    Contains(Box<Comparison>),
    StartsWith(Name),
    EndsWith(Name),
    Matches(Box<Pattern>),
    Exists,
    PathWithin(Folders),
    HostIn(Box<HostPatterns>),
    /// `eq`, `in` or an order, against another field.
    WithField(Operator, Box<Field>),
}

/// The type of value that a comparison can answer for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wants {
    Text,
    Number,
    Bool,
    Anything,
}

impl Wants {
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Number => "a number",
            Self::Bool => "true or false",
            Self::Anything => "a single value",
        }
    }
}

impl Comparison {
    /// `json` is the value's text, if it was given as text. Its numbers are read from that, with all their digits.
    pub fn new(operator: Operator, value: Option<&Value>, json: &str, ignore_case: bool) -> Result<Self, String> {
        let value = match (operator, value.filter(|value| !value.is_null())) {
            (Operator::Exists, None | Some(Value::Bool(true))) => return Ok(Self::Exists),
            (Operator::Exists, Some(_)) => return Err("exists and not_exists take no value".into()),
            (_, None) => return Err("is required; to test for a missing value, use not_exists".into()),
            (_, Some(value)) => value,
        };
        match operator {
            Operator::Eq | Operator::Contains if value.is_array() => {
                Err("must be a single value, not a list; to match any of several, use in".into())
            }
            Operator::Eq => Self::one_of(std::slice::from_ref(value), json, ignore_case),
            Operator::Contains => {
                Ok(Self::Contains(Self::one_of(std::slice::from_ref(value), json, ignore_case)?.into()))
            }
            Operator::In => match value {
                Value::Array(members) => Self::one_of(members, json, ignore_case),
                Value::Object(_) => Err("must be a list, not an object".into()),
                _ => Err(format!("must be a list; write [{}], or use eq", text::clip(&value.to_string(), 80))),
            },
            Operator::Gt | Operator::Gte | Operator::Lt | Operator::Lte => {
                Ok(Self::order(operator, number(value, json)?))
            }
            Operator::StartsWith => cased(value, ignore_case).map(Self::StartsWith),
            Operator::EndsWith => cased(value, ignore_case).map(Self::EndsWith),
            Operator::Matches => Ok(Self::Matches(Pattern::new(&cased(value, false)?, ignore_case)?.into())),
            Operator::PathWithin => {
                Folders::new(one_or_more(value, ignore_case)?.iter().map(Name::as_str)).map(Self::PathWithin)
            }
            Operator::HostIn => {
                let mut patterns = Box::<HostPatterns>::default();
                one_or_more(value, false)?.iter().try_for_each(|pattern| patterns.add(pattern))?;
                Ok(Self::HostIn(patterns))
            }
            Operator::Exists => Ok(Self::Exists),
        }
    }

    /// For `gt`, `gte`, `lt` or `lte`.
    pub fn order(operator: Operator, bound: Number) -> Self {
        let side = if matches!(operator, Operator::Gt | Operator::Gte) { Ordering::Greater } else { Ordering::Less };
        Self::Order { bound, side, inclusive: matches!(operator, Operator::Gte | Operator::Lte) }
    }

    pub fn with_field(operator: Operator, name: &str) -> Result<Self, String> {
        match (operator, Field::parse(name)?) {
            (_, field) if !field.is_single() => Err(format!("{field} has many values; name a field that has one")),
            (Operator::In, field) if !matches!(field, Field::Open(_)) => Err(format!("{field} is not a list; use eq")),
            (Operator::Eq | Operator::In | Operator::Gt | Operator::Gte | Operator::Lt | Operator::Lte, field) => {
                Ok(Self::WithField(operator, Box::new(field)))
            }
            _ => Err("works with eq, neq, in, not_in, gt, gte, lt and lte".into()),
        }
    }

    fn one_of(members: &[Value], json: &str, ignore_case: bool) -> Result<Self, String> {
        let Some(first) = members.first() else { return Ok(Self::InNothing) };
        if let Some(odd) = members.iter().find(|member| type_name(member) != type_name(first)) {
            return Err(format!("mixes {} with {}; use one type", type_name(first), type_name(odd)));
        }
        match first {
            Value::String(_) if members.len() == 1 => cased(first, ignore_case).map(Self::IsText),
            Value::String(_) => {
                let texts = members.iter().map(|member| cased(member, ignore_case));
                Ok(Self::InTexts(match members.len() {
                    ..=FEW => TextSet::Few(texts.collect::<Result<_, _>>()?),
                    _ => TextSet::Many(Box::new(texts.collect::<Result<_, _>>()?)),
                }))
            }
            Value::Number(_) => {
                let listed: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
                let texts = listed.iter().map(|member| member.get()).chain(std::iter::repeat(json));
                let numbers = members.iter().zip(texts).map(|(member, text)| number(member, text));
                let mut numbers = numbers.collect::<Result<Vec<_>, _>>()?;
                numbers.sort_by(|a, b| a.compare(*b).unwrap_or(Ordering::Equal));
                Ok(Self::InNumbers(numbers.into()))
            }
            Value::Bool(_) => Ok(Self::InBools(members.iter().filter_map(Value::as_bool).collect())),
            _ => Err(format!("must be text, a number, or true or false, not {}", type_name(first))),
        }
    }

    pub fn wants(&self) -> Wants {
        match self {
            Self::InNumbers(_) | Self::Order { .. } => Wants::Number,
            Self::InBools(_) => Wants::Bool,
            Self::InNothing | Self::Exists | Self::WithField(Operator::Eq | Operator::In, _) => Wants::Anything,
            Self::WithField(..) => Wants::Number,
            Self::Contains(member) => member.wants(),
            Self::IsText(_)
            | Self::InTexts(_)
            | Self::StartsWith(_)
            | Self::EndsWith(_)
            | Self::Matches(_)
            | Self::PathWithin(_)
            | Self::HostIn(_) => Wants::Text,
        }
    }

    /// The texts that `eq`, `in` or `contains` compares with.
    pub fn texts(&self) -> Vec<&Name> {
        match self {
            Self::IsText(text) => vec![text],
            Self::InTexts(set) => set.members(),
            Self::Contains(member) => member.texts(),
            _ => Vec::new(),
        }
    }
}

fn number(value: &Value, json: &str) -> Result<Number, String> {
    match value {
        Value::Number(_) if !json.is_empty() => {
            Number::from_text(json.trim()).ok_or_else(|| format!("{} is too large or too small", quoted(json)))
        }
        Value::Number(number) => Number::from_json(number).ok_or_else(|| {
            format!("{number} is a double of 2^53 or more, and may have lost digits; give an integer in value_json")
        }),
        Value::String(text) => Err(format!("must be a number, not the text {}; leave out the quotes", quoted(text))),
        _ => Err(format!("must be a number, not {}", type_name(value))),
    }
}

fn cased(value: &Value, ignore_case: bool) -> Result<Name, String> {
    let text = value.as_str().ok_or_else(|| format!("must be text, not {}", type_name(value)))?;
    Ok(if ignore_case { text::fold(text).into() } else { text.into() })
}

fn one_or_more(value: &Value, ignore_case: bool) -> Result<Vec<Name>, String> {
    match value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
        [] => Err("must not be an empty list".into()),
        members => members.iter().map(|member| cased(member, ignore_case)).collect(),
    }
}
