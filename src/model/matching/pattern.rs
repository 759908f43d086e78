//! `matches`: a regex that must match a whole text.

use std::borrow::Cow;

use regex_automata::{meta::Regex, nfa::thompson::WhichCaptures};
use regex_syntax::hir::{Hir, HirKind, Look};

use super::alphabet::Alphabet;
use crate::model::text::quoted;

/// What even the shortest pattern costs, in the units of [`Pattern::size`].
const SMALLEST_SIZE: usize = 25;
/// What one thread may remember of one pattern's states. Past it, matching is slower, and still linear.
const CACHE_BYTES: usize = 256 << 10;

#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    /// Set if `regex` is written in stand-ins for the characters beyond ASCII.
    alphabet: Option<Alphabet>,
    size: usize,
}

impl Pattern {
    pub fn new(pattern: &str, ignore_case: bool) -> Result<Self, String> {
        let parsed = parse(pattern, ignore_case)?;
        let (size, alphabet) = (size_of(&parsed), Alphabet::for_pattern(&parsed));
        let parsed = alphabet.as_ref().map(|alphabet| alphabet.rewrite(&parsed)).unwrap_or(parsed);
        // The parsed pattern is anchored rather than its text, which `a)|(b` or a `(?x)` comment could escape.
        let anchored = Hir::concat(vec![Hir::look(Look::Start), parsed, Hir::look(Look::End)]);
        let config = Regex::config().which_captures(WhichCaptures::Implicit).hybrid_cache_capacity(CACHE_BYTES);
        match Regex::builder().configure(config.onepass(false)).build_from_hir(&anchored) {
            Ok(regex) => Ok(Self { regex, alphabet, size }),
            Err(error) => Err(format!("the regex {} is too large: {error}", quoted(pattern))),
        }
    }

    #[inline]
    pub fn is_match(&self, text: &str) -> bool {
        let text = self.alphabet.as_ref().map_or(Cow::Borrowed(text), |alphabet| alphabet.translate(text));
        self.regex.is_match(&*text)
    }

    /// Its characters and classes, with each repetition written out. Its memory is in proportion to this.
    pub fn size(&self) -> usize {
        self.size
    }

    /// What [`Self::size`] would be, without compiling it. A bad pattern has none.
    pub fn size_of_text(pattern: &str) -> usize {
        parse(pattern, false).map_or(0, |parsed| size_of(&parsed))
    }
}

fn parse(pattern: &str, ignore_case: bool) -> Result<Hir, String> {
    let mut parser =
        regex_syntax::ParserBuilder::new().dot_matches_new_line(true).case_insensitive(ignore_case).build();
    parser.parse(pattern).map_err(|error| {
        let (cause, span) = match &error {
            regex_syntax::Error::Parse(error) => (error.kind().to_string(), Some(error.span())),
            regex_syntax::Error::Translate(error) => (error.kind().to_string(), Some(error.span())),
            _ => (error.to_string(), None),
        };
        let column = span.map_or(1, |span| span.start.column);
        let advice = if pattern.starts_with('*') { "; this is a regex, not a glob: write .* for any text" } else { "" };
        format!("bad regex {}: {cause}, at character {column}{advice}", quoted(pattern))
    })
}

fn size_of(pattern: &Hir) -> usize {
    fn written_out(part: &Hir) -> usize {
        match part.kind() {
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
            HirKind::Literal(literal) => literal.0.len(),
            HirKind::Capture(group) => written_out(&group.sub),
            HirKind::Repetition(repeated) => {
                written_out(&repeated.sub).saturating_mul(repeated.max.unwrap_or(repeated.min).max(1) as usize)
            }
            HirKind::Concat(parts) | HirKind::Alternation(parts) => {
                parts.iter().map(written_out).fold(0, usize::saturating_add)
            }
        }
    }
    written_out(pattern).max(SMALLEST_SIZE)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn stand_ins_change_no_answer() {
        let parts = [
            r"\w",
            r"\W",
            r"\d+",
            r"\pL{1,3}",
            r"[\w--é]",
            "é",
            "ß",
            r"\b",
            r"\B",
            ".",
            "[^ж]",
            r"\p{Greek}*",
            "k",
            r"(\s|ж)",
        ];
        let characters = ['a', 'K', '1', ' ', 'é', 'É', 'ß', 'ж', 'λ', '٣', '\u{2003}', '€', '\u{212a}', '😀'];
        let (mut dice, mut matches) = (StdRng::seed_from_u64(1), 0);
        for _ in 0..60 {
            let written: String = (0..2).map(|_| parts[dice.random_range(0..parts.len())]).collect();
            let ignore_case = dice.random_bool(0.3);
            let pattern = Pattern::new(&written, ignore_case).unwrap();
            let plain = Regex::new(&format!("(?s{})^(?:{written})$", if ignore_case { "i" } else { "" })).unwrap();
            for _ in 0..200 {
                let length = dice.random_range(0..4);
                let text: String = (0..length).map(|_| characters[dice.random_range(0..characters.len())]).collect();
                assert_eq!(pattern.is_match(&text), plain.is_match(&text), "{written} on {text}");
                matches += usize::from(plain.is_match(&text));
            }
        }
        assert!(matches > 200);
    }

    #[test]
    fn a_repeated_unicode_class_stays_small() {
        let pattern = Pattern::new(r"[\w.+-]{1,64}@shop1\.test", false).unwrap();
        assert!(pattern.is_match("zoë@shop1.test") && !pattern.is_match("zo€@shop1.test"));
        assert!(pattern.regex.memory_usage() < 64 << 10, "{}", pattern.regex.memory_usage());
    }
}
