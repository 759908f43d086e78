//! A bundle's own tests.

use quick_xml::events::Event;
use serde_json::{Value, json};

use crate::{
    fixtures::*,
    policy::{test, with},
    support::{self, Launch, Server, assert_has, assert_mentions, shop},
};

fn step(amount: u32, code: &str) -> Value {
    json!({"request": shop::refund(amount), "expect": {"code": code}})
}

fn failing() -> Value {
    shop_with("tests", json!([step(40, "ALLOWED"), with(step(900, "ALLOWED"), "name", "<big> & \u{1b}bold")]))
}

#[test]
fn the_examples_pass_their_tests_and_reach_every_rule() {
    for path in recipes().into_iter().chain([source("examples/shop")]) {
        let results =
            support::run(&mut support::remit(&["test", &path, "--time-zone", "UTC", "-o", "json"]), "").ok().json();
        assert_has(&results, json!({"failed": 0, "rules_never_true": []}));
    }
}

#[test]
fn a_failure_has_its_place_and_explanation() {
    let run = on_file(&["test"], format!("{:#}", failing())).failed(1, &[]);
    assert_mentions(
        &run.stdout,
        &["policy.yaml:", "tests[1].expect", "but got BLOCK", "saw 900", "1 passed, 1 failed"],
    );
    assert!(!run.stdout.contains('\u{1b}'));
}

#[test]
fn each_part_of_an_expectation_is_checked_in_any_letter_case() {
    for (expect, code) in [
        (json!({"decision": "block", "code": "policy_blocked", "rule_id": "cap"}), 0),
        (json!({"decision": "ALLOW"}), 1),
        (json!({"code": "POLICY_UNDECIDABLE"}), 1),
        (json!({"rule_id": ""}), 1),
        (json!({}), 2),
    ] {
        on_file(&["test"], shop_with("tests", json!([{"request": shop::refund(900), "expect": expect}])))
            .failed(code, &[]);
    }
    on_file(&["test"], shop::bundle()).failed(2, &["has no tests"]);
}

#[test]
fn rules_that_no_test_made_true_are_named() {
    let run = on_file(&["test"], shop_with("tests", json!([step(40, "ALLOWED")]))).ok();
    assert_mentions(&run.stdout, &["No test made the rule cap true."]);
}

#[test]
fn steps_share_a_clock_and_state_and_tests_do_not() {
    let ask = rule("ask", "REQUIRE_APPROVAL", on_refund(&[test("arguments.amount", "eq", json!(7))]));
    let tests = json!([
        {"steps": [step(1, "ALLOWED"), step(1, "LIMIT_EXCEEDED"), with(step(1, "ALLOWED"), "advance", "25h")]},
        {"steps": [step(7, "APPROVAL_REQUIRED"), with(step(7, "ALLOWED"), "approve", true)]},
        {"steps": [step(7, "APPROVAL_REQUIRED"), with(step(7, "APPROVAL_DENIED"), "deny", true)]},
    ]);
    let bundle = with(with(shop_with("tests", tests), "limits", json!([calls_a_day(1)])), "rules", json!([ask]));
    assert_mentions(&on_file(&["test"], bundle).ok().stdout, &["3 passed"]);
}

#[test]
fn junit_is_well_formed_whatever_the_names() {
    let file = tempfile::NamedTempFile::new().unwrap();
    on_file(&["test", "--junit", file.path().to_str().unwrap()], failing()).failed(1, &[]);
    let xml = std::fs::read_to_string(file.path()).unwrap();
    let (mut reader, mut elements) = (quick_xml::Reader::from_str(&xml), 0);
    while let event @ (Event::Start(_)
    | Event::Empty(_)
    | Event::End(_)
    | Event::Text(_)
    | Event::Decl(_)
    | Event::GeneralRef(_)) = reader.read_event().unwrap()
    {
        elements += u32::from(matches!(event, Event::Start(_) | Event::Empty(_)));
    }
    assert_eq!(elements, 4, "a suite, two cases and a failure: {xml}");
    assert_mentions(&xml, &[r#"tests="2" failures="1""#, "&lt;big&gt; &amp;", "<failure message=", "saw 900"]);
    assert!(!xml.contains('\u{1b}'));
}

#[test]
fn apply_and_serve_refuse_a_bundle_whose_tests_fail() {
    let server = Server::start();
    let path = server.file("policy.json", failing().to_string());
    for command in [&["apply", &path][..], &["apply", "--dry-run", &path]] {
        server.cli(command).failed(1, &["policy.json:1:", "fails"]);
    }
    assert!(!server.cli(&["export"]).ok().stdout.contains("finance"));

    let mut second = Launch::default().flags(&["--bundle", &path]).prepare();
    assert!(!second.try_resume().unwrap_err().success());
    assert_mentions(&second.stderr(), &["tests[1].expect", "fails"]);
}

#[test]
fn several_faults_are_reported_at_once() {
    let text = "rules:\n  - {id: a, then: {decision: blokc}}\n  - {id: b, prority: 1, then: {decision: block}}\n";
    on_file(&["lint"], text).failed(2, &["policy.yaml:2:", "policy.yaml:3:", "priority"]);
}
