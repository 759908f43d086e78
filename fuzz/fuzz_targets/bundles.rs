//! A bundle file, in YAML and in JSON: it is read, compiled, linted and tested, and its export must read back.

#![no_main]

use std::{fs, path::Path};

use remit::{
    BundleFiles, MAX_BUNDLE_BYTES, Problem, Settings, Snapshot,
    internals::{
        engine::ApiKey,
        formats::{Style, parse, read, write},
        policy::{bundle, tests},
    },
};
use remit_fuzz::NOW;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join(if text.starts_with('{') { "bundle.json" } else { "bundle.yaml" });
    fs::write(&path, text).unwrap();
    if let Err(error) = check(&path) {
        assert!(!error.problems.is_empty());
        assert_printable(&error.problems);
    }
});

fn check(path: &Path) -> remit::Result<()> {
    let files = BundleFiles::read(path, MAX_BUNDLE_BYTES)?;
    let compiled = bundle::compile(files.bundle.clone(), Settings::default(), NOW);
    let compiled = compiled.map_err(|error| files.locate_error(error))?;
    assert_printable(&files.locate([compiled.warnings, compiled.notes].concat()));

    let exported = export(&compiled.snapshot);
    for (name, text) in [("a.json", exported.to_string()), ("a.yaml", serde_saphyr::to_string(&exported).unwrap())] {
        let documents = parse::documents(Path::new(name), &text).unwrap();
        let again = bundle::compile(read::message(&documents[0]).unwrap(), Settings::default(), NOW).unwrap();
        assert_eq!(export(&again.snapshot), exported, "{text}");
    }

    assert_eq!(tests::run(&compiled.snapshot, &files.bundle.tests)?.tests.len(), files.bundle.tests.len());
    Ok(())
}

fn export(snapshot: &Snapshot) -> Value {
    write::message(&bundle::to_bundle(snapshot, &ApiKey::system()), Style::Bundle).unwrap()
}

/// These go to terminals.
fn assert_printable(problems: &[Problem]) {
    for Problem { place, message } in problems {
        assert!(!message.is_empty());
        assert!(!place.contains(char::is_control) && !message.contains(char::is_control), "{place:?}: {message:?}");
    }
}
