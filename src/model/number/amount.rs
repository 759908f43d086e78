//! Decimal amounts, for budgets: 0.1 and 0.2 make exactly 0.3.

use std::{fmt, iter::Sum, ops::Add};

use super::spelling::Spelling;

const MAX_WHOLE_DIGITS: i32 = 29;
const PLACES: u32 = 9;
const UNIT: u128 = 10u128.pow(PLACES);

/// In billionths, and never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount(pub u128);

impl Amount {
    pub(crate) const ONE: Self = Self(UNIT);

    /// Reads a JSON number. Finer digits round up, so that no charge is ever less than what was asked.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let spelling = Spelling::parse(text).ok_or("it is not a number")?;
        if spelling.is_negative {
            return Err("it is negative");
        }
        // A sum saturates at the largest amount, which must be more than any `max`.
        let scaled = spelling.scaled_up(PLACES).filter(|_| spelling.magnitude <= MAX_WHOLE_DIGITS);
        scaled.map(Self).ok_or("it has more than 29 digits before the point")
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0), Add::add)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:09}", self.0 / UNIT, self.0 % UNIT);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}
