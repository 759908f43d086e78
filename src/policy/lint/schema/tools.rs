//! Which tools a condition can apply to.

use crate::{
    engine::{
        Snapshot,
        registry::{compiled::tool::Tool, index::guard},
    },
    model::{
        condition::{
            Condition, Test,
            comparison::Comparison,
            field::{Field, OpenField, Root, TextField},
        },
        truth::Truth,
    },
    policy::logic::for_tool,
};

pub(crate) fn as_argument(field: &Field) -> Option<&OpenField> {
    match field {
        Field::Open(open) if open.root == Root::Arguments => Some(open),
        _ => None,
    }
}

pub(crate) fn reads_arguments(when: &Condition) -> bool {
    when.any_test(&|test| test.fields().any(|field| as_argument(field).is_some()))
}

/// Whether it can be unknown for a call that lacks an argument.
pub(crate) fn requires_arguments(when: &Condition) -> bool {
    let needs_a_value = |test: &Test| !test.optional && !matches!(test.comparison, Comparison::Exists);
    when.any_test(&|test| needs_a_value(test) && test.fields().any(|field| as_argument(field).is_some()))
}

pub(crate) fn is_tied_to_tools(when: &Condition) -> bool {
    match when {
        Condition::And(children) => children.iter().any(is_tied_to_tools),
        Condition::Or(children) => children.iter().all(is_tied_to_tools),
        Condition::Not(_) => false,
        Condition::Test(Test { field, negated, .. }) => {
            !negated && matches!(field, Field::Text(TextField::ToolKey | TextField::Capability | TextField::McpServer))
        }
    }
}

/// The tools that `when` can apply to, in order of key. If no tool has a schema, they do not matter.
pub(crate) fn tools_of<'s>(when: &Condition, snapshot: &'s Snapshot) -> Vec<&'s Tool> {
    let mut tools: Vec<_> = match guard(when) {
        _ if snapshot.schemas == 0 => Vec::new(),
        Some((TextField::ToolKey, test)) => {
            test.comparison.texts().into_iter().filter_map(|key| snapshot.tool(key)).collect()
        }
        _ => snapshot.tools().collect(),
    };
    tools.retain(|tool| when.fold(&|test| for_tool(test, tool, snapshot)) != Truth::False);
    tools.sort_by_key(|tool| &tool.key);
    tools
}

/// Where the tool alone settles a group, nothing inside it matters for that tool.
pub(crate) fn still_open<'s>(part: &Condition, tools: &[&'s Tool], snapshot: &Snapshot) -> Vec<&'s Tool> {
    tools.iter().copied().filter(|tool| part.fold(&|test| for_tool(test, tool, snapshot)) == Truth::Unknown).collect()
}
