//! Bundles as people and their editors write them.

use std::fs;

use remit::{BundleFiles, ErrorKind, MAX_BUNDLE_BYTES, Settings, Snapshot};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    policy::*,
    support::{self, assert_mentions, column},
};

const REGISTRY: &str = "\
tools:
  - {key: refund, required_capability: refund.create}
agents:
  - {name: finance, capabilities: [refund.create], tools: [refund]}
";
const RULES: &str = "\
rules:
  - id: nordic
    when:
      field: arguments.country
      operator: in
      value: [NO, SE, on, 007]
    then: {decision: BLOCK}
";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    dir
}

fn load(files: &[(&str, &str)]) -> remit::Result<Snapshot> {
    Ok(BundleFiles::read(folder(files).path(), MAX_BUNDLE_BYTES)?.compile(Settings::default())?.snapshot)
}

#[track_caller]
fn assert_blocks_norway(files: &[(&str, &str)]) {
    let snapshot = load(files).unwrap();
    for (country, expected) in [("NO", YES), ("on", YES), ("007", YES), ("DK", NO)] {
        assert_eq!(truth_in(&snapshot, &refund(&json!({"country": country}).to_string())), expected, "{country}");
    }
}

#[track_caller]
fn assert_fault(files: &[(&str, &str)], parts: &[&str]) {
    let error = load(files).expect_err("the bundle is refused");
    assert_eq!(error.kind, ErrorKind::Invalid);
    assert_mentions(&error.to_string(), parts);
}

#[test]
fn yaml_words_and_padded_numbers_are_text() {
    assert_blocks_norway(&[("a.yaml", &format!("{REGISTRY}{RULES}"))]);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let from_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let registry = format!("{:#}", shop(json!([])));
    assert_blocks_norway(&[("a.json", &from_windows(&registry)), ("b.yaml", &from_windows(RULES))]);
    assert_fault(&[("b.yaml", &from_windows(&RULES.replace(": in", ": inn")))], &["b.yaml:5:"]);
}

#[test]
fn a_folder_merges_its_bundle_files_and_no_others() {
    assert_blocks_norway(&[("a/b.yml", RULES), ("z.yaml", REGISTRY), ("notes.md", "{"), ("..data/z.yaml", REGISTRY)]);
    assert_fault(&[("a.yaml", RULES), ("b.yaml", RULES)], &["b.yaml:2:", "rules[0].id", "twice"]);
}

#[test]
fn every_document_of_a_file_counts() {
    assert_blocks_norway(&[("a.yaml", &format!("---\n{REGISTRY}---\n# nothing\n---\n{RULES}"))]);
    assert_fault(&[("a.yaml", &format!("{REGISTRY}---\n{}", RULES.replace(": in", ": inn")))], &["a.yaml:10:"]);
}

#[test]
fn anchors_and_merge_keys_work() {
    let rules = "x-shared: &nordic {field: arguments.country, operator: in, value: [NO, on, 007]}\n\
                 rules: [{id: r, when: {<<: *nordic, id: c1}, then: {decision: BLOCK}}]";
    assert_blocks_norway(&[("a.yaml", REGISTRY), ("b.yaml", rules)]);
}

#[test]
fn aliases_cannot_multiply_without_bound() {
    let levels = (1..12).map(|level| format!("x-{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    assert_fault(&[("a.yaml", &format!("x-0: &a0 [z]\n{}", levels.collect::<String>()))], &["a.yaml"]);
}

#[test]
fn a_repeated_key_is_refused() {
    assert_fault(&[("a.yaml", &format!("{RULES}rules: []\n"))], &["a.yaml:8:", "rules"]);
    assert_fault(&[("a.json", "{\"rules\": [],\n \"rules\": []}")], &["a.json:2:", "rules"]);
    let both_spellings = "tools: [{key: t, required_capability: a.b, requiredCapability: c.d}]";
    assert_fault(&[("a.yaml", both_spellings)], &["a.yaml:1:", "twice"]);
}

#[test]
fn a_fault_has_its_file_line_and_column() {
    let typo = RULES.replace("arguments.country", "capabilty");
    assert_fault(&[("a.yaml", REGISTRY), ("b.yaml", &typo)], &["b.yaml:4:7: rules[0].when.field", "\"capability\""]);
    assert_fault(&[("a.json", "{\n  \"rulez\": []}")], &["a.json:2:3", r#"did you mean "rules"?"#]);
    assert_fault(&[("a.json", "{\"rules\": [\n  {\"id\": \"a")], &["a.json:2:11"]);
}

#[test]
fn an_empty_file_or_folder_is_not_an_empty_policy() {
    assert_fault(&[], &["holds no bundle"]);
    assert_fault(&[("a.yaml", "# to do\n")], &["holds no bundle"]);
}

#[test]
fn the_size_limit_covers_the_whole_folder() {
    let (dir, size) = (folder(&[("a.yaml", REGISTRY), ("b.yaml", RULES)]), (REGISTRY.len() + RULES.len()) as u64);
    assert!(BundleFiles::read(dir.path(), size).is_ok());
    assert_mentions(&BundleFiles::read(dir.path(), size - 1).err().unwrap().to_string(), &["limit"]);
}

#[test]
fn check_answers_each_line_and_exits_with_2_for_a_bad_bundle() {
    let check = |bundle: &str, input: &[u8]| {
        let dir = folder(&[("a.yaml", bundle)]);
        support::run(&mut support::remit(&["check", "--bundle", dir.path().to_str().unwrap()]), input)
    };
    let good = br#"{"agent": "finance", "tool": "refund"}"#;
    let misspelled = br#"{"agent": "finance", "tool": "refund", "argumants": {}}"#;
    let input = [good, &b"\r\nnot json\n\xff\xfe\n"[..], misspelled, b"\n", good].concat();
    let codes = column(&check(REGISTRY, &input).ok().json_lines().into(), "code");
    assert_eq!(codes, ["ALLOWED", "INVALID_REQUEST", "INVALID_REQUEST", "INVALID_REQUEST", "ALLOWED"]);
    assert_eq!(check("rules: [{id: a", good).failed(2, &["a.yaml:1:"]).stdout, "");
}
