//! A message from an MCP client: what is decided must be what its server would read.

#![no_main]

use remit::{
    Json,
    internals::{
        engine::{Document, Reply, reply},
        formats::{Envelope, Message, Object, TOOLS_CALL, Target, denial},
        model::json,
    },
};
use serde_json::{Value, value::RawValue};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match Message::read(bytes) {
        Ok(message) => {
            accepted(&message, str::from_utf8(bytes).unwrap());
            deny(&message.envelope, &String::from_utf8_lossy(bytes));
        }
        Err(refused) => deny(&refused.envelope, &refused.reason),
    }
});

fn accepted(message: &Message<'_>, text: &str) {
    assert!(!message.asks.is_empty());
    // `json::parse` is serde_json, but refuses a repeated key.
    let expected = match json::parse(text) {
        Ok(expected) => expected,
        Err(error) => {
            let limits = ["number out of range", "recursion limit"];
            return assert!(limits.iter().any(|limit| error.to_string().starts_with(limit)), "{error}");
        }
    };
    assert_eq!(message.envelope.method.as_deref(), expected["method"].as_str());
    assert_eq!(message.envelope.id.map_or(Value::Null, |id| json::parse(id.get()).unwrap()), expected["id"]);
    assert_eq!(json::parse(&Object::parse(text).unwrap().with(&[])).unwrap(), expected);

    let mut tools = Vec::new();
    for ask in &message.asks {
        match &ask.target {
            Target::Tool(name) => tools.push((name.as_str(), json::parse(&ask.arguments).unwrap_or_default())),
            Target::Facility(_) => drop(Document::parse(Json::Text(&ask.arguments), 128).unwrap()),
        }
    }
    let params = &expected["params"];
    let call = || (params["name"].as_str().unwrap(), params["arguments"].clone());
    assert_eq!(tools, Vec::from_iter((expected["method"] == TOOLS_CALL).then(call)));
}

fn deny(envelope: &Envelope<'_>, reason: &str) {
    let denial = denial::deny(envelope, &Reply::from(&reply::unavailable(reason)));
    serde_json::from_str::<&RawValue>(&denial.body).unwrap();
    // Over stdio, a line is a message.
    assert!(!denial.body.contains(['\n', '\r']));
    let body = Object::parse(&denial.body).unwrap();
    assert_ne!(body.raw("result").is_some(), body.raw("error").is_some());
    if denial.status.as_u16() == 200 {
        assert_eq!(body.raw("id"), envelope.id.map(RawValue::get));
    }
}
