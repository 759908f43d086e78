//! Searches, globs and variables where none is read.

use serde_json::json;

use crate::fixtures::*;

#[test]
fn each_is_refused_with_a_fix_that_is_accepted() {
    for (operator, value, fixed_operator, fixed) in [
        ("matches", r"\.env$", "matches", r".*\.env$"),
        ("matches", "^rm ", "matches", "^rm .*"),
        ("not_matches", "^https://", "not_matches", "^https://.*"),
        ("matches", "/etc/*", "matches", "/etc/.*"),
        ("path_within", "/home/*/.ssh", "contains", "/.ssh"),
        ("path_within", "/etc/*", "path_within", "/etc"),
        ("eq", "*@rival.test", "ends_with", "@rival.test"),
        ("neq", "prod-*", "not_starts_with", "prod-"),
        ("starts_with", "/etc/*", "path_within", "/etc/"),
        ("neq", "https://*.shop.test", "not_host_in", "*.shop.test"),
        ("ends_with", "*.pem", "ends_with", ".pem"),
        ("contains", "*secret*", "contains", "secret"),
        ("eq", "db-*.prod", "matches", r"db\-.*\.prod"),
    ] {
        let written = on_tool(test("arguments.x", operator, value));
        assert_refused(blocking(&written), "rules[0].when.children[1].value");
        assert_refused(blocking(&written), &format!("{fixed:?}"));
        assert_silent(blocking(&on_tool(test("arguments.x", fixed_operator, fixed))));
    }
}

#[test]
fn one_member_of_a_list_is_enough_however_the_value_is_given() {
    assert_refused(blocking(&on_tool(test("arguments.x", "in", json!(["a", "*.env"])))), "no wildcard");
    assert_refused(blocking(&on_tool(test("context.x", "PATH_WITHIN", json!(["/a", "/home/$USER"])))), "in full");
    let as_json =
        json!({"field": "arguments.x[any]", "operator": "eq", "value_json": r#""^rm ""#, "ignore_case": true});
    assert_refused(blocking(&on_tool(as_json)), "use matches");
}

#[test]
fn as_written_says_it_on_purpose() {
    for (operator, value) in [("eq", "*.shop.test"), ("path_within", "/mnt/c/$Recycle.Bin"), ("matches", "^a")] {
        let written = test("arguments.x", operator, value);
        assert_refused(blocking(&on_tool(written.clone())), "as_written: true");
        assert_silent(blocking(&on_tool(with(written, "as_written", true))));
    }
}

#[test]
fn ordinary_values_pass() {
    for (operator, value) in [
        ("matches", "^abc$"),
        ("not_matches", "git (status|diff)"),
        ("eq", "*"),
        ("contains", "SELECT *"),
        ("contains", "rm -rf *"),
        ("contains", "$("),
        ("starts_with", "~"),
        ("host_in", "*.rival.test"),
        ("path_within", "/app/[id]"),
    ] {
        assert_silent(blocking(&on_tool(test("arguments.x", operator, value))));
    }
}

#[test]
fn an_and_that_stands_for_an_or_is_refused() {
    let both = group("and", &[test("tool.key", "eq", "refund"), test("tool.key", "eq", "tool_1")]);
    assert_refused(blocking(&both), "an and into an or");
    let outside = group("and", &[test("arguments.n", "lt", 0), test("arguments.n", "gt", 9)]);
    assert_refused(blocking(&on_tool(outside)), "can never be true");
    assert_warned(blocking(&on_tool(test("arguments.n", "in", json!([])))), "can never be true");
    let close = group("and", &[test("arguments.n", "gt", 500), test("arguments.n", "lt", 500f64.next_up())]);
    assert_silent(blocking(&on_tool(close)));
}
