//! Holds the arguments that a condition reads against the `input_schema` of each tool that it can apply to.

use serde_json::Value;

use crate::{
    engine::{
        Snapshot,
        registry::{index::guard, tool::Tool},
    },
    model::{
        Report,
        condition::{
            Condition, Test,
            comparison::{Comparison, Wants},
            field::{Field, OpenField, Root, TextField},
            path::Step,
        },
        report::Placed,
        text::{nearest, quoted},
        truth::Truth,
    },
    policy::logic::for_tool,
};

/// What a schema says of one path.
enum Found<'s> {
    /// It says nothing that can be relied on.
    Open,
    Lacks {
        key: &'s str,
        hint: Option<&'s str>,
    },
    /// Something on the way is not what the path takes it for.
    Blocked {
        is: String,
        wanted: &'static str,
    },
    /// `optional_at` is the last step that a call may leave out.
    Typed {
        types: Vec<&'s str>,
        optional_at: Option<usize>,
    },
}

/// A schema without its `null` alternative, and whether it had one.
fn unwrap_nullable(schema: &Value) -> (&Value, bool) {
    let is_null = |it: &&Value| it.get("type").is_some_and(|it| it == "null");
    let choices = ["anyOf", "oneOf"].iter().find_map(|key| schema.get(key)?.as_array());
    match choices.map(|all| (all.iter().filter(|it| !is_null(it)).collect::<Vec<_>>(), all.len())) {
        Some((others, count)) if others.len() == 1 => (others.first().unwrap_or(&schema), count > 1),
        _ => (schema, types(schema).contains(&"null")),
    }
}

fn types(schema: &Value) -> Vec<&str> {
    let named = schema.get("type").map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    named.into_iter().flatten().filter_map(Value::as_str).collect()
}

fn find<'s>(mut schema: &'s Value, steps: &'s [Step]) -> Found<'s> {
    let mut optional_at = None;
    for (index, step) in steps.iter().enumerate() {
        let wanted = if matches!(step, Step::Key(_)) { "object" } else { "array" };
        let is = types(schema);
        if !is.is_empty() && !is.contains(&wanted) {
            return Found::Blocked { is: is.join(" or "), wanted };
        }
        let (inner, is_required) = match step {
            Step::Key(key) => {
                let properties = schema.get("properties").and_then(Value::as_object);
                let may_have_more =
                    ["allOf", "anyOf", "oneOf", "$ref", "patternProperties"].iter().any(|it| schema.get(it).is_some())
                        || schema.get("additionalProperties").map_or(properties.is_none(), |more| *more != false);
                let mut required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
                match properties.and_then(|it| it.get(key.name.as_str())) {
                    None if !may_have_more => {
                        let hint =
                            nearest(&key.name, properties.into_iter().flat_map(|it| it.keys().map(String::as_str)));
                        return Found::Lacks { key: &key.name, hint };
                    }
                    inner => (inner, required.any(|name| name == key.name.as_str())),
                }
            }
            Step::Any | Step::All => (schema.get("items"), true),
        };
        let Some((inner, is_nullable)) = inner.map(unwrap_nullable) else { return Found::Open };
        optional_at = (is_nullable || !is_required).then_some(index).or(optional_at);
        schema = inner;
    }
    Found::Typed { types: types(schema), optional_at }
}

/// The tools with a schema that `when` can apply to, in order of key.
fn tools_of<'s>(when: &Condition, snapshot: &'s Snapshot) -> Vec<&'s Tool> {
    let mut tools: Vec<_> = match guard(when) {
        Some((TextField::ToolKey, test)) => {
            test.comparison.texts().into_iter().filter_map(|key| snapshot.tool(key)).collect()
        }
        _ if snapshot.schemas == 0 => Vec::new(),
        _ => snapshot.tools().collect(),
    };
    tools.retain(|tool| when.fold(&|test| for_tool(test, tool, snapshot)) != Truth::False);
    tools.sort_by_key(|tool| &tool.key);
    tools
}

/// How a field is used.
struct Use<'a> {
    place: &'a str,
    field: &'a OpenField,
    /// The JSON Schema types that will do. Empty means any.
    types: &'a [&'a str],
    /// Its being absent makes the test false, and not unknown.
    tolerates_absence: bool,
    /// What to do about a call that lacks it, if such a call is refused.
    if_optional: Option<&'a str>,
}

pub fn check(when: &Condition, restricts: bool, snapshot: &Snapshot, report: &mut Report) {
    if when.any_test(&|test| super::is_argument(&test.field)) {
        walk(when, when, &tools_of(when, snapshot), restricts, snapshot, report);
    }
}

/// For a limit's `sum` or `per`.
pub fn check_needed(place: &str, field: &Field, when: &Condition, snapshot: &Snapshot, report: &mut Report) {
    let Field::Open(field) = field else { return };
    let types: &[&str] =
        if place == "sum" { &["number", "integer"] } else { &["string", "number", "integer", "boolean"] };
    let if_optional = Some("add an exists test of it to when");
    Use { place, field, types, tolerates_absence: false, if_optional }.check(when, &tools_of(when, snapshot), report);
}

fn walk(
    whole: &Condition,
    part: &Condition,
    tools: &[&Tool],
    restricts: bool,
    snapshot: &Snapshot,
    report: &mut Report,
) {
    // Where the tool alone settles a group, nothing inside it matters for that tool.
    let is_open = |tool: &&Tool| part.fold(&|test| for_tool(test, tool, snapshot)) == Truth::Unknown;
    let tools: Vec<_> = tools.iter().copied().filter(is_open).collect();
    if let Condition::Test(test @ Test { field: Field::Open(field @ OpenField { root: Root::Arguments, .. }), .. }) =
        part
    {
        let tolerates_absence = test.optional || matches!(test.comparison, Comparison::Exists);
        let if_optional = (restricts && !tolerates_absence).then_some("add optional: true");
        Use { place: "field", field, types: fitting_types(&test.comparison), tolerates_absence, if_optional }
            .check(whole, &tools, report);
    }
    for (index, child) in part.children().iter().enumerate() {
        report.item("children", index, |report| walk(whole, child, &tools, restricts, snapshot, report));
    }
}

fn fitting_types(comparison: &Comparison) -> &'static [&'static str] {
    match (comparison, comparison.wants()) {
        (Comparison::Exists, _) => &[],
        (Comparison::Contains(_), Wants::Text) => &["string", "array"],
        (Comparison::Contains(_), _) => &["array"],
        (_, Wants::Text) => &["string"],
        (_, Wants::Number) => &["number", "integer"],
        (_, Wants::Bool) => &["boolean"],
        (_, Wants::Anything) => &["string", "number", "integer", "boolean"],
    }
}

impl Use<'_> {
    /// Reports the first tool that does not fit.
    fn check(&self, when: &Condition, tools: &[&Tool], report: &mut Report) {
        let found = tools
            .iter()
            .map(|tool| (tool, tool.input_schema.as_ref().map_or(Found::Open, |it| find(it, &self.field.path.steps))));
        // A test that tolerates absence may well be meant for only some of its tools.
        let may_lack = self.tolerates_absence && found.clone().any(|(_, found)| !matches!(found, Found::Lacks { .. }));
        let mut findings = found.filter_map(|(tool, found)| Some((tool, self.finding(found, may_lack, when)?)));
        if let Some((tool, finding)) = findings.next() {
            let others =
                Some(findings.count()).filter(|count| *count > 0).map(|count| format!(" (and {count} more tools)"));
            let (path, tool, others) = (&self.field.path, quoted(&tool.key), others.unwrap_or_default());
            report.warn(self.place, format!("reads arguments{path}, and the input_schema of {tool}{others} {finding}"));
        }
    }

    fn finding(&self, found: Found<'_>, may_lack: bool, when: &Condition) -> Option<String> {
        match found {
            Found::Lacks { .. } if may_lack => None,
            // The test that guards it answers for the name.
            Found::Lacks { hint: None, .. } if !self.tolerates_absence && self.is_guarded(when, 0) => None,
            Found::Lacks { key, hint } => {
                let advice = hint.map_or("fix the name, or leave that tool out".into(), |hint| {
                    format!("did you mean {}?", quoted(hint))
                });
                Some(format!("has no {}; {advice}", quoted(key)))
            }
            Found::Blocked { is, wanted } => {
                Some(format!("has {is} where the path needs an {wanted}; fix the path, with [any] or [all] for a list"))
            }
            Found::Typed { types, .. }
                if !types.is_empty() && !self.types.is_empty() && !types.iter().any(|it| self.types.contains(it)) =>
            {
                let advice =
                    if types.contains(&"array") { "add [any] or [all]" } else { "change the operator or the value" };
                Some(format!(
                    "types it as {}, but this needs {}; {advice}",
                    types.join(" or "),
                    self.types.join(" or ")
                ))
            }
            Found::Typed { optional_at: Some(step), .. } if !self.is_guarded(when, step) => self
                .if_optional
                .map(|advice| format!("leaves it optional, so a call without it would be refused; {advice}")),
            _ => None,
        }
    }

    /// Whether the condition asks if the path exists, as far as `step` or further: then its author has thought of that.
    fn is_guarded(&self, when: &Condition, step: usize) -> bool {
        when.any_test(&|test| match &test.field {
            Field::Open(other)
                if other.root == self.field.root
                    && (matches!(test.comparison, Comparison::Exists) || test.optional) =>
            {
                other.path.steps.get(..=step).is_some_and(|steps| self.field.path.steps.starts_with(steps))
            }
            _ => false,
        })
    }
}
