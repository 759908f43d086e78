//! The text of one file as JSON values.

use std::path::Path;

use serde_json::Value;
use serde_saphyr::{
    MessageFormatter, UserMessageFormatter,
    granit_parser::{Event, Parser, ScalarStyle},
};

use crate::model::{
    Problem,
    number::{spelling::Spelling, survives_parsing},
    schema::json::{self, Strict},
    text::{clip, printable},
};

/// What aliases may add to a file. Real files need far less, and an alias bomb far more.
const ALIAS_NODES: usize = 1_000_000;
const ALIAS_BYTES: usize = 32 << 20;

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}

/// One value for each document, with null for an empty one. All but a `.json` file is YAML 1.2.
pub fn documents(path: &Path, text: &str) -> Result<Vec<Value>, Problem> {
    let problem = |position: Option<(u64, u64)>, message: &str| Problem {
        place: format!(
            "{}{}",
            path.display(),
            position.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default()
        ),
        message: printable(clip(message, 400)),
    };
    if let Some((number, position)) = rounded_number(text) {
        return Err(problem(Some(position), &json::would_be_rounded(&number)));
    }
    if has_extension(path, &["json"]) {
        return json::parse(text).map(|value| vec![value]).map_err(|error| {
            let (line, column, message) = (error.line(), error.column(), error.to_string());
            let at =
                text.lines().nth(line.saturating_sub(1)).and_then(|line| line.as_bytes().get(column.saturating_sub(1)));
            let message = match at {
                Some(b'/' | b'#') => "JSON has no comments; remove it, or name the file .yaml and start it with #",
                _ => message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause),
            };
            problem(Some((line as u64, column as u64)), message)
        });
    }
    let options = serde_saphyr::options! {
        // YAML 1.2: `NO` is Norway, and `007` an id.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        reject_unsupported_tags: true,
        skip_null_documents: false,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: 2 * (text.len() + ALIAS_NODES),
            max_nodes: text.len() + ALIAS_NODES,
            max_total_scalar_bytes: text.len() + ALIAS_BYTES,
            max_aliases: text.len(),
            max_merge_keys: text.len(),
            max_documents: text.len() + 1,
            max_depth: 128,
            enforce_alias_anchor_ratio: false,
        },
    };
    let documents = serde_saphyr::from_multiple_with_options::<Strict>(text, options).map_err(|error| {
        let position = error.location().map(|location| (location.line(), location.column()));
        problem(position, &UserMessageFormatter.format_message(error.without_snippet()))
    })?;
    Ok(documents.into_iter().map(|Strict(value)| value).collect())
}

/// The first number that parsing would round, with its line and column. JSON is YAML, so one parser serves for both.
fn rounded_number(text: &str) -> Option<(String, (u64, u64))> {
    let is_rounded = |word: &str| {
        let is_padded_id = word.starts_with('0') && word.bytes().all(|byte| byte.is_ascii_digit());
        !is_padded_id && Spelling::parse(word).is_some() && !survives_parsing(word)
    };
    // Few files have such a word at all, and those need no second pass of the parser.
    text.split(|it: char| !it.is_alphanumeric() && !"+-.".contains(it)).find(|word| is_rounded(word))?;
    Parser::new_from_str(text).map_while(Result::ok).find_map(|(event, span)| match event {
        Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if is_rounded(&value) => {
            Some((value.into_owned(), (span.start.line() as u64, span.start.col() as u64 + 1)))
        }
        _ => None,
    })
}
