//! Holds the arguments that a condition reads against the `input_schema` of each tool that it can apply to.

mod absence;
pub(crate) mod keywords;
mod shape;
mod tools;

use serde_json::Value;

use self::shape::{Found, find, properties, types};
pub(crate) use self::tools::{
    as_argument, is_tied_to_tools, reads_arguments, requires_arguments, still_open, tools_of,
};
use super::{
    finding::{Finding, Lean, Site},
    near::Words,
};
use crate::{
    engine::{document::lookup::Seen, registry::compiled::tool::Tool},
    model::{
        condition::{
            Condition, Test,
            comparison::{Comparison, Operator, Wants},
            field::{Field, OpenField},
        },
        text::{nearest, quoted},
    },
    policy::logic,
};

const SCALARS: &[&str] = &["string", "number", "integer", "boolean"];
const NUMBERS: &[&str] = &["number", "integer"];

/// What an unknown test does to the call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    RefusesUnknown,
    Other,
}

/// Where a limit needs a value.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    Per,
    Sum,
}

/// How an argument is used.
struct Use<'a> {
    key: &'static str,
    field: &'a OpenField,
    /// The whole condition.
    when: &'a Condition,
    /// What each tool's schema says of it.
    found: Vec<(&'a Tool, Found<'a>)>,
    /// The JSON Schema types that will do. Empty means any.
    types: &'a [&'a str],
    /// Its being absent gives the test an answer, and does not leave it unknown.
    tolerates_absence: bool,
    /// What to do about a call that lacks it, if such a call is refused.
    if_optional: Option<&'a str>,
}

fn look_up<'a>(field: &'a OpenField, tools: &[&'a Tool]) -> Vec<(&'a Tool, Found<'a>)> {
    let in_schema = |tool: &'a Tool| tool.input_schema.as_deref().map_or(Found::Open, |it| find(it, &field.path.steps));
    tools.iter().map(|tool| (*tool, in_schema(tool))).collect()
}

fn tolerates_absence(test: &Test) -> bool {
    test.optional || matches!(test.comparison, Comparison::Exists)
}

/// Each finding, with the way in which it moves access.
pub(crate) fn check_test(site: &Site<'_>, when: &Condition, tools: &[&Tool], reader: Reader) -> Vec<(Finding, Lean)> {
    let Some(field) = as_argument(&site.test.field) else { return Vec::new() };
    let tolerates_absence = tolerates_absence(site.test);
    let used = Use {
        key: "field",
        field,
        when,
        found: look_up(field, tools),
        types: fitting_types(&site.test.comparison),
        tolerates_absence,
        if_optional: (reader == Reader::RefusesUnknown && !tolerates_absence).then_some("add optional: true"),
    };
    // Absence makes an optional test false, even a negated one.
    let if_absent = if site.operator == Operator::Exists { site.if_missed() } else { site.if_false };
    let mut findings = Vec::new();
    if tolerates_absence && if_absent == Lean::Widens {
        findings.extend(used.misspelt().or_else(|| used.exempt_tools()).map(|finding| (finding, Lean::Widens)));
    }
    if findings.is_empty() {
        findings.extend(used.first_misfit().map(|finding| (finding, Lean::Narrows)));
    }
    findings.extend(used.outside_enum(site).map(|finding| (finding, site.if_missed())));
    findings
}

/// For a limit's `sum` or `per`. A call that lacks the value is blocked, so a mistake here shows itself.
pub(crate) fn check_needed(need: Need, field: &OpenField, when: &Condition, tools: &[&Tool]) -> Option<Finding> {
    let (key, types) = match need {
        Need::Per => ("per", SCALARS),
        Need::Sum => ("sum", NUMBERS),
    };
    let (found, if_optional) = (look_up(field, tools), Some("add an exists test of it to when"));
    Use { key, field, when, found, types, tolerates_absence: false, if_optional }.first_misfit()
}

fn fitting_types(comparison: &Comparison) -> &'static [&'static str] {
    match (comparison, comparison.wants()) {
        (Comparison::Exists, _) => &[],
        (Comparison::Contains(_), Wants::Text) => &["string", "array"],
        (Comparison::Contains(_), _) => &["array"],
        (_, Wants::Text) => &["string"],
        (_, Wants::Number) => NUMBERS,
        (_, Wants::Bool) => &["boolean"],
        (_, Wants::Anything) => SCALARS,
    }
}

/// "the input_schema of ...", for the first of some tools.
fn schema_of(tool: &Tool, others: usize) -> String {
    let others = if others > 0 { format!(" (and {others} more tools)") } else { String::new() };
    format!("the input_schema of {}{others}", quoted(&tool.key))
}

impl Use<'_> {
    fn is_lacking_everywhere(&self) -> bool {
        self.found.iter().all(|(_, found)| matches!(found, Found::Lacks { .. }))
    }

    /// A value that is nearly one of those that the schemas allow.
    fn outside_enum(&self, site: &Site<'_>) -> Option<Finding> {
        if !matches!(site.operator, Operator::Eq | Operator::In) {
            return None;
        }
        let mut allowed = Vec::new();
        for (_, found) in &self.found {
            match found {
                Found::Typed { schema, .. } => {
                    allowed.extend(schema.get("enum")?.as_array()?.iter().filter_map(Value::as_str))
                }
                Found::Open => return None,
                Found::Lacks { .. } | Found::Blocked { .. } => {}
            }
        }
        let is_missed = |value: &str| logic::result(site.test, Seen::Text(value)) == site.test.negated.into();
        site.texts.iter().filter(|text| !allowed.contains(&text.as_str())).find_map(|text| {
            let words = Words::of(text);
            let meant = allowed.iter().find(|value| is_missed(value) && words.is_near(&Words::of(value)))?;
            let message = format!("no input_schema allows {} there; did you mean {}?", quoted(text), quoted(meant));
            Some(Finding::fault("value", message))
        })
    }

    fn first_misfit(&self) -> Option<Finding> {
        // A test that tolerates absence may well be meant for only some of its tools.
        let may_lack = self.tolerates_absence && !self.is_lacking_everywhere();
        let mut misfits = self.found.iter().filter_map(|(tool, found)| Some((tool, self.misfit(found, may_lack)?)));
        let (tool, misfit) = misfits.next()?;
        let (path, schema) = (&self.field.path, schema_of(tool, misfits.count()));
        Some(Finding::doubt(self.key, format!("reads arguments{path}, and {schema} {misfit}")))
    }

    fn misfit(&self, found: &Found<'_>, may_lack: bool) -> Option<String> {
        match found {
            Found::Open => None,
            Found::Lacks { .. } if may_lack => None,
            Found::Lacks { key, object } => match nearest(key, properties(object).map(|(name, _)| name)) {
                Some(hint) => Some(format!("has no {}; did you mean {}?", quoted(key), quoted(hint))),
                // The test that guards it answers for the name.
                None if !self.tolerates_absence && self.is_guarded(0) => None,
                None => Some(format!("has no {}; fix the name, or leave that tool out", quoted(key))),
            },
            Found::Blocked { is, wanted } => {
                Some(format!("has {is} where the path needs an {wanted}; fix the path, with [any] or [all] for a list"))
            }
            Found::Typed { schema, optional_at } => self.wrong_type(&types(schema)).or_else(|| {
                let advice = self.if_optional.filter(|_| optional_at.is_some_and(|step| !self.is_guarded(step)))?;
                Some(format!("leaves it optional, so a call without it would be refused; {advice}"))
            }),
        }
    }

    fn wrong_type(&self, types: &[&str]) -> Option<String> {
        let fits = types.is_empty() || self.types.is_empty() || types.iter().any(|it| self.types.contains(it));
        let advice = if types.contains(&"array") { "add [any] or [all]" } else { "change the operator or the value" };
        (!fits).then(|| {
            format!("types it as {}, but this needs {}; {advice}", types.join(" or "), self.types.join(" or "))
        })
    }

    /// Whether the condition asks if the path exists, as far as `step` or further: then its author has thought of that.
    fn is_guarded(&self, step: usize) -> bool {
        self.when.any_test(&|test| match &test.field {
            Field::Open(other) if other.root == self.field.root && tolerates_absence(test) => {
                other.path.steps.get(..=step).is_some_and(|steps| self.field.path.steps.starts_with(steps))
            }
            _ => false,
        })
    }
}
