//! `${NAME}`, which stands for an environment variable. `$${NAME}` is that text itself, for a shell to read.

use super::find::is_variable_name;

/// Remit's own variables, one of which holds the API key.
const OWN_PREFIX: &str = "REMIT_";

#[derive(Debug, PartialEq, Eq)]
enum Part<'a> {
    Text(&'a str),
    Variable(&'a str),
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The name and what follows its `}`, given what follows a `${`.
fn closed_name(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.split_at(text.find(|it| !is_name_character(it))?);
    let rest = rest.strip_prefix('}')?;
    name.starts_with(|first: char| !first.is_ascii_digit()).then_some((name, rest))
}

fn parts(mut text: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        match (before.strip_suffix('$'), closed_name(after)) {
            (None, Some((name, rest))) => {
                parts.extend([Part::Text(before), Part::Variable(name)]);
                text = rest;
            }
            (escaped, _) => {
                parts.extend([Part::Text(escaped.unwrap_or(before)), Part::Text("${")]);
                text = after;
            }
        }
    }
    parts.push(Part::Text(text));
    parts
}

/// The variables that `text` refers to.
pub(crate) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    parts(text).into_iter().filter_map(|part| match part {
        Part::Variable(name) => Some(name),
        Part::Text(_) => None,
    })
}

/// `text` with each reference replaced by its value, as it is.
pub(crate) fn expand<E>(text: &str, mut value_of: impl FnMut(&str) -> Result<String, E>) -> Result<String, E> {
    let mut expanded = String::new();
    for part in parts(text) {
        match part {
            Part::Text(text) => expanded.push_str(text),
            Part::Variable(name) => expanded.push_str(&value_of(name)?),
        }
    }
    Ok(expanded)
}

pub(crate) fn is_remits_own(name: &str) -> bool {
    name.starts_with(OWN_PREFIX)
}

/// Whether an MCP server may be given this variable. The fault does not quote what may be a value.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    if !is_variable_name(name) {
        Err("must be only the name of an environment variable, such as GITHUB_TOKEN, and never its value".into())
    } else if is_remits_own(name) {
        Err(format!("{name} is one of Remit's own variables, which no MCP server is given; use another name"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_in_braces_is_replaced_and_only_once() {
        for (text, expected) in [
            ("a${B}c${d_1}", "a<${B}>c<${d_1}>"),
            ("$${B} ${B}", "${B} <${B}>"),
            ("$B ${1} ${} ${B:-x} ${B", "$B ${1} ${} ${B:-x} ${B"),
        ] {
            assert_eq!(expand(text, |name| Ok::<_, ()>(format!("<${{{name}}}>"))).unwrap(), expected);
        }
    }
}
