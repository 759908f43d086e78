//! Messages as JSON, and assertions on them.

use std::fmt::Debug;

use prost::{Message, Name};
use remit::internals::formats::{read, write};
use serde_json::Value;
use tonic::{Code, Status};

#[track_caller]
pub fn from_json<M: Message + Name + Default>(value: &Value) -> M {
    read::message(value).unwrap()
}

pub fn to_json<M: Name>(message: &M) -> Value {
    write::message(message, write::Style::Api).unwrap()
}

/// One field of each object in a list.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// `actual` has each field of `expected`, at any depth of objects. Null stands for an absent field.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match expected {
            Value::Object(fields) => fields.iter().all(|(name, value)| has(&actual[name], value)),
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected {expected}\n      in {actual}");
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in: {text}");
    }
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, Status>, code: Code, parts: &[&str]) -> Status {
    let status = result.expect_err(&format!("expected {code:?} with {parts:?}"));
    assert_eq!(status.code(), code, "{}", status.message());
    assert_mentions(status.message(), parts);
    status
}
