//! Near misses of what is registered.

use serde_json::{Value, json};

use crate::fixtures::*;

#[test]
fn a_near_miss_is_refused_with_what_was_meant() {
    for (field, operator, value, meant) in [
        ("agent.labels.enviroment", "eq", "sandbox", r#""agent.labels.environment"?"#),
        (r#"agent.labels["Team"]"#, "neq", "payments", r#""agent.labels.team"?"#),
        ("agent.labels.env", "eq", "sandbox", r#""agent.labels.environment"?"#),
        ("agent.labels.workspace", "eq", "europe", r#""agent.workspace_id"?"#),
        ("agent.labels.environment", "eq", "Sandbox", r#""sandbox"?"#),
        ("agent.labels.team", "eq", "payment", r#""payments"?"#),
        ("agent.workspace_id", "eq", "Europe", r#""europe"?"#),
        ("agent.environment_id", "eq", "dev", r#""development"?"#),
        ("agent.name", "eq", "finanse", r#""finance"?"#),
        ("agent.id", "eq", "finance", "test agent.name"),
        ("authority.delegator", "eq", "Finance", r#""finance"?"#),
        ("tool.key", "eq", "write_file", r#""mcp_files__write_file"?"#),
        ("tool.key", "eq", "mcp__files__write_file", r#""mcp_files__write_file"?"#),
        ("tool.key", "eq", "files.write_file", r#""mcp_files__write_file"?"#),
        ("tool.key", "eq", "mcp_files__*", r#"starts_with "mcp_files__""#),
        ("tool.key", "eq", "*", "use exists"),
        ("tool.key", "eq", "refund.create", "test capability"),
        ("tool.key", "eq", "refund, tool_1", "a list"),
        ("tool.key", "matches", "mcp_files__*", r#""mcp_files__.*""#),
        ("tool.key", "matches", "write", "whole name"),
        ("tool.key", "starts_with", "write_", "starts with its server"),
        ("tool.key", "starts_with", "mcp_file__", r#""mcp_files__"?"#),
        ("tool.key", "ends_with", "_File", "letter case"),
        ("tool.mcp_server", "eq", "mcp_files", r#""files"?"#),
        ("capability", "eq", "refund.craete", r#""refund.create"?"#),
        ("capability", "eq", "refund", "that is a tool"),
        ("capability", "eq", "refund.*", r#"starts_with "refund.""#),
        ("agent.capabilities", "contains", "shell.*", "agent.capabilities[any]"),
        ("session.marks", "contains", "untrsuted", r#""untrusted"?"#),
        ("session.marks[any]", "eq", "Untrusted", r#""untrusted"?"#),
    ] {
        let written = test(field, operator, value);
        assert_refused(blocking(&written), meant);
        assert_silent(blocking(&with(written, "as_written", true)));
    }
}

#[test]
fn ignoring_case_forgives_only_case() {
    let in_any_case = |value| with(test("agent.labels.environment", "eq", value), "ignore_case", true);
    assert_silent(blocking(&in_any_case("SANDBOX")));
    assert_refused(blocking(&in_any_case("SANBOX")), r#""sandbox"?"#);
}

#[test]
fn another_unknown_name_only_warns() {
    for (field, value) in [
        ("tool.key", "tool_2"),
        ("tool.key", "mcp_files__delete_file"),
        ("agent.environment_id", "production"),
        ("agent.labels.team", "support"),
        ("agent.labels.quarantined", "yes"),
        ("agent.name", "finance-2"),
        ("capability", "refund.delete"),
    ] {
        let name = field.strip_prefix("agent.labels.").filter(|it| *it != "team").unwrap_or(value);
        assert_warned(blocking(&test(field, "eq", value)), name);
    }
    assert_warned(blocking(&test("agent.labels.environment", "in", json!(["sandbox", "Sandbox"]))), "Sandbox");
}

#[test]
fn a_prefix_or_a_person_that_may_yet_come_is_silent() {
    for (field, operator, value) in [
        ("tool.key", "starts_with", "mcp_github__"),
        ("tool.key", "matches", "delete_.*"),
        ("tool.key", "ends_with", "__write_file"),
        ("authority.delegator", "eq", "ann@shop.test"),
        ("agent.labels.team", "neq", ""),
    ] {
        assert_silent(blocking(&test(field, operator, value)));
    }
}

/// Comparing each unknown name with each agent would take minutes.
#[test]
fn a_near_miss_is_found_in_a_large_fleet_behind_many_unknown_names() {
    let agents: Vec<Value> = (0..3000).map(|it| json!({"name": format!("worker-{it}")})).collect();
    let named = |id: usize, name: String| with(block(&test("agent.name", "eq", name)), "id", format!("r{id}"));
    let mut rules: Vec<Value> = (3000..5000).map(|it| named(it, format!("worker-{it}"))).collect();
    rules.push(named(0, "wroker-2999".into()));
    let error = compile(&json!({"agents": agents, "rules": rules})).err().unwrap();
    assert_eq!(error.problems.len(), 1, "{error}");
    assert!(error.to_string().contains(r#""worker-2999"?"#), "{error}");
}
