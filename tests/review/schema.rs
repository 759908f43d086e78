//! The published JSON Schema of bundles.

use std::fs;

use crate::{fixtures::source, support};

#[test]
fn the_published_schema_is_the_generated_one() {
    let generated = support::run(&mut support::remit(&["schema"]), "").ok().stdout;
    let published = fs::read_to_string(source("docs/bundle.schema.json")).unwrap();
    assert!(generated == published, "run `remit schema > docs/bundle.schema.json`");
}

mod interop {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::recipes;

    /// Python's `jsonschema`, which comes with the MCP client.
    fn validate(bundle: &Value) -> support::Run {
        let mut command = std::process::Command::new(source("target/tools/envoy/mcp2/bin/jsonschema"));
        support::run(command.arg(source("docs/bundle.schema.json")), bundle.to_string())
    }

    #[test]
    #[ignore = "needs jsonschema; run .ci/run tools envoy-peers interop"]
    fn a_stock_validator_accepts_the_examples_and_refuses_typos() {
        let others = [
            "examples/shop/policy.yaml",
            "examples/shop/tests.yaml",
            "examples/banking/policy.yaml",
            "examples/banking/tests.yaml",
        ];
        for path in recipes().into_iter().chain(others.map(source)) {
            validate(&serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap()).ok();
        }
        for (bundle, typo) in [
            (json!({"rulez": []}), "rulez"),
            (json!({"rules": [{"id": "r", "then": {"decision": "BLOKC"}}]}), "BLOKC"),
            (json!({"rules": [{"id": "r", "when": {"operator": "grater"}}]}), "grater"),
            (json!({"tests": [{"expect": {"rule": "r"}}]}), "rule"),
            (json!({"agents": [{"name": "a", "tools": "refund"}]}), "refund"),
        ] {
            validate(&bundle).failed(1, &[typo]);
        }
    }
}
