//! Files in a bundle's folder that are not read. One that was meant to be would leave its restrictions out of force.

use std::{fs, io::Read, path::Path};

use crate::model::{pb, schema, text::BOM};

pub(crate) const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
/// What editors and merge tools add to the name of a file when they keep a copy of it.
const COPY_ENDINGS: [&str; 5] = ["~", ".bak", ".orig", ".old", ".swp"];
/// Enough to get past a licence in comments.
const SNIFFED_BYTES: u64 = 64 << 10;

/// Whether a file with none of the [`EXTENSIONS`] seems to be policy all the same.
pub(crate) fn looks_like_policy(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let exists = |name: &str| path.with_file_name(name).is_file();
    let original = COPY_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending));
    if name.to_lowercase().starts_with("readme") || original.is_some_and(exists) {
        return false;
    }
    // `rules.yaml.sig` beside `rules.yaml` is about that file, and `rules.yaml.txt` by itself is that file.
    meant_name(&name).is_some_and(|meant| !exists(meant)) || starts_like_a_bundle(&start_of(path))
}

/// `rules.yaml` for `rules.yaml.txt`, or for that name with a space after it.
fn meant_name(name: &str) -> Option<&str> {
    name.match_indices('.').find_map(|(dot, _)| {
        let extension = name.get(dot + 1..)?.split(|character: char| !character.is_alphanumeric()).next()?;
        let is_known = EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
        name.get(..dot + 1 + extension.len()).filter(|_| is_known)
    })
}

/// Nothing, if it is no plain file or cannot be read.
fn start_of(path: &Path) -> String {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = fs::File::open(path).and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut start));
    }
    String::from_utf8_lossy(&start).into_owned()
}

/// Whether a text opens with a key, and has one of a bundle's lists among its keys.
fn starts_like_a_bundle(text: &str) -> bool {
    let lines = text.trim_start_matches(BOM).lines().map(|line| line.trim_start_matches([' ', '\t', '{']));
    let is_content = |line: &&str| !line.is_empty() && !["#", "//", "---", "%"].iter().any(|it| line.starts_with(it));
    let mut keys =
        lines.filter(is_content).map(|line| line.split_once(':').map(|(key, _)| key.trim_matches(['"', '\'', ' '])));
    let bundle = schema::descriptor::<pb::Bundle>();
    let is_list = |key: &str| {
        schema::field_named(&bundle, &key.to_lowercase())
            .or(schema::field_named(&bundle, key))
            .is_ok_and(|it| it.is_list())
    };
    match keys.next().flatten() {
        Some(first) if is_list(first) => true,
        Some(first) if first == "name" || first == "$schema" || first.starts_with("x-") => keys.flatten().any(is_list),
        Some(_) | None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_goes_on_after_its_extension_is_seen_through() {
        for name in ["rules.yaml.txt", "rules.yaml ", "rules.yaml (1)", "rules.yaml.disabled"] {
            assert_eq!(meant_name(name), Some("rules.yaml"));
        }
        for name in ["calls.jsonl", "yaml.md", "notes.txt"] {
            assert_eq!(meant_name(name), None);
        }
    }

    #[test]
    fn policy_is_told_from_prose_and_data() {
        for text in ["\u{feff}# Ours\r\n---\r\nrules:\r\n", "// x\n{\n  \"mcpServers\": []}", "name: a\nlimits: []"] {
            assert!(starts_like_a_bundle(text), "{text}");
        }
        for text in ["# Notes\nWe keep these.\nrules:\n", "{\"agent\": \"a\", \"tool\": \"t\"}", "name: Ann", ""] {
            assert!(!starts_like_a_bundle(text), "{text}");
        }
    }
}
