//! Seeded draws, and the values that rules and requests draw from.

use std::ops::Range;

use rand::{RngExt, SeedableRng, distr::weighted::WeightedIndex, rngs::StdRng, seq::IndexedRandom};

pub const TEAMS: &[&str] = &[
    "t0", "t1", "t2", "t3", "t4", "t5", "t6", "t7", "t8", "t9", "t10", "t11", "t12", "t13", "t14", "t15", "t16", "t17",
    "t18", "t19",
];
pub const CURRENCIES: &[&str] = &["USD", "EUR", "GBP", "JPY", "CAD", "AUD", "CHF", "SEK", "INR", "BRL"];
pub const REGIONS: &[&str] = &["eu", "us", "uk", "ca", "au", "jp", "in", "br"];
pub const TIERS: &[&str] = &["free", "trial", "basic", "silver", "gold", "platinum"];
pub const COMPANIES: &[&str] = &["acme", "globex", "initech", "hooli", "stark", "wayne", "wonka", "tyrell"];
pub const FOLDERS: &[&str] = &["reports", "exports", "uploads", "billing", "shared", "archive", "tmp", "hr"];

pub struct Random(StdRng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn within(&mut self, range: Range<usize>) -> usize {
        self.0.random_range(range)
    }

    pub fn fraction(&mut self) -> f64 {
        self.0.random()
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    pub fn one<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.within(0..items.len())].clone()
    }

    /// Without repeats, in random order.
    pub fn some<T: Clone>(&mut self, items: &[T], count: usize) -> Vec<T> {
        items.sample(&mut self.0, count).cloned().collect()
    }

    pub fn weighted<T: Copy>(&mut self, items: &[(T, u32)]) -> T {
        items.choose_weighted(&mut self.0, |item| item.1).expect("the weights are positive").0
    }
}

/// Popularity by Zipf's law: the nth item is drawn 1/n times as often as the first.
pub struct Popular<'a, T> {
    items: &'a [T],
    weights: WeightedIndex<f64>,
}

impl<'a, T> Popular<'a, T> {
    pub fn new(items: &'a [T]) -> Self {
        let weights = WeightedIndex::new((1..=items.len()).map(|rank| 1.0 / rank as f64));
        Self { items, weights: weights.expect("there are items") }
    }

    pub fn draw(&self, random: &mut Random) -> &'a T {
        &self.items[random.0.sample(&self.weights)]
    }
}
