//! What the pages and the API's comments state, against the code.

use std::fs;

use prost::Message;
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorSet};
use remit::{
    BundleFiles, MAX_BUNDLE_BYTES, Settings,
    internals::{
        model::{DESCRIPTORS, Operator, Scope},
        server::DEFAULTS,
    },
};
use serde_json::{Value, json};

use crate::page::{Block, Page, root};

/// The rows of the page's tables whose first column has this title.
fn rows(path: &str, title: &str) -> Vec<Vec<String>> {
    let tables = Page::read(path).tables.into_iter().filter(|table| table[0][0] == title);
    tables.flat_map(|table| table.into_iter().skip(1)).collect()
}

/// Asserts that the first column, whose cells may be lists, holds exactly these names.
fn assert_lists(path: &str, title: &str, names: impl Iterator<Item = &'static str>) {
    let rows = rows(path, title);
    let mut listed: Vec<_> = rows.iter().flat_map(|row| row[0].split(", ")).collect();
    let mut names: Vec<_> = names.collect();
    listed.sort_unstable();
    names.sort_unstable();
    assert_eq!(listed, names, "{path}");
}

#[test]
fn the_settings_table_has_every_setting_and_its_default() {
    let rows = rows("docs/configuration.md", "Setting");
    let mut listed: Vec<_> = rows.iter().map(|row| (row[0].as_str(), row[1].as_str())).collect();
    let mut defaults = DEFAULTS.to_vec();
    listed.sort_unstable();
    defaults.sort_unstable();
    assert_eq!(listed, defaults);
}

#[test]
fn every_operator_and_scope_is_listed() {
    assert_lists("docs/rules.md", "Operator", Operator::names());
    assert_lists("docs/api.md", "Scope", Scope::all().map(Scope::name));
}

fn compile(block: &Block) -> Result<(), String> {
    let value: Value = match block.language.as_str() {
        "json" => serde_json::from_str(&block.text).map_err(|error| error.to_string())?,
        _ => serde_saphyr::from_str(&block.text).map_err(|error| error.to_string())?,
    };
    let text = match (value.get("then"), value.get("operator")) {
        (Some(_), _) => json!({"rules": [value]}).to_string(),
        (_, Some(_)) => json!({"rules": [{"id": "r", "when": value, "then": {"decision": "BLOCK"}}]}).to_string(),
        _ => block.text.clone(),
    };
    let file = tempfile::Builder::new().suffix(&format!(".{}", block.language)).tempfile().unwrap();
    fs::write(&file, text).unwrap();
    let compiled = BundleFiles::read(file.path(), MAX_BUNDLE_BYTES).and_then(|it| it.compile(Settings::default()));
    compiled.map(drop).map_err(|error| error.to_string())
}

#[test]
fn every_bundle_rule_and_condition_compiles() {
    let mut compiled = 0;
    for page in Page::all() {
        let is_policy =
            |it: &&Block| ["yaml", "json"].contains(&it.language.as_str()) && !it.marks.contains(&"other".into());
        for block in page.blocks.iter().filter(is_policy) {
            compile(block).unwrap_or_else(|fault| {
                panic!("{}: {fault}\nIf this block is no policy, mark it `other`.", page.place(block.line))
            });
            compiled += 1;
        }
    }
    assert!(compiled > 0);
}

/// A heading's anchor, as GitHub makes it.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
}

#[test]
fn relative_links_resolve() {
    for page in Page::all() {
        for link in page.links.iter().filter(|link| !link.contains(':')) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_heading = || Page::read(&target).headings.iter().any(|heading| anchor(heading) == fragment);
            let resolves = root().join(&target).exists() && (fragment.is_empty() || has_heading());
            assert!(resolves, "{} links to {link}, which does not exist", page.path.display());
        }
    }
}

/// A declaration's name, and its path in `SourceCodeInfo`: the field numbers and indexes that lead to it.
#[derive(Clone)]
struct Declaration(String, Vec<i32>);

impl Declaration {
    /// Adds the declarations in this one's field `number` to `all`, and whatever `descend` finds in each.
    fn visit<T>(
        &self,
        (number, members): (i32, &[T]),
        name: fn(&T) -> &str,
        all: &mut Vec<Self>,
        descend: fn(&Self, &T, &mut Vec<Self>),
    ) {
        for (index, member) in (0..).zip(members) {
            let declaration = Self(format!("{} {}", self.0, name(member)), [&self.1[..], &[number, index]].concat());
            all.push(declaration.clone());
            descend(&declaration, member, all);
        }
    }

    fn in_message(&self, message: &DescriptorProto, all: &mut Vec<Self>) {
        if message.options.as_ref().is_some_and(|options| options.map_entry()) {
            // The compiler made this message, for a map field.
            all.pop();
            return;
        }
        self.visit((2, &message.field), |it| it.name(), all, |_, _, _| {});
        self.visit((3, &message.nested_type), |it| it.name(), all, Self::in_message);
        self.visit((4, &message.enum_type), |it| it.name(), all, Self::in_enum);
    }

    fn in_enum(&self, values: &EnumDescriptorProto, all: &mut Vec<Self>) {
        self.visit((2, &values.value), |it| it.name(), all, |_, _, _| {});
    }
}

#[test]
fn everything_in_the_api_has_a_comment() {
    let mut files = FileDescriptorSet::decode(DESCRIPTORS).unwrap().file;
    files.retain(|file| file.package().starts_with("remit."));
    assert!(!files.is_empty());
    for file in files {
        let (top, mut all) = (Declaration(file.name().into(), Vec::new()), Vec::new());
        top.visit((4, &file.message_type), |it| it.name(), &mut all, Declaration::in_message);
        top.visit((5, &file.enum_type), |it| it.name(), &mut all, Declaration::in_enum);
        top.visit((7, &file.extension), |it| it.name(), &mut all, |_, _, _| {});
        top.visit(
            (6, &file.service),
            |it| it.name(),
            &mut all,
            |declaration, service, all| {
                declaration.visit((2, &service.method), |it| it.name(), all, |_, _, _| {});
            },
        );
        let locations = file.source_code_info.unwrap().location;
        for Declaration(name, path) in all {
            let is_commented = locations.iter().any(|it| it.path == path && !it.leading_comments().trim().is_empty());
            assert!(is_commented, "{name} has no comment");
        }
    }
}
