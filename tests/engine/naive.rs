//! The rule language at its plainest: every rule is read as JSON for every call. It shares no code with the engine.

use remit::pb::Code;
use serde_json::Value;

use crate::policy::{NO, Truth, UNKNOWN, YES};

/// `facts` holds the registry's fields under their full names, and `arguments`.
pub fn decide<'a>(rules: impl Iterator<Item = &'a Value>, facts: &Value) -> (Code, &'a str) {
    let (id, decision) = (|rule: &'a Value| text(&rule["id"]), |rule: &'a Value| text(&rule["then"]["decision"]));
    let mut rules: Vec<_> = rules.filter(|rule| rule["enabled"] != false && rule["shadow"] != true).collect();
    rules.sort_by_key(|rule| {
        let strictness = ["BLOCK", "REQUIRE_APPROVAL", "ALLOW"].iter().position(|it| *it == decision(rule));
        (-rule["priority"].as_i64().unwrap(), strictness, id(rule))
    });
    let truth = |rule: &Value| rule.get("when").map_or(YES, |when| evaluate(when, facts));

    if !list(&facts["agent.capabilities"]).contains(&facts["capability"]) {
        let explains = |rule: &&Value| {
            rule["then"]["decision"] == "BLOCK" && rule.to_string().contains(".capabilities") && truth(rule) == YES
        };
        return (Code::CapabilityNotGranted, rules.into_iter().find(|rule| explains(rule)).map_or("", id));
    }
    let exceptions: Vec<_> = rules.iter().filter(|rule| decision(rule) == "ALLOW" && truth(rule) == YES).collect();
    let is_lifted = |rule: &Value| exceptions.iter().any(|exception| list(&exception["lifts"]).contains(&rule["id"]));
    let first =
        |wanted: &str| rules.iter().find(|rule| decision(rule) == wanted && truth(rule) != NO && !is_lifted(rule));
    match (first("BLOCK"), first("REQUIRE_APPROVAL")) {
        (Some(rule), _) if truth(rule) == YES => (Code::PolicyBlocked, id(rule)),
        (Some(rule), _) => (Code::PolicyUndecidable, id(rule)),
        (None, Some(rule)) => (Code::ApprovalRequired, id(rule)),
        (None, None) => (Code::Allowed, exceptions.first().map_or("", |rule| id(rule))),
    }
}

pub fn evaluate(node: &Value, facts: &Value) -> Truth {
    let children = || list(&node["children"]).iter().map(|child| evaluate(child, facts));
    match text(&node["operator"]) {
        "and" => all(children()),
        "or" => any(children()),
        "not" => not(all(children())),
        _ => match facts.get(text(&node["field"])) {
            Some(unset) if unset == "" && text(&node["operator"]).ends_with("exists") => leaf(node, &Value::Null),
            // The registry's lists hold exact names.
            Some(Value::Array(names)) => Some(names.contains(&node["value"]) == (node["operator"] == "contains")),
            Some(known) => leaf(node, known),
            None => walk(node, facts, &text(&node["field"]).replace('[', ".[").split('.').collect::<Vec<_>>()),
        },
    }
}

fn walk(test: &Value, value: &Value, steps: &[&str]) -> Truth {
    let Some((step, rest)) = steps.split_first().filter(|_| !value.is_null()) else { return leaf(test, value) };
    match *step {
        "[any]" => any(value.as_array()?.iter().map(|item| walk(test, item, rest))),
        "[all]" => all(value.as_array()?.iter().map(|item| walk(test, item, rest))),
        key if value.as_object()?.keys().any(|other| other != key && other.to_lowercase() == key) => UNKNOWN,
        key => walk(test, &value[key], rest),
    }
}

fn leaf(test: &Value, value: &Value) -> Truth {
    let (operator, negated) = match text(&test["operator"]) {
        "neq" => ("eq", true),
        name => name.strip_prefix("not_").map_or((name, false), |plain| (plain, true)),
    };
    let truth = match value {
        _ if operator == "exists" => Some(!value.is_null()),
        Value::Null => return if test["optional"] == true { NO } else { UNKNOWN },
        _ => compare(operator, value, &test["value"], test["ignore_case"] == true),
    };
    if negated { not(truth) } else { truth }
}

fn compare(operator: &str, value: &Value, wanted: &Value, ignore_case: bool) -> Truth {
    let fold = |it: &Value| it.as_str().map(|it| if ignore_case { it.to_lowercase() } else { it.to_owned() });
    Some(match (operator, value) {
        ("eq", Value::String(_)) => fold(value)? == fold(wanted)?,
        ("eq", Value::Bool(value)) => *value == wanted.as_bool()?,
        ("eq", _) => value.as_f64()? == wanted.as_f64()?,
        ("gt", _) => value.as_f64()? > wanted.as_f64()?,
        ("gte", _) => value.as_f64()? >= wanted.as_f64()?,
        ("lt", _) => value.as_f64()? < wanted.as_f64()?,
        ("lte", _) => value.as_f64()? <= wanted.as_f64()?,
        ("in", _) => any(list(wanted).iter().map(|one| compare("eq", value, one, ignore_case)))?,
        ("contains", Value::Array(items)) => {
            any(items.iter().map(|item| match compare("eq", item, wanted, ignore_case) {
                NO if item.is_string() && compare("contains", item, wanted, ignore_case) == YES => UNKNOWN,
                truth => truth,
            }))?
        }
        ("contains", _) => fold(value)?.contains(&fold(wanted)?),
        ("starts_with", _) => fold(value)?.starts_with(&fold(wanted)?),
        ("ends_with", _) => fold(value)?.ends_with(&fold(wanted)?),
        _ => panic!("the naive evaluator has no {operator}"),
    })
}

fn any(truths: impl Iterator<Item = Truth>) -> Truth {
    let truths: Vec<_> = truths.collect();
    [YES, UNKNOWN].into_iter().find(|it| truths.contains(it)).unwrap_or(NO)
}

fn all(truths: impl Iterator<Item = Truth>) -> Truth {
    not(any(truths.map(not)))
}

fn not(truth: Truth) -> Truth {
    truth.map(|it| !it)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}
