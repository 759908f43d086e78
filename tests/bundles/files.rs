//! Which files of a folder are read.

use std::fs;

use crate::support::{self, Run, shop};

const RULES: &str = "# Ours\r\nrules:\r\n  - {id: stop, then: {decision: BLOCK}}\r\n";

fn lint_beside_the_shop(files: &[(&str, &str)]) -> Run {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("shop.json"), shop::bundle().to_string()).unwrap();
    for (name, text) in files {
        fs::write(dir.path().join(name), text).unwrap();
    }
    support::run(&mut support::remit(&["lint", dir.path().to_str().unwrap()]), "")
}

#[test]
fn a_file_that_looks_like_policy_and_would_be_skipped_is_refused() {
    for name in ["rules.yaml.txt", "rules.YML.txt", "rules.yaml ", "rules.yam", "rules", "rules.txt", "rules.yaml.bak"]
    {
        lint_beside_the_shop(&[(name, RULES)]).failed(2, &[name, "rename it"]);
    }
    lint_beside_the_shop(&[("rules.jsonc", "// Ours\n{\n  \"rules\": []\n}")]).failed(2, &["rules.jsonc"]);
    lint_beside_the_shop(&[("shop.json.txt", RULES)]).failed(2, &["shop.json.txt"]);
}

#[test]
fn notes_data_and_editors_copies_are_left_alone() {
    let notes = format!("# Our policy\n\nIt looks like this:\n\n```yaml\n{RULES}```\n");
    lint_beside_the_shop(&[
        ("README.md", &notes),
        ("notes.md", &notes),
        ("CODEOWNERS", "* @security"),
        ("calls.jsonl", &shop::refund(1).to_string()),
        ("shop.json~", RULES),
        ("shop.json.orig", RULES),
        ("shop.json.sig", "c2ln"),
    ])
    .ok();
}

#[test]
fn a_folder_has_one_name() {
    lint_beside_the_shop(&[("a.yaml", "name: ours"), ("b.yaml", "name: ours")]).ok();
    lint_beside_the_shop(&[("a.yaml", "name: ours"), ("b.yaml", "name: theirs")]).failed(2, &["b.yaml:1:", "a.yaml"]);
}
