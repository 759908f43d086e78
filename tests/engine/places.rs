//! Folders, hosts, and a tool's destinations.

use remit::{Call, pb::Code};
use serde_json::json;

use crate::policy::*;

#[test]
fn path_within_compares_whole_resolved_segments() {
    assert_operator(
        "path_within",
        json!(["/srv/data/", "/var/./x/../log"]),
        json!(["/srv/data", "/srv/data/a", "//srv/./data//a/", "/../srv/data/a", "/srv/data/..a", "/var/log/a"]),
        json!(["/srv/database", "/srv/data/..", "/srv/data/a/../../b", "/", "/var/x"]),
        json!(["srv/data/a", "/srv/Data/a", "", "~/a", "/srv/data/..\\b", "/srv/data/a\0", 1, ["/srv/data"]]),
    );
    assert_operator("path_within", json!(["/"]), json!(["/", "/a/../.."]), json!([]), json!(["a"]));
}

#[test]
fn host_in_reads_names() {
    assert_operator(
        "host_in",
        json!(["API.shop.test", "*.cdn.test"]),
        json!(["api.shop.test", "api.shop.test:81", "HTTPS://Api.Shop.Test./a?b#c", "wss://a.b.cdn.test"]),
        json!([
            "cdn.test",
            "xcdn.test",
            "a.api.shop.test",
            "https://api.shop.test.other.test",
            "https://other.test/api.shop.test",
            "https://other.test#.cdn.test",
            "https://other.test?a.cdn.test",
        ]),
        json!([
            "",
            "https://",
            "https://api.shop.test@other.test",
            "https://me:pw@api.shop.test",
            "me@api.shop.test",
            "https://api.shop.test\\.other.test",
            "ftp://api.shop.test",
            "file:///a",
            "api.shop.test:99999",
            "a b",
            1,
        ]),
    );
}

#[test]
fn host_in_reads_ports_and_schemes() {
    assert_operator(
        "host_in",
        json!(["a.test:443", "*.b.test:8443"]),
        json!(["https://a.test", "wss://a.test/", "http://a.test:443", "a.test:443", "https://x.b.test:8443"]),
        json!(["http://a.test", "https://a.test:444", "https://x.b.test"]),
        json!([]),
    );
    let (yes, no) = (json!(["postgres://db.test/a"]), json!(["postgres://other.test"]));
    assert_operator("host_in", json!(["postgres://db.test"]), yes, no, json!(["mysql://db.test"]));
}

#[test]
fn host_in_reads_every_spelling_of_an_address() {
    assert_operator(
        "host_in",
        json!(["10.0.0.1", "192.0.2.0/25", "2001:db8::/32"]),
        json!([
            "10.0.0.1",
            "0x0a000001",
            "10.1",
            "167772161",
            "012.0.0.1",
            "http://10.0.0.1./",
            "[::ffff:10.0.0.1]",
            "http://[::ffff:a00:1]:80/",
            "192.0.2.127:80",
            "http://[2001:DB8::1]/",
        ]),
        json!(["10.0.0.2", "192.0.2.128", "10.0.0.1.other.test", "[2001:db9::1]"]),
        json!(["http://10.0.0.256", "http://[2001:db8::1"]),
    );
}

#[test]
fn every_destination_that_is_given_must_pass() {
    for (endpoint, with_none) in [("https://a.test/pay", true), ("https://b.test", false), ("", false)] {
        let mut bundle = shop(json!([]));
        bundle["tools"] = json!([{
            "key": "refund", "required_capability": "refund.create", "endpoint": endpoint,
            "destinations": ["a.test"], "destination_arguments": ["url", "mirror.urls"],
        }]);
        let snapshot = compile(&bundle).unwrap().snapshot;
        let rows = [
            ("", "{}", false),
            ("a.test", "{}", true),
            ("", r#"{"url":"https://a.test","mirror":{"urls":["a.test","a.test:1"]}}"#, true),
            ("b.test", r#"{"url":"a.test"}"#, false),
            ("a.test", r#"{"url":"b.test"}"#, false),
            ("a.test", r#"{"mirror":{"urls":["a.test","b.test"]}}"#, false),
            ("a.test", r#"{"url":7}"#, false),
            ("a.test", r#"{"URL":"b.test"}"#, false),
            ("a.test", r#"{"mirror":"b.test"}"#, false),
        ];
        for (destination, arguments, passes) in rows {
            let code = remit::decide(&snapshot, &Call { destination, ..refund(arguments) }, NOW).answer.code;
            let expected = if passes { Code::Allowed } else { Code::DestinationNotAllowed };
            assert_eq!(code, expected, "{endpoint:?} {destination:?} {arguments}");
        }
        // The endpoint counts only for a tool that names no arguments.
        bundle["tools"][0].as_object_mut().unwrap().remove("destination_arguments");
        let code = remit::decide(&compile(&bundle).unwrap().snapshot, &refund("{}"), NOW).answer.code;
        assert_eq!(code == Code::Allowed, with_none, "{endpoint:?}");
    }
}
