//! Whether one name is a slip for another.
//!
//! A near miss refuses a write, so this is far stricter than a "did you mean". Names that differ in a number
//! (`tool_1`, `tool_2`), in a short word (`team-a`, `team-b`) or in a word's first letter (`patch`, `batch`) are
//! different names.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use unicode_normalization::UnicodeNormalization;

use crate::model::text::fold;

/// A name as its words, in one letter case: `sendEmail_v2` is `send`, `email`, `v`, `2`.
#[derive(Debug)]
pub(crate) struct Words(Vec<String>);

impl Words {
    pub(crate) fn of(name: &str) -> Self {
        let mut words: Vec<String> = Vec::new();
        let mut previous = None::<char>;
        for character in name.nfkc() {
            if is_separator(character) {
                previous = None;
                continue;
            }
            let continues = previous.is_some_and(|previous| {
                previous.is_numeric() == character.is_numeric()
                    && !(previous.is_lowercase() && character.is_uppercase())
            });
            match words.last_mut() {
                Some(word) if continues => word.push(character),
                _ => words.push(character.into()),
            }
            previous = Some(character);
        }
        Self(words.iter().map(|word| fold(word).into_owned()).collect())
    }

    pub(crate) fn is_near(&self, other: &Self) -> bool {
        let (own, others) = (&self.0, &other.0);
        if own.concat() == others.concat() {
            return own.iter().filter(|it| is_number(it)).eq(others.iter().filter(|it| is_number(it)));
        }
        // `file_write` for `write_file`.
        if let ([a, b], [c, d]) = (own.as_slice(), others.as_slice())
            && (a, b) == (d, c)
        {
            return !is_number(a) && !is_number(b);
        }
        let mut differing = own.iter().zip(others).filter(|(a, b)| a != b);
        own.len() == others.len() && differing.next().is_some_and(|(a, b)| is_typo(a, b)) && differing.next().is_none()
    }

    /// `prod` and `production`, either way round.
    pub(crate) fn is_abbreviation(&self, other: &Self) -> bool {
        match (self.0.as_slice(), other.0.as_slice()) {
            ([a], [b]) => a.len().min(b.len()) >= 3 && !is_number(a) && (a.starts_with(b) || b.starts_with(a)),
            _ => false,
        }
    }

    /// Two names that are near, or of which one abbreviates the other, share one of these. So a search of 50,000
    /// names compares only a few.
    pub(crate) fn keys(&self) -> Vec<u64> {
        let hasher = FixedState::default();
        let mut keys = vec![hasher.hash_one(self.0.concat())];
        if let [a, b] = self.0.as_slice() {
            keys.push(hasher.hash_one((a.min(b), a.max(b))));
        }
        for (index, word) in self.0.iter().enumerate().filter(|(_, word)| !is_number(word) && word.len() >= 3) {
            // A typo leaves one of a word's first two letters among the first two.
            for letter in word.chars().take(2) {
                keys.push(hasher.hash_one((self.0.get(..index), letter, self.0.get(index + 1..))));
            }
        }
        keys
    }
}

fn is_separator(character: char) -> bool {
    // The range holds the characters of no width, and the dashes, that come with pasted text.
    character.is_whitespace() || matches!(character, '_' | '-' | '.' | ':' | '/' | '\u{200b}'..='\u{2015}' | '\u{feff}')
}

fn is_number(word: &str) -> bool {
    word.starts_with(char::is_numeric)
}

fn is_typo(a: &str, b: &str) -> bool {
    let (a_length, b_length) = (a.chars().count(), b.chars().count());
    let is_spelt = |word: &str| word.chars().all(char::is_lowercase);
    if a_length.abs_diff(b_length) > 2 || a_length.min(b_length) < 3 || !is_spelt(a) || !is_spelt(b) {
        return false;
    }
    let (longest, starts_alike) = (a_length.max(b_length), a.chars().next() == b.chars().next());
    match strsim::osa_distance(a, b) {
        // A letter too many or too few.
        1 if a_length != b_length => true,
        // Two letters swapped, which without swaps takes two edits. Or else a wrong letter.
        1 => strsim::levenshtein(a, b) == 2 || longest >= 5 && starts_alike,
        2 => longest >= 9 && starts_alike,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::Words;

    #[test]
    fn a_slip_is_near_and_shares_a_key() {
        for (slip, name) in [
            ("Sandbox", "sandbox"),
            ("sandbox ", "sandbox"),
            ("sand-box", "sandbox"),
            ("writeFile", "write_file"),
            ("file_write", "write_file"),
            ("mcp__files__read", "mcp_files__read"),
            ("enviroment", "environment"),
            ("enviromnet", "environment"),
            ("tema", "team"),
            ("erfund", "refund"),
            ("finanse-2", "finance-2"),
            ("send_mail", "send_email"),
            ("Vertra\u{308}ge", "Verträge"),
        ] {
            let (a, b) = (Words::of(slip), Words::of(name));
            assert!(a.is_near(&b) && b.is_near(&a), "{slip}");
            assert!(a.keys().iter().any(|key| b.keys().contains(key)), "{slip}");
        }
    }

    #[test]
    fn a_sibling_is_not() {
        for (one, other) in [
            ("tool_1", "tool_2"),
            ("tool_1", "tool_10"),
            ("v1.2", "v12"),
            ("team-a", "team-b"),
            ("us-east", "us-west"),
            ("get_user", "set_user"),
            ("patch", "batch"),
            ("lock", "unlock"),
            ("encrypt", "decrypt"),
            ("internal", "external"),
            ("staging", "production"),
            ("usd_to_eur", "eur_to_usd"),
            ("read_file", "read_text_file"),
            ("c#", "c++"),
        ] {
            assert!(!Words::of(one).is_near(&Words::of(other)), "{one}");
        }
    }
}
