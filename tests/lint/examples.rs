//! Each example passes lint and its own tests.

use std::{fs, path::Path};

use crate::support;

#[test]
fn each_example_is_silent_and_passes_its_tests() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let recipes = fs::read_dir(examples.join("recipes")).unwrap().map(|entry| entry.unwrap().path());
    for path in recipes.chain(["shop", "banking"].map(|name| examples.join(name))) {
        let run = |command| support::run(support::remit(&[command, "--time-zone", "UTC"]).arg(&path), "").ok().stdout;
        assert_eq!(run("lint"), "");
        let results = run("test");
        assert!(!results.contains("No test made"), "{}: {results}", path.display());
    }
}
