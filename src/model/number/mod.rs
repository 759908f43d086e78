//! Numbers that compare exactly, or admit that they cannot.

pub(crate) mod amount;
pub(crate) mod spelling;

use std::{
    cmp::Ordering,
    fmt::{self, Write},
};

use arrayvec::ArrayString;

use self::spelling::Spelling;

/// From here up, a double no longer holds every integer.
pub(crate) const EXACT_DOUBLE_LIMIT: f64 = (1u64 << 53) as f64;
/// How many digits each half of a [`Decimal`] holds.
const HALF_DIGITS: usize = 19;
pub(crate) const MAX_DIGITS: usize = 2 * HALF_DIGITS;

/// A whole value that fits is always `Integer`, so `5` and `5.0` are the same number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Decimal(Decimal),
}

/// `0.<digits> * 10^magnitude`, with the first [`MAX_DIGITS`] digits in two halves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decimal {
    is_negative: bool,
    magnitude: i32,
    halves: [u64; 2],
    /// It had more digits, so it lies strictly between these digits and the next such number.
    is_cut: bool,
}

impl Number {
    /// Reads a JSON number.
    #[inline]
    pub fn from_text(text: &str) -> Option<Self> {
        match text.parse() {
            Ok(integer) => Some(Self::Integer(integer)),
            Err(_) => Spelling::parse(text).map(Self::from_spelling),
        }
    }

    fn from_spelling(spelling: Spelling<'_>) -> Self {
        let is_whole = i64::from(spelling.magnitude) >= spelling.digit_count() as i64;
        let size = is_whole.then(|| spelling.scaled_up(0)).flatten().and_then(|size| i128::try_from(size).ok());
        let integer = size.and_then(|size| i64::try_from(if spelling.is_negative { -size } else { size }).ok());
        integer.map_or_else(|| Self::Decimal(Decimal::from_spelling(spelling)), Self::Integer)
    }

    /// The shortest decimal that gives this double, which is what its sender wrote. `None` for a double that may
    /// have lost digits, or is not finite.
    pub fn from_double(value: f64) -> Option<Self> {
        if value.is_nan() || value.abs() >= EXACT_DOUBLE_LIMIT {
            return None;
        }
        let whole = value as i64;
        if whole as f64 == value {
            return Some(Self::Integer(whole));
        }
        let mut text = ArrayString::<32>::new();
        write!(text, "{value:e}").ok()?;
        Self::from_text(&text)
    }

    pub fn from_json(number: &serde_json::Number) -> Option<Self> {
        if number.is_f64() { Self::from_double(number.as_f64()?) } else { Self::from_text(&number.to_string()) }
    }

    /// Whether it has all the digits that it was written with.
    pub fn is_exact(self) -> bool {
        !matches!(self, Self::Decimal(Decimal { is_cut: true, .. }))
    }

    /// `None` only when both were cut, and agree as far as they go.
    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(&b)),
            _ => self.to_decimal().compare(other.to_decimal()),
        }
    }

    /// The nearest double, so never less for a greater number.
    #[inline]
    pub fn to_double(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Decimal(decimal) => decimal.to_double(),
        }
    }

    fn to_decimal(self) -> Decimal {
        match self {
            Self::Decimal(decimal) => decimal,
            Self::Integer(value) => {
                let digits = value.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1);
                let first_half = value.unsigned_abs() * 10u64.pow(HALF_DIGITS as u32 - digits);
                Decimal { is_negative: value < 0, magnitude: digits as i32, halves: [first_half, 0], is_cut: false }
            }
        }
    }
}

impl Decimal {
    fn from_spelling(spelling: Spelling<'_>) -> Self {
        let mut digits = spelling.digits();
        let mut next_half = || {
            let (mut half, mut count) = (0, 0);
            for digit in digits.by_ref().take(HALF_DIGITS) {
                half = half * 10 + u64::from(digit);
                count += 1;
            }
            half * 10u64.pow(HALF_DIGITS as u32 - count)
        };
        Self {
            is_negative: spelling.is_negative,
            magnitude: spelling.magnitude,
            halves: [next_half(), next_half()],
            is_cut: spelling.digit_count() > MAX_DIGITS,
        }
    }

    fn compare(self, other: Self) -> Option<Ordering> {
        if self.is_cut && self == other {
            return None;
        }
        // Zero has no magnitude to speak of, so it comes before every other size.
        let size = |it: Self| (it.halves != [0, 0], it.magnitude, it.halves, it.is_cut);
        Some(match (self.is_negative, other.is_negative) {
            (false, false) => size(self).cmp(&size(other)),
            (true, true) => size(other).cmp(&size(self)),
            (true, false) => Ordering::Less,
            (false, true) => Ordering::Greater,
        })
    }

    fn to_double(self) -> f64 {
        // Fifteen digits and these powers of ten are exact in a double, so one division rounds rightly.
        const UNUSED_DIGITS: u64 = 10u64.pow(HALF_DIGITS as u32 - 15);
        match (self.halves, self.magnitude) {
            ([first, 0], -4..=15) if first % UNUSED_DIGITS == 0 => {
                let size = (first / UNUSED_DIGITS) as f64 / 10u64.pow((15 - self.magnitude) as u32) as f64;
                if self.is_negative { -size } else { size }
            }
            _ => self.to_text().parse().unwrap_or_default(),
        }
    }

    fn to_text(self) -> String {
        let (sign, [first, second]) = (if self.is_negative { "-" } else { "" }, self.halves);
        format!("{sign}0.{first:0HALF_DIGITS$}{second:0HALF_DIGITS$}e{}", self.magnitude)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Decimal(decimal) => Spelling::parse(&decimal.to_text()).ok_or(fmt::Error)?.fmt(f),
        }
    }
}

/// Whether a double, or a 64-bit integer, holds the number `text` as it was written.
pub(crate) fn survives_parsing(text: &str) -> bool {
    let as_double = text.parse::<f64>().map(|double| format!("{double:e}")).unwrap_or_default();
    text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok() || Spelling::parse(&as_double) == Spelling::parse(text)
}
