//! The input as JSON text, as an encoded `Struct` and as a `DecideRequest`, held against serde_json and prost.

#![no_main]

use prost::Message;
use remit::{
    Call, Json,
    internals::{
        engine::{Cursor, Document, Value as Node},
        model::json,
    },
    pb::{self, Code},
};
use remit_fuzz::{call_with, decide, rounded};
use serde_json::Value;

/// Within the limits of both serde_json and prost.
const MAX_DEPTH: usize = 30;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    str::from_utf8(bytes).into_iter().filter(|text| !text.is_empty()).for_each(from_text);
    from_struct(bytes);
    request(bytes);
});

fn from_text(text: &str) {
    let code = decide(&call_with(Json::Text(text))).answer.code;
    // `json::parse` is serde_json, but refuses a repeated key.
    match (Document::parse(Json::Text(text), MAX_DEPTH), json::parse(text)) {
        (Ok(document), Ok(expected)) => {
            assert_eq!(checked(document.root()), rounded(&expected));
            let canonical = canonical(&document);
            assert_eq!(rounded(&json::parse(&canonical).unwrap()), rounded(&expected));
            assert_eq!(decide(&call_with(Json::Text(&canonical))).answer.code, code);
        }
        // Remit keeps a number's digits, so it takes those that no double holds.
        (Ok(_), Err(error)) => assert!(error.to_string().starts_with("number out of range"), "{error}"),
        (Err(fault), Ok(value)) => assert!(!value.is_object() || json::depth(&value) > MAX_DEPTH, "{fault}"),
        (Err(fault), Err(_)) => assert!(code != Code::Allowed || fault.starts_with("nested deeper"), "{fault}"),
    }
}

fn from_struct(bytes: &[u8]) {
    let code = decide(&call_with(Json::Struct(bytes))).answer.code;
    let Ok(document) = Document::parse(Json::Struct(bytes), MAX_DEPTH) else { return };
    let expected = prost_types::Struct::decode(bytes).unwrap();
    assert_eq!(checked(document.root()), rounded(&json::from_struct(&expected)));
    canonical(&document);
    assert_eq!(decide(&call_with(Json::Struct(&expected.encode_to_vec()))).answer.code, code);
}

fn request(bytes: &[u8]) {
    let call = Call::decode(bytes);
    let code = decide(&call).answer.code;
    if call.malformed.is_some() {
        assert_ne!(code, Code::Allowed);
    } else if let Ok(expected) = pb::DecideRequest::decode(bytes) {
        assert_eq!(
            (call.agent, call.tool, call.destination),
            (&*expected.agent, &*expected.tool, &*expected.destination)
        );
        if code == Code::Allowed {
            assert_eq!(decide(&Call::decode(&expected.encode_to_vec())).answer.code, code);
        }
    }
}

/// The canonical form, which must be its own.
fn canonical(document: &Document<'_>) -> String {
    let text = document.root().canonical();
    assert_eq!(Document::parse(Json::Text(&text), MAX_DEPTH).unwrap().root().canonical(), text);
    assert_eq!(document.clone().into_owned().root().canonical(), text);
    text
}

/// The value under a cursor, with numbers as doubles. Checks each object's lookups on the way.
fn checked(cursor: Cursor<'_>) -> Value {
    match cursor.value() {
        Node::Null => Value::Null,
        Node::Bool(flag) => flag.into(),
        Node::Number(digits) => digits.parse::<f64>().unwrap().into(),
        Node::Double(number) => number.into(),
        Node::Text(text) => text.into(),
        Node::List => cursor.children().map(checked).collect(),
        Node::Object { .. } => {
            let mut members = serde_json::Map::new();
            for child in cursor.children() {
                look_up(cursor, child.key());
                assert!(members.insert(child.key().into(), checked(child)).is_none(), "a repeated key");
            }
            members.into()
        }
    }
}

fn look_up(object: Cursor<'_>, key: &str) {
    assert!(!matches!(object.member(key), Ok(None)));
    for key in [key, &key.to_uppercase(), &key.to_lowercase(), "amount"] {
        let found = [object.member(key), object.member_at(&key.into())];
        let [slow, fast] = found.map(|found| found.ok().map(|member| member.map(Cursor::key)));
        assert_eq!(slow, fast);
    }
}
