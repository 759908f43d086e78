//! Keeping secrets out of what Remit stores and prints.
//!
//! A URL or a command names its secret with a [`reference`], as in `${DB_PASSWORD}`, and the value is put in where the
//! command runs. A write that spells a secret out is refused. One that an earlier release stored stays in the store,
//! and is shown as [`REDACTED`].

mod find;
mod names;
pub(crate) mod reference;

use std::{ops::Range, path::Path};

use super::{Report, report::Placed};

/// Stands for a secret that is not shown. It is a reference too, so that an export fits another server.
pub(crate) const REDACTED: &str = "${REDACTED}";
/// Stands for a secret in a message.
const NOT_SHOWN: &str = "(a secret, not shown)";
const MAX_EXTENSION_BYTES: usize = 8;

/// Whether a URL, or any other single text, spells out a secret.
pub(crate) fn is_in(text: &str) -> bool {
    !find::in_text(text).is_empty()
}

/// Each secret that `text` spells out.
pub(crate) fn all_in(text: &str) -> impl Iterator<Item = &str> {
    find::in_text(text).into_iter().filter_map(|place| text.get(place))
}

/// Whether the whole of `text` is the secret of one of Remit's API keys.
pub(crate) fn is_api_key(text: &str) -> bool {
    find::is_api_key(text.trim())
}

fn replace(text: &str, places: Vec<Range<usize>>, stand_in: &str) -> String {
    let (mut replaced, mut copied) = (String::new(), 0);
    for place in places {
        replaced.extend([text.get(copied..place.start).unwrap_or_default(), stand_in]);
        copied = place.end;
    }
    replaced + text.get(copied..).unwrap_or_default()
}

/// A URL as callers may see it.
pub(crate) fn redact(text: &str) -> String {
    replace(text, find::in_text(text), REDACTED)
}

/// A command as callers may see it.
pub(crate) fn redact_command(command: &[String]) -> Vec<String> {
    command.iter().zip(find::in_command(command)).map(|(word, places)| replace(word, places, REDACTED)).collect()
}

/// A message without the tokens and the URLs' passwords that it may have quoted. Prose is left as it is.
pub(crate) fn hide_in_message(message: &str) -> String {
    replace(message, find::by_shape(message), NOT_SHOWN)
}

/// What a message may call a file that should hold a secret. People put the secret itself in the place of the path,
/// and a password can look like anything, so only what is plainly a path is shown.
pub(crate) fn file_in_message(path: &Path) -> String {
    let is_extension = |text: &str| text.len() <= MAX_EXTENSION_BYTES && text.bytes().all(|it| it.is_ascii_lowercase());
    let has_extension = path.extension().and_then(|it| it.to_str()).is_some_and(is_extension);
    let text = path.display().to_string();
    if (has_extension || find::is_path(&text)) && !is_in(&text) {
        text
    } else {
        "the file (its name is not shown, in case it is the secret itself; give the path of a file that holds it)"
            .into()
    }
}

/// Checks the URL that a write gives for `field`. `stored` is the one that it replaces, or empty.
///
/// A write may repeat the stored URL, as it is or as it is shown, and then changes nothing.
pub(crate) fn check_url(field: &str, url: &mut String, stored: &str, report: &mut Report) {
    if url.is_empty() {
        return;
    }
    let shown = redact(stored);
    if url == stored || *url == shown {
        stored.clone_into(url);
        if shown != stored {
            report.warn(field, STILL_STORED);
        }
    } else {
        check_new(field, url, find::in_text(url), shown != stored, report);
    }
}

/// As [`check_url`], for a command and its arguments.
pub(crate) fn check_command(field: &str, command: &mut Vec<String>, stored: &[String], report: &mut Report) {
    let shown = redact_command(stored);
    if command == stored || *command == shown {
        stored.clone_into(command);
        if shown != stored {
            report.warn(field, STILL_STORED);
        }
    } else {
        for (index, (word, secrets)) in command.iter().zip(find::in_command(command)).enumerate() {
            report.item(field, index, |report| check_new("", word, secrets, shown != stored, report));
        }
    }
}

const STILL_STORED: &str = "holds a secret that an earlier release stored, and that is shown as ${REDACTED}; \
                            write a reference such as ${MY_SECRET} in its place, and change the secret";

fn check_new(field: &str, text: &str, secrets: Vec<Range<usize>>, replaces_secret: bool, report: &mut Report) {
    let advice = "name an environment variable in its place, as in ${MY_SECRET}";
    if !secrets.is_empty() {
        // Only the text before the first secret is shown: what follows could be more of it.
        let before = secrets.first().and_then(|first| text.get(..first.start)).unwrap_or_default();
        let example = format!(
            "{before}${{MY_SECRET}}{}",
            if secrets.first().is_some_and(|it| it.end < text.len()) { "..." } else { "" }
        );
        let message = format!(
            "holds a secret, which Remit never stores; keep it in an environment variable, and write '{example}' \
             (a shell needs the single quotes)"
        );
        report.error(field, message);
    } else if text.contains(REDACTED) && replaces_secret {
        report.error(field, format!("would lose the stored secret that {REDACTED} stands for; {advice}"));
    } else if text.contains(REDACTED) {
        report.warn(field, format!("has {REDACTED}, where an export left a secret out; {advice}"));
    } else if let Some(fault) = reference::names_in(text).find_map(|name| reference::check_name(name).err()) {
        report.error(field, fault);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_shows_the_fix_and_not_the_secret() {
        let mut report = Report::default();
        check_command("command", &mut vec!["srv".into(), "postgresql://u:hunter2@h".into()], &[], &mut report);
        let refusal = report.result().unwrap_err().to_string();
        assert!(
            refusal.starts_with("command[1]: ") && refusal.contains("'postgresql://u:${MY_SECRET}..."),
            "{refusal}"
        );
        assert!(!refusal.contains("hunter2"));
    }

    #[test]
    fn what_is_stored_may_be_repeated_but_not_half_edited() {
        let stored = "https://h.test/mcp?apiKey=hunter2";
        for (written, is_kept) in [
            (stored, true),
            ("https://h.test/mcp?apiKey=${REDACTED}", true),
            ("https://other.test/mcp?apiKey=${REDACTED}", false),
            ("https://other.test/mcp?apiKey=hunter2", false),
        ] {
            let (mut url, mut report) = (written.to_owned(), Report::default());
            check_url("url", &mut url, stored, &mut report);
            assert_eq!((report.result().is_ok(), url == stored), (is_kept, is_kept), "{written}");
        }
    }

    #[test]
    fn only_what_is_plainly_a_path_is_shown() {
        for path in ["remit-data/admin.key", "gateway.key", "/run/secrets/remit", "./key"] {
            assert_eq!(file_in_message(Path::new(path)), path);
        }
        for secret in ["hunter2", "9f86d081884c7d659a2feaa0c55ad015", "/K7MDENG+bPxRfiCY/wJalrXUtnFEMI9="] {
            assert!(!file_in_message(Path::new(secret)).contains(secret), "{secret}");
        }
    }
}
