//! An operator's `input_schema` is enforced.

use remit::{Call, pb::Code};
use serde_json::{Value, json};

use crate::{policy::*, support::assert_mentions};

fn schema() -> Value {
    json!({
        "type": "object", "required": ["amount"], "additionalProperties": false,
        "$defs": {"item": {"type": "object", "properties": {"sku": {"type": "string", "pattern": "^[A-Z]\\d+$"}}}},
        "properties": {
            "amount": {"type": "number", "maximum": 500},
            "count": {"type": "integer"},
            "to": {"type": "string", "format": "email"},
            "currency": {"enum": ["EUR", "USD"]},
            "items": {"type": "array", "maxItems": 5, "uniqueItems": true, "items": {"$ref": "#/$defs/item"}},
        },
    })
}

fn with_schema(schema: Value) -> Value {
    let mut bundle = shop(json!([]));
    bundle["tools"][0]["input_schema"] = schema;
    bundle
}

#[test]
fn a_call_that_does_not_fit_is_refused_with_a_reason_that_holds_no_value() {
    let snapshot = compile(&with_schema(schema())).unwrap().snapshot;
    let answer = |arguments: &str| remit::decide(&snapshot, &refund(arguments), NOW).answer;
    let fits = r#"{"amount": 5e2, "count": 2.0, "to": "a@shop.test", "currency": "EUR", "items": [{"sku": "A1"}, {}]}"#;
    assert_eq!(answer(fits).code, Code::Allowed);
    for (arguments, parts) in [
        (r#"{"amount": 1, "bcc": "secret"}"#, &["bcc"][..]),
        (
            r#"{"amount": 1, "items": [{"a":1}, {"a":2}, {"a":3}, {"a":4}, {"a":5}, {"a":"secret"}]}"#,
            &["arguments.items", "5"],
        ),
        (r#"{"amount": 1, "items": [{"a": 1}, {"a": 1.0}]}"#, &["arguments.items"]),
        (r#"{"amount": 1, "items": [{"sku": "secret"}]}"#, &["arguments.items.0.sku"]),
        (r#"{"amount": 1, "currency": "secret"}"#, &["arguments.currency", "EUR"]),
        (r#"{"amount": 1, "to": "secret"}"#, &["arguments.to", "email"]),
        (r#"{"amount": 500.00000000000001}"#, &["arguments.amount", "500"]),
        (r#"{"amount": 1e999}"#, &["arguments.amount"]),
        (r#"{"amount": 1, "count": 2.00000000000000001}"#, &["integer"]),
        (r#"{"amount": "secret"}"#, &["number"]),
        ("", &["amount", "required"]),
    ] {
        let refusal = answer(arguments);
        assert_eq!(refusal.code, Code::ArgumentsInvalid, "{arguments}");
        assert_mentions(&refusal.reason, parts);
        assert!(!refusal.reason.contains("secret"), "{}", refusal.reason);
    }
}

#[test]
fn another_letter_case_does_not_get_past_an_open_schema() {
    let snapshot = compile(&with_schema(json!({"properties": {"amount": {"maximum": 5}}}))).unwrap().snapshot;
    let code = |arguments| remit::decide(&snapshot, &refund(arguments), NOW).answer.code;
    assert_eq!([code(r#"{"AMOUNT": 9}"#), code(r#"{"other": 9}"#)], [Code::ArgumentsInvalid, Code::Allowed]);
}

#[test]
fn letter_case_is_checked_at_every_depth_that_the_schema_describes() {
    let order = json!({"properties": {"amount": {"maximum": 5}, "parts": {"items": {"$ref": "#/$defs/order"}}}});
    let schema = json!({"$defs": {"order": order}, "allOf": [{"$ref": "#/$defs/order"}]});
    let snapshot = compile(&with_schema(schema)).unwrap().snapshot;
    let code = |arguments| remit::decide(&snapshot, &refund(arguments), NOW).answer.code;
    for arguments in [r#"{"AMOUNT": 9}"#, r#"{"parts": [{}, {"parts": [{"Amount": 9}]}]}"#] {
        assert_eq!(code(arguments), Code::ArgumentsInvalid, "{arguments}");
    }
    assert_eq!(code(r#"{"parts": [{"amount": 5}], "headers": {"Amount": 9}}"#), Code::Allowed);
}

#[test]
fn an_agent_that_may_not_call_the_tool_learns_nothing_of_its_schema() {
    let mut bundle = with_schema(schema());
    bundle["agents"][0]["tools"] = json!([]);
    let snapshot = compile(&bundle).unwrap().snapshot;
    assert_eq!(remit::decide(&snapshot, &refund("{}"), NOW).answer.code, Code::ToolNotAuthorized);
}

#[test]
fn a_discovered_schema_is_left_to_its_server_unless_the_tool_says_otherwise() {
    let definition = json!({"name": "read", "inputSchema": {"required": ["path"]}});
    for (schema, check_arguments, code) in [
        (&definition["inputSchema"], None, Code::Allowed),
        (&definition["inputSchema"], Some(true), Code::ArgumentsInvalid),
        (&json!({"required": ["file"]}), None, Code::ArgumentsInvalid),
        (&json!({"required": ["file"]}), Some(false), Code::Allowed),
    ] {
        let tool = json!({
            "key": "mcp_files__read", "definition": definition.to_string(), "input_schema": schema,
            "check_arguments": check_arguments,
        });
        let agent = json!({"name": "finance", "capabilities": ["mcp:files"], "tools": ["mcp_files__read"]});
        let bundle = json!({"mcp_servers": [{"name": "files"}], "tools": [tool], "agents": [agent]});
        let call = Call { tool: "mcp_files__read", ..refund("{}") };
        assert_eq!(remit::decide(&compile(&bundle).unwrap().snapshot, &call, NOW).answer.code, code, "{tool}");
    }
}

#[test]
fn a_schema_that_cannot_be_enforced_is_refused() {
    for schema in
        [json!({"$ref": "https://schemas.test/a.json"}), json!({"$ref": "file:///a.json"}), json!({"maxItems": "5"})]
    {
        let error = compile(&with_schema(schema)).err().expect("a refusal").to_string();
        assert_mentions(&error, &["tools[0].input_schema"]);
    }
}
