//! Each case in `decisions.json` (a bundle, calls and model-labelled answers), through every way to decide.

#[path = "../support/mod.rs"]
mod support;

use std::fs;

use remit::{BundleFiles, Call, MAX_BUNDLE_BYTES, Settings, pb};
use serde::Deserialize;
use serde_json::{Value, json};
use support::{Api, Server, from_json};
use tempfile::NamedTempFile;

#[derive(Deserialize)]
struct Case {
    name: String,
    bundle: Value,
    calls: Vec<Asked>,
}

#[derive(Deserialize)]
struct Asked {
    request: Value,
    expect: serde_json::Map<String, Value>,
}

fn cases() -> Vec<Case> {
    serde_json::from_str(include_str!("decisions.json")).unwrap()
}

impl Case {
    fn file(&self) -> NamedTempFile {
        let file = NamedTempFile::with_suffix(".json").unwrap();
        fs::write(&file, self.bundle.to_string()).unwrap();
        file
    }

    async fn replace_policy(&self, api: &Api) {
        api.ok("Apply", json!({"bundle": {}, "prune_all": true})).await;
        api.apply(self.bundle.clone()).await;
    }

    #[track_caller]
    fn check(&self, call: &Asked, reply: &Value) {
        for (field, expected) in &call.expect {
            assert_eq!(&reply[field], expected, "{}: {} got {reply}", self.name, call.request);
        }
    }
}

/// The same request with a Struct, unless that would lose something: a repeated key, or an integer's digits.
fn with_struct(request: &Value) -> Option<Value> {
    let mut request = request.as_object()?.clone();
    let text = request.remove("arguments_json")?;
    let arguments: Value = serde_json::from_str(text.as_str()?).ok().filter(Value::is_object)?;
    let written = arguments.to_string();
    let keeps_every_key = written.matches("\":").count() == text.as_str()?.matches("\":").count();
    let is_exact = written.split(|c: char| !c.is_ascii_digit()).all(|digits| digits.len() < 16);
    (request.insert("arguments".into(), arguments).is_none() && keeps_every_key && is_exact).then(|| request.into())
}

#[test]
fn through_the_library() {
    for case in cases() {
        let files = BundleFiles::read(case.file().path(), MAX_BUNDLE_BYTES).unwrap();
        let snapshot = files.compile(Settings::default()).unwrap().snapshot;
        for call in &case.calls {
            let bytes = prost::Message::encode_to_vec(&from_json::<pb::DecideRequest>(&call.request));
            let decoded = Call::decode(&bytes);
            let answer = remit::decide(&snapshot, &decoded, remit::now()).answer;
            let (decision, code) = (answer.decision().as_str_name(), answer.code.as_str_name());
            case.check(call, &json!({"decision": decision, "code": code, "rule_id": answer.rule_id}));
        }
    }
}

#[test]
fn through_check() {
    for case in cases() {
        let (file, lines) = (case.file(), case.calls.iter().map(|call| format!("{}\n", call.request)));
        let mut check = support::remit(&["check", "--bundle", file.path().to_str().unwrap()]);
        let replies = support::run(&mut check, lines.collect::<String>()).ok().json_lines();
        assert_eq!(replies.len(), case.calls.len());
        case.calls.iter().zip(&replies).for_each(|(call, reply)| case.check(call, reply));
    }
}

#[tokio::test]
async fn through_unary_calls() {
    let server = Server::start();
    let (api, mut structs) = (server.admin(), 0);
    for case in cases() {
        case.replace_policy(&api).await;
        for call in &case.calls {
            case.check(call, &api.ok("Decide", call.request.clone()).await);
            if let Some(request) = with_struct(&call.request) {
                case.check(call, &api.ok("Decide", request).await);
                structs += 1;
            }
        }
    }
    assert!(structs >= 60, "only {structs} calls were sent as a Struct");
}

#[tokio::test]
async fn through_one_stream() {
    let server = Server::start();
    let api = server.admin();
    let mut stream = api.stream().await.unwrap();
    for case in cases() {
        case.replace_policy(&api).await;
        for (index, call) in case.calls.iter().enumerate() {
            let mut request = call.request.clone();
            request["request_id"] = index.to_string().into();
            stream.send(&request);
        }
        let mut unanswered: Vec<_> = case.calls.iter().map(Some).collect();
        for _ in &case.calls {
            let reply = stream.next().await.unwrap().unwrap();
            let index: usize = reply["request_id"].as_str().unwrap().parse().unwrap();
            case.check(unanswered[index].take().expect("one reply a request"), &reply);
        }
    }
}
