//! Passes over a condition that is certainly false, without reading it.
//!
//! A probe sorts a field's value into one of 64 classes, once a call. For a few tests that it needs, a condition
//! keeps the classes in which they could hold, as bits that sit in the index itself. A value that is absent, unclear
//! or of another type is in a class that every test keeps, so a sieve never hides an unknown.

use std::{
    cell::Cell,
    cmp::Ordering,
    hash::{BuildHasher, Hasher},
    sync::Arc,
};

use crate::{
    engine::{Map, document::lookup::Seen},
    model::{
        condition::{Test, comparison::Comparison, field::Field},
        number::Number,
    },
};

const CANNOT_TELL: u8 = 63;
const TESTS_KEPT: usize = 3;
const REMEMBERED: usize = 32;
const MAX_HASHED_BYTES: usize = 256;

/// What a probe looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Part {
    Text,
    FirstBytes(usize),
    LastBytes(usize),
    Magnitude,
}

impl Part {
    #[inline]
    fn class(self, seen: Seen<'_>) -> u8 {
        match (self, seen) {
            (Self::Text, Seen::Text(text)) => hashed(text.as_bytes()),
            (Self::FirstBytes(count), Seen::Text(text)) => hashed(text.as_bytes().get(..count).unwrap_or_default()),
            (Self::LastBytes(count), Seen::Text(text)) => {
                hashed(text.as_bytes().get(text.len().wrapping_sub(count)..).unwrap_or_default())
            }
            (Self::Magnitude, Seen::Number(number)) => magnitude(number),
            _ => CANNOT_TELL,
        }
    }
}

#[inline(always)]
fn hashed(bytes: &[u8]) -> u8 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    hasher.write(bytes.get(..MAX_HASHED_BYTES).unwrap_or(bytes));
    ((hasher.finish() >> 58) as u8).min(CANNOT_TELL - 1)
}

/// Never less for a greater number: two classes for each power of two, from a half up.
#[inline]
fn magnitude(number: Number) -> u8 {
    let rank = |value: f64| value.to_bits() >> (f64::MANTISSA_DIGITS - 2);
    (rank(number.to_double().max(0.5)) - rank(0.5)).min((CANNOT_TELL - 1).into()) as u8
}

/// The classes outside which `test` is false, if that rules any out.
fn classes_of(test: &Test) -> Option<(Part, u64)> {
    let of_text = |part: Part, text: &str| (part, 1 << part.class(Seen::Text(text)));
    let (part, classes) = match &test.comparison {
        _ if test.negated || test.ignore_case || !test.field.is_single() => return None,
        Comparison::IsText(_) | Comparison::InTexts(_) => {
            (Part::Text, test.comparison.texts().iter().fold(0, |all, text| all | of_text(Part::Text, text).1))
        }
        Comparison::StartsWith(prefix) => of_text(Part::FirstBytes(prefix.len()), prefix),
        Comparison::EndsWith(suffix) => of_text(Part::LastBytes(suffix.len()), suffix),
        Comparison::InNumbers(members) => {
            (Part::Magnitude, members.iter().fold(0, |all, it| all | 1 << magnitude(*it)))
        }
        Comparison::Order { bound, side: Ordering::Greater, .. } => (Part::Magnitude, u64::MAX << magnitude(*bound)),
        Comparison::Order { bound, .. } => (Part::Magnitude, !(u64::MAX << 1 << magnitude(*bound))),
        _ => return None,
    };
    Some((part, classes | 1 << CANNOT_TELL)).filter(|(_, classes)| *classes != u64::MAX)
}

/// Grows by one for each distinct probe since start-up. Once the numbers run out, new tests go unsieved.
#[derive(Clone, Debug, Default)]
pub(crate) struct Probes {
    numbers: Map<(String, Part), u16>,
    by_number: Arc<Vec<Arc<(Field, Part)>>>,
}

impl Probes {
    /// For a condition that is false when any of `tests` is.
    pub(crate) fn sieve<'a>(&mut self, tests: impl Iterator<Item = &'a Test>) -> Sieve {
        let mut sieve = Sieve::default();
        let useful = tests.filter_map(|test| {
            let (part, classes) = classes_of(test)?;
            Some((self.number(&test.field, part)?, classes))
        });
        for ((probe, classes), found) in sieve.probes.iter_mut().zip(&mut sieve.classes).zip(useful) {
            (*probe, *classes) = found;
        }
        sieve
    }

    /// The class of the value that `probe` looks at.
    #[inline]
    pub(crate) fn run<'v>(&self, probe: u16, value_of: impl FnOnce(&Field) -> Seen<'v>) -> u8 {
        let Some((field, part)) = self.by_number.get(usize::from(probe)).map(|probe| &**probe) else {
            return CANNOT_TELL;
        };
        part.class(value_of(field))
    }

    fn number(&mut self, field: &Field, part: Part) -> Option<u16> {
        let key = (field.to_string(), part);
        self.numbers.get(&key).copied().or_else(|| {
            let number = u16::try_from(self.by_number.len()).ok()?;
            Arc::make_mut(&mut self.by_number).push(Arc::new((field.clone(), part)));
            self.numbers.insert(key, number);
            Some(number)
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sieve {
    probes: [u16; TESTS_KEPT],
    /// Zero where a slot is unused.
    classes: [u64; TESTS_KEPT],
}

impl Sieve {
    #[inline(always)]
    pub(crate) fn rules_out(&self, class_of: impl Fn(u16) -> u8) -> bool {
        let mut used = self.probes.iter().zip(self.classes).take_while(|(_, classes)| *classes != 0);
        used.any(|(probe, classes)| classes >> class_of(*probe) & 1 == 0)
    }
}

/// What the probes have found for one call: a probe's number plus one, and under that its class.
#[derive(Default)]
pub struct Probed([Cell<u32>; REMEMBERED]);

impl Probed {
    #[inline(always)]
    pub fn class(&self, probe: u16, run: impl FnOnce() -> u8) -> u8 {
        let (Some(slot), tag) = (self.0.get(usize::from(probe) % REMEMBERED), u32::from(probe) + 1) else {
            return CANNOT_TELL;
        };
        if slot.get() >> u8::BITS != tag {
            slot.set(tag << u8::BITS | u32::from(run()));
        }
        slot.get() as u8
    }
}
