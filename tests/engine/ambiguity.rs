//! A value that could be read in two ways never gets past a restriction.

use remit::{Call, pb::Code};
use serde_json::json;

use crate::{policy::*, support::assert_mentions};

#[test]
fn a_member_that_only_holds_the_text_is_unknown() {
    assert_operator(
        "contains",
        json!("@rival.test"),
        json!(["ceo@rival.test", ["@rival.test"], ["ceo@rival.test", "@rival.test"]]),
        json!(["a@shop.test", ["a@shop.test"], []]),
        json!([["ceo@rival.test"], ["a@shop.test", "ceo@rival.test"], [["ceo@rival.test"]]]),
    );
    let in_any_case = with(test("arguments.to", "contains", json!("@rival.test")), "ignore_case", true);
    assert_truths(&in_any_case, &[(r#"{"to": ["CEO@Rival.test"]}"#, UNKNOWN)]);
}

#[test]
fn a_path_that_is_inside_only_in_another_case_or_form_is_unknown() {
    for (folder, other_form) in [("/n/Verträge", "/n/Vertra\u{308}ge"), ("/n/Vertra\u{308}ge", "/n/Verträge")] {
        assert_operator(
            "path_within",
            json!(folder),
            json!([format!("{folder}/a")]),
            json!(["/n/Vertrage/a", "/n/Verträge2", "/N/other"]),
            json!([format!("{other_form}/a"), "/n/verträge/a", "/N/VERTRÄGE", "/n/x/../VERTRA\u{308}GE/a"]),
        );
    }
    let in_any_case = with(test("arguments.path", "path_within", json!("/n/Verträge")), "ignore_case", true);
    assert_truths(
        &in_any_case,
        &[(r#"{"path": "/n/VERTRÄGE/a"}"#, YES), (r#"{"path": "/n/vertra\u0308ge/a"}"#, UNKNOWN)],
    );
}

#[test]
fn the_endpoint_does_not_stand_in_for_an_argument_that_is_missing() {
    let mut bundle = shop(json!([]));
    let bounds = [
        ("endpoint", json!("https://api.shop.test")),
        ("destinations", json!(["api.shop.test"])),
        ("destination_arguments", json!(["uri"])),
    ];
    for (field, value) in bounds {
        bundle["tools"][0][field] = value;
    }
    let snapshot = compile(&bundle).unwrap().snapshot;
    let answer = |call: Call<'_>| remit::decide(&snapshot, &call, NOW).answer;
    assert_eq!(answer(refund(r#"{"uri": "https://api.shop.test/a"}"#)).code, Code::Allowed);
    for arguments in [r#"{"url": "https://other.test"}"#, r#"{"uri": []}"#, r#"{"uri": null}"#] {
        let refusal = answer(refund(arguments));
        assert_eq!(refusal.code, Code::DestinationNotAllowed, "{arguments}");
        assert_mentions(&refusal.reason, &["arguments.uri"]);
    }
}

#[test]
fn regexes_are_bounded_in_total() {
    let matching = |id: usize, pattern: &str| {
        let when = test("arguments.to", "not_matches", json!(pattern));
        json!({"id": format!("r{id}"), "when": when, "then": {"decision": "BLOCK"}})
    };
    let ordinary = (0..100).map(|id| matching(id, &format!(r"[\w.+-]{{1,64}}@shop{id}\.test")));
    compile(&shop(ordinary.collect())).unwrap();
    let huge = (0..100).map(|id| matching(id, "([a-z]{100}){100}"));
    assert_mentions(
        &compile(&shop(huge.collect())).err().expect("a refusal").to_string(),
        &["rules[25].when", "limit"],
    );
}
