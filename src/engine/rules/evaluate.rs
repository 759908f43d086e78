//! Evaluates conditions to true, false or unknown.

use std::cmp::Ordering;

use super::facts::Facts;
use crate::{
    engine::document::{
        Cursor, Value,
        lookup::{Found, Seen, Unclear, step_into},
    },
    model::{
        condition::{
            Condition, Test,
            comparison::{Comparison, Operator},
            field::{Field, ListField},
            path::Step,
        },
        text::{fold, same, same_but_for_case},
        truth::Truth,
    },
};

#[inline]
pub(crate) fn truth(condition: &Condition, facts: &Facts<'_>) -> Truth {
    match condition {
        Condition::Test(test) => test_truth(test, facts, &mut |_, _| {}),
        group => group_truth(group, facts),
    }
}

fn group_truth(condition: &Condition, facts: &Facts<'_>) -> Truth {
    match condition {
        Condition::And(children) => Truth::all(children.iter().map(|child| truth(child, facts))),
        Condition::Or(children) => Truth::any(children.iter().map(|child| truth(child, facts))),
        Condition::Not(child) => !truth(child, facts),
        Condition::Test(_) => truth(condition, facts),
    }
}

/// `observe` is told of each value met and its result, which is how explanations are made.
pub(crate) fn test_truth<'a>(test: &Test, facts: &Facts<'a>, observe: &mut impl FnMut(Seen<'a>, Truth)) -> Truth {
    let seen = match &test.field {
        Field::Open(open) => match open.fingerprint {
            Some(fingerprint) => facts.single(open, fingerprint),
            None => return over_path(test, facts, facts.root(open.root), &open.path.steps, observe),
        },
        Field::Text(_) | Field::Delegated | Field::Hour => facts.value(&test.field),
        Field::Each(ListField::Marks, _) | Field::List(ListField::Marks) if facts.marks.is_none() => {
            facts.want_marks();
            Seen::Unclear(Unclear::NotRecorded)
        }
        Field::Each(list, step) => {
            return over(step, facts.list(*list).iter().map(|member| judge(test, facts, Seen::Text(member), observe)));
        }
        Field::List(list) => {
            let found = Truth::any(facts.list(*list).iter().map(|member| {
                let wanted =
                    if let Comparison::Contains(wanted) = &test.comparison { wanted } else { &test.comparison };
                let result = compare(wanted, Seen::Text(member), test.ignore_case);
                observe(Seen::Text(member), result);
                result
            }));
            return if test.negated { !found } else { found };
        }
    };
    judge(test, facts, seen, observe)
}

fn over(step: &Step, results: impl Iterator<Item = Truth>) -> Truth {
    if *step == Step::All { Truth::all(results) } else { Truth::any(results) }
}

fn over_path<'a>(
    test: &Test,
    facts: &Facts<'a>,
    from: Cursor<'a>,
    steps: &[Step],
    observe: &mut impl FnMut(Seen<'a>, Truth),
) -> Truth {
    match step_into(from, steps) {
        (Found::Value(list), [step, rest @ ..]) => {
            over(step, list.children().map(|it| over_path(test, facts, it, rest, observe)))
        }
        (found, _) => judge(test, facts, found.into(), observe),
    }
}

#[inline(always)]
fn judge<'a>(test: &Test, facts: &Facts<'a>, seen: Seen<'a>, observe: &mut impl FnMut(Seen<'a>, Truth)) -> Truth {
    let result = truth_for(test, seen, |other| facts.value(other));
    observe(seen, result);
    result
}

/// The test's result for one value. `value_of` gives that of the field it is compared with, if any.
#[inline(always)]
pub(crate) fn truth_for<'a>(test: &Test, seen: Seen<'a>, value_of: impl FnOnce(&Field) -> Seen<'a>) -> Truth {
    match (&test.comparison, seen) {
        (Comparison::Exists, Seen::Absent) => test.negated.into(),
        (Comparison::Exists, Seen::Text("")) if !matches!(test.field, Field::Open(_)) => test.negated.into(),
        (_, Seen::Absent) if test.optional => Truth::False,
        (comparison, _) => {
            let result = match comparison {
                Comparison::WithField(operator, other) => {
                    compare_fields(*operator, seen, value_of(other), test.ignore_case)
                }
                _ => compare(comparison, seen, test.ignore_case),
            };
            if test.negated { !result } else { result }
        }
    }
}

#[inline(always)]
fn compare(comparison: &Comparison, seen: Seen<'_>, ignore_case: bool) -> Truth {
    match (comparison, seen) {
        (_, Seen::Text(text)) if !ignore_case => compare_text(comparison, text),
        (Comparison::Order { bound, side, inclusive }, Seen::Number(number)) => {
            number.compare(*bound).map(|order| order == *side || (*inclusive && order.is_eq())).into()
        }
        _ => compare_rarer(comparison, seen, ignore_case),
    }
}

/// Apart from [`compare`], so that what most rules do stays small enough to inline.
fn compare_rarer(comparison: &Comparison, seen: Seen<'_>, ignore_case: bool) -> Truth {
    match (comparison, seen) {
        (Comparison::Exists, Seen::Unclear(Unclear::LostDigits)) => Truth::True,
        (_, Seen::Absent | Seen::Unclear(_)) => Truth::Unknown,
        (Comparison::Exists, _) => Truth::True,
        (_, Seen::Text(text)) => compare_text(comparison, &fold(text)),
        (Comparison::InNumbers(members), Seen::Number(number)) => {
            let first = members.partition_point(|member| member.compare(number) == Some(Ordering::Less));
            members.get(first).map_or(Some(false), |member| member.compare(number).map(Ordering::is_eq)).into()
        }
        (Comparison::InBools(members), Seen::Bool(value)) => members.contains(&value).into(),
        (Comparison::InNothing, Seen::Bool(_) | Seen::Number(_)) => Truth::False,
        (Comparison::Contains(wanted), Seen::Container(list)) if matches!(list.value(), Value::List) => {
            Truth::any(list.children().map(|member| is_member(wanted, Found::Value(member).into(), ignore_case)))
        }
        _ => Truth::Unknown,
    }
}

/// For `contains` on a list. Its author may have meant a member, or a part of one: `"@rival.test"` in a list of
/// addresses. Where the two readings differ, nobody can tell.
fn is_member(wanted: &Comparison, member: Seen<'_>, ignore_case: bool) -> Truth {
    match (compare(wanted, member, ignore_case), wanted, member) {
        (Truth::False, Comparison::IsText(part), Seen::Text(text)) => {
            let text = if ignore_case { fold(text) } else { text.into() };
            if text.contains(part.as_str()) { Truth::Unknown } else { Truth::False }
        }
        (is_equal, ..) => is_equal,
    }
}

fn compare_fields(operator: Operator, seen: Seen<'_>, other: Seen<'_>, ignore_case: bool) -> Truth {
    match (operator, seen, other) {
        (_, Seen::Absent | Seen::Unclear(_) | Seen::Container(_), _) => Truth::Unknown,
        (Operator::In, _, Seen::Container(list)) if matches!(list.value(), Value::List) => Truth::any(
            list.children().map(|it| compare_fields(Operator::Eq, seen, Found::Value(it).into(), ignore_case)),
        ),
        (Operator::Eq, Seen::Text(a), Seen::Text(b)) => (a == b || (ignore_case && same_but_for_case(a, b))).into(),
        (Operator::Eq, Seen::Bool(a), Seen::Bool(b)) => (a == b).into(),
        (Operator::Eq, Seen::Number(a), Seen::Number(b)) => a.compare(b).map(Ordering::is_eq).into(),
        (Operator::Gt | Operator::Gte | Operator::Lt | Operator::Lte, _, Seen::Number(bound)) => {
            compare(&Comparison::order(operator, bound), seen, false)
        }
        _ => Truth::Unknown,
    }
}

#[inline(always)]
fn compare_text(comparison: &Comparison, text: &str) -> Truth {
    match comparison {
        Comparison::IsText(wanted) => same(wanted.as_str(), text).into(),
        Comparison::InTexts(members) => members.contains(text).into(),
        Comparison::InNothing => Truth::False,
        Comparison::Exists => Truth::True,
        Comparison::StartsWith(prefix) => {
            text.as_bytes().get(..prefix.len()).is_some_and(|it| same(it, prefix.as_str())).into()
        }
        Comparison::EndsWith(suffix) => text
            .as_bytes()
            .get(text.len().wrapping_sub(suffix.len())..)
            .is_some_and(|it| same(it, suffix.as_str()))
            .into(),
        Comparison::Contains(wanted) => match &**wanted {
            Comparison::IsText(part) => text.contains(part.as_str()).into(),
            _ => Truth::Unknown,
        },
        Comparison::Matches(regex) => regex.is_match(text).into(),
        Comparison::PathWithin(folders) => folders.contain(text),
        Comparison::HostIn(patterns) => patterns.contain(text),
        _ => Truth::Unknown,
    }
}
