//! What several fuzz targets need.

use std::{path::Path, sync::LazyLock};

use remit::{
    Call, Json, Millis, Settings, Snapshot, Verdict,
    internals::{
        formats::{parse, read},
        policy::bundle,
    },
};
use serde_json::Value;

/// Fixed, so that a finding can be reproduced.
pub const NOW: Millis = Millis(1_894_017_600_000);

static POLICY: LazyLock<Snapshot> = LazyLock::new(|| {
    let documents = parse::documents(Path::new("policy.yaml"), include_str!("policy.yaml")).unwrap();
    bundle::compile(read::message(&documents[0]).unwrap(), Settings::default(), NOW).unwrap().snapshot
});

/// A call that reaches the rules of `policy.yaml`.
pub fn call_with(arguments: Json<'_>) -> Call<'_> {
    Call { agent: "a", tool: "t", arguments, ..Call::default() }
}

pub fn decide(call: &Call<'_>) -> Verdict<'static> {
    remit::decide(&POLICY, call, NOW)
}

/// The value with each number as a double, so that `5` equals `5.0`.
pub fn rounded(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(rounded).collect(),
        Value::Object(members) => members.iter().map(|(key, it)| (key.clone(), rounded(it))).collect(),
        scalar => scalar.clone(),
    }
}
