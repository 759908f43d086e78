//! What tools' schemas show to be wrong.

use serde_json::{Value, json};

use crate::fixtures::*;

fn optional(field: &str) -> Value {
    with(test(field, "not_path_within", "/srv"), "optional", true)
}

fn on_files(tests: &[Value]) -> Value {
    group("and", &[test("tool.mcp_server", "eq", "files"), group("or", tests)])
}

#[test]
fn a_tool_that_an_optional_argument_exempts_is_named() {
    let [path, paths, source] = ["arguments.path", "arguments.paths[any]", "arguments.source"].map(optional);
    let alone = on_files(std::slice::from_ref(&path));
    assert_warned(blocking(&alone), r#""mcp_files__read_many" takes "paths" and no "path", so it is wholly exempt"#);
    assert_warned(blocking(&alone), "mcp_files__move_file");
    assert_warned(blocking(&on_files(&[path.clone(), paths.clone()])), r#""mcp_files__move_file" takes"#);
    assert_silent(blocking(&on_files(&[path, paths, source])));

    let guard = json!({"field": "arguments.path", "operator": "exists"});
    let guarded = group("and", &[guard, test("arguments.path", "not_path_within", "/srv")]);
    assert_warned(blocking(&on_files(&[guarded])), "wholly exempt");
}

#[test]
fn a_misspelt_argument_that_may_be_absent_is_refused() {
    let on_write = |when| group("and", &[test("tool.key", "eq", "mcp_files__write_file"), when]);
    assert_refused(blocking(&on_write(optional("arguments.pth"))), r#"did you mean "path"?"#);
    // This one blocks every call, and says why.
    assert_warned(blocking(&on_write(test("arguments.pth", "not_path_within", "/srv"))), r#"did you mean "path"?"#);
}

#[test]
fn a_near_miss_of_an_enum_is_refused() {
    let method = |value| test("arguments.method", "eq", value);
    let on_http = |when| group("and", &[test("tool.key", "eq", "http"), when]);
    assert_refused(blocking(&on_http(method("delete"))), r#"did you mean "DELETE"?"#);
    assert_silent(blocking(&on_http(method("DELETE"))));
    assert_silent(blocking(&on_http(with(method("delete"), "ignore_case", true))));
}

#[test]
fn a_misspelt_keyword_is_refused_where_the_schema_is_enforced() {
    let tool = |schema: Value| json!({"key": "t", "required_capability": "current_time", "input_schema": schema});
    let registered = |tool: Value| compile(&json!({"tools": [tool]}));
    for (schema, meant) in [
        (json!({"additionalproperties": false}), "additionalProperties"),
        (json!({"requried": ["to"]}), "required"),
        (json!({"properties": {"to": {"anyOf": [{"max_items": 5}]}}}), "maxItems"),
        (json!({"properties": {"amount": {"max": 5}}}), "maximum"),
    ] {
        assert_refused(registered(tool(schema.clone())), &format!("did you mean {meant:?}?"));
        assert_silent(registered(with(tool(schema), "check_arguments", false)));
    }
    let named_like_keywords = json!({"properties": {"max": {"example": {"min": 1}, "note": "", "nullable": true}}});
    assert_silent(registered(tool(named_like_keywords)));
}
