//! Numbers that compare exactly, or admit that they cannot.

pub mod amount;

use std::{cmp::Ordering, fmt};

/// From here up, a double no longer holds every integer.
pub const EXACT_DOUBLE_LIMIT: f64 = (1u64 << 53) as f64;

/// A whole value is always `Integer` or `Huge`, so `5` and `5.0` are the same number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    /// An integer above `i64::MAX`.
    Huge(u64),
    Fraction(f64),
    /// The nearest double to JSON text too large to hold exactly.
    Rounded(f64),
}

impl Number {
    /// `None` for a double that may have lost digits, or is not finite.
    pub fn from_double(value: f64) -> Option<Self> {
        let whole = value as i64;
        (value.abs() < EXACT_DOUBLE_LIMIT).then_some(if whole as f64 == value {
            Self::Integer(whole)
        } else {
            Self::Fraction(value)
        })
    }

    /// Reads a JSON number.
    pub fn from_text(text: &str) -> Option<Self> {
        if let Ok(value) = text.parse() {
            return Some(Self::Integer(value));
        }
        if let Ok(value) = text.parse() {
            return Some(Self::Huge(value));
        }
        let value = text.parse().ok()?;
        Some(Self::from_double(value).unwrap_or(Self::Rounded(value)))
    }

    pub fn from_json(number: &serde_json::Number) -> Option<Self> {
        let integer = number.as_i64().map(Self::Integer).or(number.as_u64().map(Self::Huge));
        integer.or_else(|| Self::from_double(number.as_f64()?))
    }

    /// `None` when the answer hangs on digits that were rounded away.
    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(&b)),
            (Self::Huge(a), Self::Huge(b)) => Some(a.cmp(&b)),
            (Self::Integer(_), Self::Huge(_)) => Some(Ordering::Less),
            (Self::Huge(_), Self::Integer(_)) => Some(Ordering::Greater),
            (Self::Fraction(a), Self::Fraction(b)) => a.partial_cmp(&b),
            // Rounding keeps order, so only a tie is in doubt.
            _ => self.to_double().partial_cmp(&other.to_double()).filter(|order| order.is_ne()),
        }
    }

    pub fn to_double(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Huge(value) => value as f64,
            Self::Fraction(value) | Self::Rounded(value) => value,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Huge(value) => value.fmt(f),
            Self::Fraction(value) | Self::Rounded(value) => value.fmt(f),
        }
    }
}
