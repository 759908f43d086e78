//! Users' text: quoting it safely, folding its case, and guessing what a typo meant.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

const MARKS_ON_A_LETTER: usize = 4;
const QUOTED_BYTES: usize = 120;

/// At most `bytes` of `text`, cut between characters.
pub(crate) fn clip(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or_default()
}

/// Windows editors start a UTF-8 file with a byte order mark.
pub(crate) const BOM: &str = "\u{feff}";

pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes)
}

/// `text` for a message: in quotes, with control characters escaped, and short.
pub(crate) fn quoted(text: &str) -> String {
    let shown = clip(text, QUOTED_BYTES);
    let escaped = printable(&shown.replace('\\', "\\\\").replace('"', "\\\""));
    format!("\"{escaped}\"{}", if shown.len() < text.len() { "..." } else { "" })
}

/// `text` for a terminal: nothing in it moves the cursor, hides text or reorders it.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    // Vowel signs and accents are ordinary on a letter, but a pile of them can cover other lines.
    let mut room_for_marks = 0;
    for character in text.chars() {
        if room_for_marks > 0 && is_combining_mark(character) && !is_invisible(character) {
            room_for_marks -= 1;
            shown.push(character);
            continue;
        }
        room_for_marks = if character.is_alphabetic() && !is_combining_mark(character) { MARKS_ON_A_LETTER } else { 0 };
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ if is_invisible(character) => shown.extend(character.escape_unicode()),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// Unicode's default-ignorable characters: joiners, marks of direction, variation selectors, fillers and tags.
fn is_invisible(character: char) -> bool {
    matches!(
        u32::from(character),
        0xad | 0x34f | 0x61c | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x180b..=0x180f | 0x200b..=0x200f | 0x202a..=0x202e
            | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f | 0xfeff | 0xffa0 | 0xe0000..=0xe0fff
    )
}

/// The one spelling of all the texts that a lenient tool or file system could take for `text`: whatever their letter
/// case and Unicode form, and without invisible characters.
pub(crate) fn loosely(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return fold(text);
    }
    let visible = text.nfkd().filter(|character| !is_invisible(*character));
    // By way of upper case, so that `ß` meets `ss`, and a final sigma the other one.
    visible.flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfkc().collect()
}

/// `a == b`, without a call to `memcmp`, which costs more than comparing the short texts that rules are made of:
/// a loop over equal names of 2 to 21 bytes takes 32 instructions for each, against 40 with `==`.
#[inline(always)]
pub(crate) fn same(a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> bool {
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
pub(crate) fn key_shape(key: &str) -> u32 {
    let letter = |byte: Option<&u8>| u32::from(byte.copied().unwrap_or(0) | 0x20);
    (key.len() as u32) << 16 | letter(key.as_bytes().first()) << 8 | letter(key.as_bytes().last())
}

fn fold_char(character: char) -> char {
    unicode_case_mapping::case_folded(character).and_then(|folded| char::from_u32(folded.get())).unwrap_or(character)
}

/// `text` under Unicode simple case folding.
pub(crate) fn fold(text: &str) -> Cow<'_, str> {
    if !text.is_ascii() {
        text.chars().map(fold_char).collect()
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

/// Whether two texts differ at most by letter case, as Go's JSON decoder sees it.
pub(crate) fn same_but_for_case(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().map(fold_char).eq(b.chars().map(fold_char))
}

/// The candidate that `word` is probably a typo of.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = fold(clip(word, QUOTED_BYTES));
    let scored = candidates.into_iter().map(|it| (strsim::damerau_levenshtein(&word, &fold(it)), it));
    scored.min().filter(|(distance, _)| *distance <= (word.chars().count() / 3).max(1)).map(|(_, candidate)| candidate)
}

/// "unknown `what` `word`", with the likely fix or else the choices.
pub(crate) fn unknown<'a>(what: &str, word: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let choices: Vec<_> = choices.into_iter().collect();
    let hint = match nearest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean {choice:?}?"),
        None => format!("expected one of: {}", choices.join(", ")),
    };
    format!("unknown {what} {}; {hint}", quoted(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vowel_signs_are_shown_and_invisible_characters_are_not_hidden() {
        for ordinary in ["नमस्ते दुनिया", "สวัสดีที่นี่", "Vertra\u{308}ge"]
        {
            assert_eq!(printable(ordinary), ordinary);
        }
        assert_eq!(printable("a\u{fe0f}\u{202e}\u{3164}\n"), r"a\u{fe0f}\u{202e}\u{3164}\n");
        assert_eq!(printable("\"\u{301}"), r#""\u{301}"#);
        assert!(printable(&format!("a{}", "\u{301}".repeat(9))).ends_with(r"\u{301}"));
        assert_eq!(quoted("a\"b\\\n"), r#""a\"b\\\n""#);
    }

    #[test]
    fn loose_spellings_meet() {
        for text in ["Straße Ä", "STRASSE a\u{308}", "ｓtra\u{200b}ẞe ä"] {
            assert_eq!(loosely(text), "strasse ä");
        }
    }
}
