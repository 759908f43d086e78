//! Says why a condition is unknown, so that a model can mend its call. Reasons are logged, so they name
//! fields and types, and never a value.

use super::{
    evaluate::{test_truth, truth},
    facts::Facts,
};
use crate::{
    engine::document::{
        Value,
        lookup::{Seen, Unclear},
    },
    model::{
        condition::{Condition, Test, comparison::Comparison, field::Field},
        truth::Truth,
    },
};

/// The first test that leaves `condition` unknown, and what it wanted.
pub(crate) fn why_unknown(condition: &Condition, facts: &Facts<'_>) -> String {
    match condition {
        Condition::And(children) | Condition::Or(children) => {
            let unknown = children.iter().find(|child| truth(child, facts) == Truth::Unknown);
            unknown.map(|child| why_unknown(child, facts)).unwrap_or_default()
        }
        Condition::Not(child) => why_unknown(child, facts),
        Condition::Test(test) => {
            let mut first = None;
            test_truth(test, facts, &mut |seen, result| first = first.or((result == Truth::Unknown).then_some(seen)));
            let seen = first.unwrap_or(Seen::Absent);
            match &test.comparison {
                Comparison::WithField(_, other) => {
                    let (field, other_is) = (&test.field, describe(facts.value(other)));
                    format!("{field} ({}) cannot be compared with {other} ({other_is})", describe(seen))
                }
                _ => format!("{} must be {}, but {}", test.field, expected(test), instead(test, seen)),
            }
        }
    }
}

/// A field that leaves `condition` unknown only because the log did not keep it.
pub(crate) fn unrecorded<'c>(condition: &'c Condition, facts: &Facts<'_>) -> Option<&'c Field> {
    match condition {
        _ if truth(condition, facts) != Truth::Unknown => None,
        Condition::And(children) | Condition::Or(children) => {
            children.iter().find_map(|child| unrecorded(child, facts))
        }
        Condition::Not(child) => unrecorded(child, facts),
        Condition::Test(test) => {
            let is_unrecorded = |seen| matches!(seen, Seen::Unclear(Unclear::NotRecorded));
            let mut met = false;
            test_truth(test, facts, &mut |seen, _| met |= is_unrecorded(seen));
            test.fields()
                .enumerate()
                .find(|(index, it)| if *index == 0 { met } else { is_unrecorded(facts.value(it)) })
                .map(|(_, it)| it)
        }
    }
}

fn expected(test: &Test) -> String {
    match &test.comparison {
        Comparison::Contains(member) if matches!(**member, Comparison::IsText(_)) => {
            "text, or a list of text in which no member holds the value without being equal to it".into()
        }
        Comparison::Contains(member) => format!("a list in which each element is {}", member.wants().name()),
        Comparison::PathWithin(_) => {
            "an absolute path with no backslash or NUL, in the same letter case and Unicode form as the rule's".into()
        }
        Comparison::HostIn(_) => "an http(s) URL or host:port, with no user info or backslash".into(),
        Comparison::Exists => "unambiguous".into(),
        comparison => comparison.wants().name().into(),
    }
}

fn instead(test: &Test, seen: Seen<'_>) -> &'static str {
    match (seen, &test.comparison) {
        (Seen::Text(_), Comparison::PathWithin(_) | Comparison::HostIn(_)) => "it is not",
        (Seen::Number(_), Comparison::Order { .. } | Comparison::InNumbers(_)) => "it has too many digits to compare",
        _ => describe(seen),
    }
}

pub(crate) fn describe(seen: Seen<'_>) -> &'static str {
    match seen {
        Seen::Absent => "it is missing or null",
        Seen::Unclear(Unclear::NotAnObject) => "something on the way to it is not an object",
        Seen::Unclear(Unclear::NotAList) => "what [any] or [all] ranges over is not a list",
        Seen::Unclear(Unclear::CaseClash) => "a key on the way to it is spelled in another letter case",
        Seen::Unclear(Unclear::LostDigits) => "it is a double that may have lost digits; send arguments_json",
        Seen::Unclear(Unclear::NotRecorded) => "it was not recorded",
        Seen::Bool(_) => "it is true or false",
        Seen::Number(_) => "it is a number",
        Seen::Text(_) => "it is text",
        Seen::Container(list) if matches!(list.value(), Value::List) => "it is a list that does not fit",
        Seen::Container(_) => "it is an object",
    }
}
