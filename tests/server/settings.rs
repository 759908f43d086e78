//! Defaults, then a file, then variables, then flags.

use serde_json::json;

use crate::support::{Launch, Server, assert_mentions};

fn with_file(launch: Launch, name: &str, text: &str) -> Server {
    let mut server = launch.prepare();
    let path = server.file(name, text);
    server.launch.flags.extend(["--config".into(), path]);
    server
}

#[tokio::test]
async fn each_layer_overrides_those_before_it() {
    let variable = Launch::default().env("REMIT_MAX_ARGUMENT_DEPTH", "12");
    let rows = [
        (Launch::default(), "a.toml", "", "64"),
        (Launch::default(), "a.toml", "max_argument_depth = 11", "11"),
        (Launch::default(), "a.json", r#"{"max_argument_depth": 11}"#, "11"),
        (variable.clone(), "a.yaml", "max_argument_depth: 11", "12"),
        (variable.flags(&["--max-argument-depth", "13"]), "a.yaml", "max_argument_depth: 11", "13"),
    ];
    let deep = format!("{}1{}", r#"{"a":"#.repeat(70), "}".repeat(70));
    for (launch, name, text, limit) in rows {
        let mut server = with_file(launch, name, text);
        server.resume();
        let reply = server.admin().ok("Decide", json!({"agent": "a", "tool": "t", "arguments_json": deep})).await;
        assert_mentions(reply["reason"].as_str().unwrap(), &[limit]);
    }
}

#[test]
fn an_unknown_or_bad_setting_stops_the_start() {
    let plain = Launch::default;
    let rows: [(_, _, &[&str]); 6] = [
        (plain(), "time_zon = 'UTC'", &["a.toml", r#"did you mean "time_zone"?"#]),
        (plain().env("REMIT_LISTN", "x"), "", &["REMIT_LISTN", r#"did you mean "listen"?"#]),
        (plain().flags(&["--wrokers", "1"]), "", &["--wrokers"]),
        (plain(), "drain_timeout = 'soon'", &["drain_timeout", "a.toml", "10s"]),
        (plain().env("REMIT_MAX_IN_FLIGHT", "0"), "", &["max_in_flight", "environment"]),
        (plain().flags(&["--time-zone", "Mars/Base"]), "", &["time_zone", "Mars/Base"]),
    ];
    for (launch, text, words) in rows {
        let mut server = with_file(launch, "a.toml", text);
        assert_eq!(server.try_resume().unwrap_err().code(), Some(2));
        assert_mentions(&server.stderr(), words);
        assert!(!server.data_dir().exists());
    }
}

#[tokio::test]
async fn variables_meant_for_clients_or_set_by_kubernetes_are_no_settings() {
    let server = Launch::default().env("REMIT_API_KEY", "k").env("REMIT_SERVICE_PORT", "50051").start();
    assert!(server.is_serving("").await);
}

#[test]
fn an_address_in_use_is_named() {
    let first = Server::start();
    let mut second = Launch::default().flags(&["--listen", first.grpc()]).prepare();
    assert_eq!(second.try_resume().unwrap_err().code(), Some(1));
    assert_mentions(&second.stderr(), &[first.grpc(), "in use"]);
}
