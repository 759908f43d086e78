//! `path_within` takes folders letter for letter: it expands nothing.

use crate::{model::text::quoted, policy::lint::finding::Finding};

pub(crate) fn check(folder: &str) -> Option<Finding> {
    let advice = if folder.trim_end() != folder {
        "ends in a space; remove it".to_owned()
    } else if [",/", ", /", ":/"].iter().any(|joint| folder.contains(joint)) {
        "is taken as one folder; write several as a list, such as [/etc, /root]".to_owned()
    } else if folder.split('/').any(is_wildcard) {
        format!("has a wildcard, which path_within takes as part of a name; {}", without_wildcard(folder))
    } else if folder.split('/').any(is_variable) {
        "has a ~ or a variable, and nothing is expanded; write the folder out in full".to_owned()
    } else {
        return None;
    };
    Some(Finding::fault("value", format!("the folder {} {advice}", quoted(folder))))
}

/// Brackets alone are no sign, since web frameworks name real folders `[id]`.
fn is_wildcard(segment: &str) -> bool {
    let is_choice = segment.contains('{') && segment.contains(',') || segment.contains('(') && segment.contains('|');
    let is_range = ["[a-z", "[A-Z", "[0-9", "[^", "[!"].iter().any(|range| segment.contains(range));
    segment.contains(['*', '?']) || segment.starts_with(".+") || is_choice || is_range
}

fn is_variable(segment: &str) -> bool {
    let after_dollars = segment.split('$').skip(1);
    let has_dollar =
        after_dollars.into_iter().any(|rest| rest.starts_with(|it: char| it.is_alphabetic() || "{(_".contains(it)));
    let is_wrapped = [('{', '}'), ('<', '>'), ('%', '%')]
        .iter()
        .any(|(open, close)| segment.len() > 2 && segment.starts_with(*open) && segment.ends_with(*close));
    segment == "~" || has_dollar || is_wrapped
}

fn without_wildcard(folder: &str) -> String {
    let segments: Vec<_> = folder.trim_end_matches('/').split('/').collect();
    let plain = segments.iter().take_while(|segment| !is_wildcard(segment)).count();
    let (before, after) = segments.split_at(plain);
    let parent = quoted(&if plain > 1 { before.join("/") } else { "/".to_owned() });
    if after.iter().all(|segment| matches!(*segment, "*" | "**" | ".*")) {
        return format!("write {parent}, which covers everything inside it");
    }
    match after.last().filter(|last| !is_wildcard(last)) {
        Some(last) => {
            format!(
                "list each folder, or name {parent} and add a test that the path contains {}",
                quoted(&format!("/{last}"))
            )
        }
        None => format!("list each folder, or name {parent} and add a test with matches"),
    }
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn what_a_shell_would_expand_is_a_fault() {
        for (folder, advice) in [
            ("/home/*/.ssh", r#"name "/home" and add a test that the path contains "/.ssh""#),
            ("/etc/**", r#"write "/etc""#),
            ("/*", r#"write "/""#),
            ("/srv/*.db", "matches"),
            ("/srv/{a,b}", "list each"),
            ("/dev/sd[a-z]", "list each"),
            ("/home/$USER/.ssh", "in full"),
            ("/home/${USER}", "in full"),
            ("/home/{user}", "in full"),
            ("/~/.ssh", "in full"),
            ("/etc, /root", "as a list"),
            ("/etc ", "space"),
        ] {
            assert!(check(folder).is_some_and(|it| it.message.contains(advice)), "{folder}: {:?}", check(folder));
        }
    }

    #[test]
    fn real_folders_pass() {
        for folder in ["/", "/app/[id]", "/www/~ann", "/mnt/c/Program Files (x86)", "/mnt/C$", "/n/Smith, Ann/50%"] {
            assert!(check(folder).is_none(), "{folder}");
        }
    }
}
