//! `eq`, `in`, `contains`, `starts_with` and `ends_with` take text letter for letter.
//!
//! A call's own text can hold anything, and rules rightly look for `SELECT *`, `$(` or `C:\data`. So there a sign
//! counts only where it stands as it would in a pattern. A name in the registry gets no such benefit of the doubt.

use crate::{
    model::{
        condition::{
            comparison::Operator,
            field::{Field, Root},
        },
        text::quoted,
    },
    policy::lint::finding::{Finding, Severity, Site},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Notation {
    /// With the character that stands for any text.
    Glob(char),
    Regex,
    /// `${NAME}` or `{{ name }}`.
    Template,
    FieldName,
}

pub(crate) fn check(site: &Site<'_>, text: &str) -> Option<Finding> {
    let (notation, severity) = match site.test.field {
        Field::Open(_) => in_call(site.operator, text)?,
        _ => (in_name(text)?, Severity::Fault),
    };
    let advice = match notation {
        Notation::Glob(wildcard) => {
            format!("{wildcard} is no wildcard here; use {}", instead_of_glob(site, text, wildcard))
        }
        Notation::Regex => {
            format!("it is no regex here; use {}, with a pattern for the whole text", site.spell("matches"))
        }
        Notation::Template => "nothing is filled in; write the text out, or name a field in value_field".to_owned(),
        Notation::FieldName => "it names no field here; give it as value_field in place of value".to_owned(),
    };
    let on_members = match &site.test.field {
        list @ Field::List(_) => format!(", on the field {list}[any]"),
        _ => String::new(),
    };
    let operator = site.node.operator.to_ascii_lowercase();
    let message = format!("{operator} takes {} letter for letter, and {advice}{on_members}", quoted(text));
    Some(Finding { severity, key: "value", message })
}

fn in_name(text: &str) -> Option<Notation> {
    if is_template(text) {
        Some(Notation::Template)
    } else if is_regex(text) && !is_dotted_glob(text) {
        Some(Notation::Regex)
    } else if text.contains('*') {
        Some(Notation::Glob('*'))
    } else if is_like_pattern(text) {
        Some(Notation::Glob('%'))
    } else {
        is_field_name(text).then_some(Notation::FieldName)
    }
}

fn in_call(operator: Operator, text: &str) -> Option<(Notation, Severity)> {
    let is_whole = matches!(operator, Operator::Eq | Operator::In);
    if !text.contains(char::is_alphanumeric) {
        (is_whole && [".*", ".+"].contains(&text)).then_some((Notation::Regex, Severity::Fault))
    } else if is_whole && is_template(text) {
        Some((Notation::Template, Severity::Fault))
    } else if is_whole && is_field_name(text) {
        Some((Notation::FieldName, Severity::Fault))
    } else if is_regex(text) {
        Some((Notation::Regex, Severity::Fault))
    } else if is_like_pattern(text) {
        Some((Notation::Glob('%'), Severity::Fault))
    } else {
        Some((Notation::Glob('*'), star_severity(operator, text)?))
    }
}

fn star_severity(operator: Operator, text: &str) -> Option<Severity> {
    let words: Vec<_> = text.split_whitespace().collect();
    // `s3:*` and `image/*` are real values, in IAM and in an Accept header.
    let is_real_value = matches!(words.as_slice(), [word] if word.strip_suffix(":*").is_some()
        || ["text/*", "image/*", "audio/*", "video/*", "application/*"].contains(word));
    if is_real_value {
        return None;
    }
    // A shell command with options, such as `rm -rf *` or `rm -f *.log`, has globs of its own.
    let has_options = words.iter().skip(1).any(|word| word.starts_with('-') && !word.contains('*'));
    let is_glob_word = |word: &&str| word.contains(char::is_alphanumeric) && has_attached_star(word);
    let has_lone_star_at_an_end = text.ends_with(" *") || text.starts_with("* ") && operator != Operator::StartsWith;
    let is_select = words.first().is_some_and(|word| word.eq_ignore_ascii_case("select"));
    match (words.iter().any(is_glob_word), has_lone_star_at_an_end) {
        _ if is_select || has_options && operator == Operator::Contains => None,
        (false, false) => None,
        _ if has_options => Some(Severity::Doubt),
        (false, true) if operator == Operator::Contains => Some(Severity::Doubt),
        _ => Some(Severity::Fault),
    }
}

/// Whether a star touches the name around it, as it does not in `count(*)` or `2*3`.
fn has_attached_star(word: &str) -> bool {
    let is_part_of_name = |it: char| it.is_alphabetic() || "/.@-_:".contains(it);
    let pieces: Vec<_> = word.split('*').collect();
    pieces.windows(2).any(|pair| match pair {
        [before, after] => {
            let ends_a_number = after.is_empty() && before.ends_with(char::is_numeric);
            let starts_a_number = before.is_empty() && after.starts_with(char::is_numeric);
            before.ends_with(is_part_of_name) || after.starts_with(is_part_of_name) || ends_a_number || starts_a_number
        }
        _ => false,
    })
}

fn is_regex(text: &str) -> bool {
    const SIGNS: [&str; 12] = [".*", ".+", "(?i)", "(?:", "[a-z", "[A-Z", "[0-9", "[^", r"\d+", r"\d{", r"\s+", r"\w+"];
    let is_shell_glob = text.split_whitespace().skip(1).any(|word| word.starts_with('-')) && text.ends_with(" .*");
    let has_sign = SIGNS.iter().any(|sign| text.contains(sign)) && !is_shell_glob;
    // `^1.2` is a range of versions, and `ADMIN$` a share.
    let starts_anchored = text.strip_prefix('^').is_some_and(|rest| rest.starts_with(|it: char| !it.is_numeric()));
    let ends_anchored =
        text.strip_suffix('$').is_some_and(|rest| rest.ends_with(|it: char| it.is_lowercase() || it == ')'));
    // A Windows path has other backslashes too, or `..`.
    let escapes_dots =
        text.contains(r"\.") && text.matches('\\').count() == text.matches(r"\.").count() && !text.contains("..");
    let has_word_bounds = text.starts_with(r"\b") && text.ends_with(r"\b");
    has_sign || starts_anchored || ends_anchored || escapes_dots || has_word_bounds || is_choice(text)
}

/// `password|secret`, but not a pipe with spaces, nor an id such as `auth0|5f7c`.
fn is_choice(text: &str) -> bool {
    let is_words = |choice: &str| {
        choice.contains(char::is_alphabetic) && !choice.contains(char::is_numeric) && choice.trim() == choice
    };
    text.contains('|') && text.split('|').all(is_words)
}

/// `refund.*`, which among dotted names means all that start with `refund.`.
fn is_dotted_glob(text: &str) -> bool {
    text.strip_suffix(".*").is_some_and(|stem| !stem.is_empty() && !is_regex(stem))
}

/// SQL's `%secret%` or `%@rival.test`, but neither `%2e%2e` nor `%APPDATA%`.
fn is_like_pattern(text: &str) -> bool {
    let Some(rest) = text.strip_prefix('%') else { return false };
    let is_enclosed_word =
        rest.strip_suffix('%').is_some_and(|word| word.len() > 2 && word.chars().all(char::is_lowercase));
    is_enclosed_word || rest.starts_with(['@', '.']) && rest.contains(char::is_alphabetic)
}

fn is_template(text: &str) -> bool {
    text.contains("${") && text.contains('}') || text.contains("{{") && text.contains("}}")
}

/// `context.md` and `arguments.json` may be files, so only the registry's fields count.
fn is_field_name(text: &str) -> bool {
    text.contains('.')
        && Field::parse(text).is_ok_and(|field| match field {
            Field::Open(open) => open.root == Root::GrantConfig,
            _ => true,
        })
}

/// The operator and value that say what `glob` was meant to.
fn instead_of_glob(site: &Site<'_>, glob: &str, wildcard: char) -> String {
    // A regex for a host is easily passed: `.*` also runs over the `/` in `https://evil.test/.shop.test`.
    let host = glob.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    if let Some(host) = host.filter(|host| host.starts_with("*.")) {
        return format!("{} {}", site.spell("host_in"), quoted(host));
    }
    let stem = glob.trim_matches(wildcard);
    let is_open_before = glob.starts_with(wildcard) || matches!(site.operator, Operator::Contains | Operator::EndsWith);
    let is_open_after = glob.ends_with(wildcard) || matches!(site.operator, Operator::Contains | Operator::StartsWith);
    let is_member = matches!(site.test.field, Field::List(_));
    let is_open = if is_member {
        (glob.starts_with(wildcard), glob.ends_with(wildcard))
    } else {
        (is_open_before, is_open_after)
    };
    let (operator, value) = match is_open {
        _ if stem.is_empty() => return site.spell("exists"),
        (before, after) if stem.contains(wildcard) => {
            let pieces: Vec<_> = stem.split(wildcard).filter(|it| !it.is_empty()).map(regex_syntax::escape).collect();
            let any_text = |is_open| if is_open { ".*" } else { "" };
            ("matches", [any_text(before), &pieces.join(".*"), any_text(after)].concat())
        }
        (false, _) if stem.starts_with('/') && stem.ends_with('/') => ("path_within", stem.to_owned()),
        (false, _) => ("starts_with", stem.to_owned()),
        (true, false) => ("ends_with", stem.to_owned()),
        (true, true) => ("contains", stem.to_owned()),
    };
    format!("{} {}", site.spell(operator), quoted(&value))
}

#[cfg(test)]
mod tests {
    use super::{Operator::*, *};

    #[test]
    fn a_pattern_in_a_calls_text_is_a_fault() {
        let globs =
            ["*@rival.test", "*.env", "/etc/*", "prod-*", "rm *", "git push:*", "a/**/b", "10.0.0*", "%secret%"];
        let regexes = [r"\.env$", "^rm ", ".*drop.*", r"rival\.test", "password|secret", r"\bsudo\b", "ord_[0-9]+"];
        for text in globs.into_iter().chain(regexes) {
            for operator in [Eq, In, StartsWith, EndsWith] {
                assert_eq!(in_call(operator, text).map(|it| it.1), Some(Severity::Fault), "{operator:?} {text}");
            }
        }
        for text in ["${ADMIN}", "{{ user }}", "grant.config.payees", "agent.name"] {
            assert_eq!(in_call(Eq, text).map(|it| it.1), Some(Severity::Fault), "{text}");
        }
    }

    #[test]
    fn what_a_call_can_really_hold_passes() {
        let anywhere = ["*", "*/*", "s3:*", "image/*", "SELECT *", "select * from t", "count(*)", "2*3", "* * * * *"];
        let more = [r"C:\data\.ssh", r"..\..\a", "^1.2", "ADMIN$", "5$", "| sh", "auth0|5f7c", "%2e%2e", "%APPDATA%"];
        for text in anywhere.into_iter().chain(more).chain(["~/.ssh", "$HOME", "$(", "context.md", "a?b=1"]) {
            for operator in [Eq, Contains, StartsWith] {
                assert_eq!(in_call(operator, text), None, "{operator:?} {text}");
            }
        }
        for text in ["rm -rf *", "rm -rf /*", "rm -rf .*", "${IFS}", "{{7}}"] {
            assert_eq!(in_call(Contains, text), None, "{text}");
        }
    }
}
