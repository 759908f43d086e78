//! The one reader of a number's text. Rules, sums and digests all start here, so they cannot disagree.

use std::fmt;

/// Past this many zeros, a number is written with an exponent.
const MAX_WRITTEN_ZEROS: i64 = 24;

/// A decimal with all its digits: `0.<digits> * 10^magnitude`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spelling<'a> {
    /// Never set for zero.
    pub is_negative: bool,
    /// The significant digits on each side of the written point. Together they neither start nor end with a zero.
    whole: &'a str,
    fraction: &'a str,
    pub magnitude: i32,
}

impl<'a> Spelling<'a> {
    /// Reads a JSON number, and also `+5`, `.5` and `5.`. `None` for other text, or an exponent beyond 32 bits.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let is_negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let exponent: i64 = exponent.parse().ok()?;
        let are_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        if !are_digits || (whole.is_empty() && fraction.is_empty()) {
            return None;
        }

        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let (whole, fraction, point) = match (whole, fraction) {
            ("", "") => return Some(Self { is_negative: false, whole, fraction, magnitude: 0 }),
            ("", _) => {
                let significant = fraction.trim_start_matches('0');
                ("", significant, significant.len() as i64 - fraction.len() as i64)
            }
            (_, "") => (whole.trim_end_matches('0'), "", whole.len() as i64),
            _ => (whole, fraction, whole.len() as i64),
        };
        let magnitude = i32::try_from(exponent.checked_add(point)?).ok()?;
        Some(Self { is_negative, whole, fraction, magnitude })
    }

    /// Each significant digit, from 0 to 9. Zero has none.
    pub(crate) fn digits(self) -> impl Iterator<Item = u8> + use<'a> {
        self.whole.bytes().chain(self.fraction.bytes()).map(|byte| byte - b'0')
    }

    pub(crate) fn digit_count(self) -> usize {
        self.whole.len() + self.fraction.len()
    }

    /// The value times `10^places` without its sign, rounded up. `None` if that does not fit.
    pub(crate) fn scaled_up(self, places: u32) -> Option<u128> {
        let kept = usize::try_from(i64::from(self.magnitude) + i64::from(places)).unwrap_or(0);
        if self.digit_count() == 0 {
            return Some(0);
        }
        let mut scaled: u128 = 0;
        for digit in self.digits().chain(std::iter::repeat(0)).take(kept) {
            scaled = scaled.checked_mul(10)?.checked_add(digit.into())?;
        }
        // The last significant digit is never zero, so any that were dropped are worth something.
        scaled.checked_add((self.digit_count() > kept).into())
    }
}

impl PartialEq for Spelling<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.is_negative, self.magnitude) == (other.is_negative, other.magnitude) && self.digits().eq(other.digits())
    }
}

/// A JSON number that is the same for the same value, and differs for any other.
impl fmt::Display for Spelling<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = [self.whole, self.fraction].concat();
        let (magnitude, count) = (i64::from(self.magnitude), digits.len() as i64);
        let zeros = |count: i64| "0".repeat(count as usize);
        if digits.is_empty() {
            return f.write_str("0");
        }
        if self.is_negative {
            f.write_str("-")?;
        }
        if magnitude < -MAX_WRITTEN_ZEROS || magnitude - count > MAX_WRITTEN_ZEROS {
            write!(f, "{digits}e{}", magnitude - count)
        } else if magnitude <= 0 {
            write!(f, "0.{}{digits}", zeros(-magnitude))
        } else if magnitude >= count {
            write!(f, "{digits}{}", zeros(magnitude - count))
        } else {
            let (whole, fraction) = digits.split_at(magnitude as usize);
            write!(f, "{whole}.{fraction}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Spelling;

    #[test]
    fn each_value_has_one_spelling() {
        let cases = [
            ("-0.000e7", "0"),
            ("500.0", "500"),
            ("5E+2", "500"),
            ("0.000000000000000000000000000049e28", "0.49"),
            ("-1200e-5", "-0.012"),
            ("10.01", "10.01"),
            ("1.5e400", "15e399"),
            ("1e-400", "1e-400"),
        ];
        for (written, canonical) in cases {
            assert_eq!(Spelling::parse(written).map(|it| it.to_string()).as_deref(), Some(canonical), "{written}");
        }
    }

    #[test]
    fn other_text_is_no_number() {
        for text in ["", "-", ".", "e5", "1e", "1.2.3", "--1", "0x10", "1 ", "NaN", "1e99999999999"] {
            assert!(Spelling::parse(text).is_none(), "{text}");
        }
    }
}
