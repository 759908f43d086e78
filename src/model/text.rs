//! Users' text: quoting it safely, folding its case, and guessing what a typo meant.

use std::borrow::Cow;

const QUOTED_BYTES: usize = 120;

/// At most `bytes` of `text`, cut between characters.
pub fn clip(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or_default()
}

/// Windows editors start a UTF-8 file with a byte order mark.
pub const BOM: &str = "\u{feff}";

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes)
}

/// `text` for a message: in quotes, with control characters escaped, and short.
pub fn quoted(text: &str) -> String {
    let shown = clip(text, QUOTED_BYTES);
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

/// `text` for a terminal: nothing in it moves the cursor, hides text or reorders it.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// `a == b`, without a call to `memcmp`, which costs more than comparing the short texts that rules are made of.
#[inline(always)]
pub fn same(a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    let (a, b) = (a.as_ref(), b.as_ref());
    a.len() == b.len()
        && match a.len() {
            0..2 => a.first() == b.first(),
            2..4 => ends::<2>(a, b),
            4..8 => ends::<4>(a, b),
            8..16 => ends::<8>(a, b),
            16..=32 => ends::<16>(a, b),
            _ => a == b,
        }
}

/// A key's length and its first and last letters. ASCII keys that differ only by case have the same shape.
#[inline(always)]
pub fn key_shape(key: &str) -> u32 {
    let letter = |byte: Option<&u8>| u32::from(byte.copied().unwrap_or(0) | 0x20);
    (key.len() as u32) << 16 | letter(key.as_bytes().first()) << 8 | letter(key.as_bytes().last())
}

fn fold_char(character: char) -> char {
    unicode_case_mapping::case_folded(character).and_then(|folded| char::from_u32(folded.get())).unwrap_or(character)
}

/// `text` under Unicode simple case folding.
pub fn fold(text: &str) -> Cow<'_, str> {
    if !text.is_ascii() {
        text.chars().map(fold_char).collect()
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

/// Whether two texts differ at most by letter case, as Go's JSON decoder sees it.
pub fn same_but_for_case(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().map(fold_char).eq(b.chars().map(fold_char))
}

/// The candidate that `word` is probably a typo of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = fold(clip(word, QUOTED_BYTES));
    let scored = candidates.into_iter().map(|it| (strsim::damerau_levenshtein(&word, &fold(it)), it));
    scored.min().filter(|(distance, _)| *distance <= (word.chars().count() / 3).max(1)).map(|(_, candidate)| candidate)
}

/// "unknown `what` `word`", with the likely fix or else the choices.
pub fn unknown<'a>(what: &str, word: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let choices: Vec<_> = choices.into_iter().collect();
    let hint = match nearest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean {choice:?}?"),
        None => format!("expected one of: {}", choices.join(", ")),
    };
    format!("unknown {what} {}; {hint}", quoted(word))
}
