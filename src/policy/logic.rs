//! Whether a condition can be true, and whether one being true makes another so.
//!
//! A condition is spread into cases, each a list of tests that must all have a given result. A case is then tried,
//! with the engine's own comparisons, on every value of a field that could make a difference.

use std::cell::OnceCell;

use crate::{
    engine::{Snapshot, document::lookup::Seen, registry::compiled::tool::Tool, rules::evaluate::truth_for},
    model::{
        condition::{
            Condition, Test,
            comparison::{Comparison, Wants},
            field::{Field, TextField},
        },
        number::Number,
        truth::Truth,
    },
};

const MAX_CASES: usize = 64;
/// Stands for all the texts that no test names. No stored text holds a NUL.
const OTHER_TEXT: &str = "\0";

/// A test, and the result that it must have.
type Literal<'a> = (&'a Test, bool);

struct Case<'a> {
    literals: Vec<Literal<'a>>,
    /// The registered tools that it can be true for, if it asks anything of the tool.
    tools: OnceCell<Option<Vec<&'a Tool>>>,
}

/// The ways in which a condition can be true.
pub(crate) struct Cases<'a> {
    snapshot: &'a Snapshot,
    possible: Vec<Case<'a>>,
    contradiction: Option<String>,
}

/// A test's result for any call of `tool`, if the tool alone settles it.
pub(crate) fn for_tool(test: &Test, tool: &Tool, snapshot: &Snapshot) -> Truth {
    match &test.field {
        Field::Text(field) => {
            tool.text(field, &snapshot.catalog).map_or(Truth::Unknown, |text| result(test, Seen::Text(text)))
        }
        _ => Truth::Unknown,
    }
}

/// A test's result for one value of its field.
pub(crate) fn result(test: &Test, seen: Seen<'_>) -> Truth {
    truth_for(test, seen, |_| Seen::Absent)
}

/// Whether `condition` requires two tests of one field that can each be met, but not together.
pub(crate) fn has_exclusive_pair(condition: &Condition, snapshot: &Snapshot) -> bool {
    let can_hold = |tests: &[&Test]| {
        let case = Case { literals: tests.iter().map(|test| (*test, true)).collect(), tools: OnceCell::new() };
        case.contradiction(snapshot).is_none()
    };
    let tests: Vec<_> =
        condition.conjuncts().into_iter().filter_map(Condition::test).filter(|it| can_hold(&[it])).collect();
    tests.iter().enumerate().any(|(index, first)| {
        tests.iter().skip(index + 1).any(|second| first.field == second.field && !can_hold(&[first, second]))
    })
}

fn is_about_tool(test: &Test) -> bool {
    use TextField::{Capability, GrantRisk, McpServer, ToolKey, ToolRisk};
    matches!(test.field, Field::Text(Capability | ToolKey | ToolRisk | McpServer | GrantRisk)) && is_simple(test)
}

fn is_simple(test: &Test) -> bool {
    test.field.is_single() && !matches!(test.comparison, Comparison::WithField(..))
}

/// `None` if there are too many.
fn spread(condition: &Condition, wanted: bool) -> Option<Vec<Vec<Literal<'_>>>> {
    let is_and = match condition {
        Condition::Test(test) => return Some(vec![vec![(test, wanted)]]),
        Condition::Not(child) => return spread(child, !wanted),
        Condition::And(_) => wanted,
        Condition::Or(_) => !wanted,
    };
    condition.children().iter().try_fold(if is_and { vec![Vec::new()] } else { Vec::new() }, |mut cases, child| {
        match (is_and, spread(child, wanted)?.as_slice()) {
            (true, [only]) => cases.iter_mut().for_each(|case| case.extend(only)),
            (true, more) => {
                cases = cases.iter().flat_map(|case| more.iter().map(|it| [&**case, it].concat())).collect()
            }
            (false, more) => cases.extend_from_slice(more),
        }
        (cases.len() <= MAX_CASES && cases.iter().all(|case| case.len() <= MAX_CASES)).then_some(cases)
    })
}

impl<'a> Cases<'a> {
    /// `None` if the condition is too large to reason about.
    pub(crate) fn of(condition: &'a Condition, snapshot: &'a Snapshot) -> Option<Self> {
        Self::in_which(condition, true, snapshot)
    }

    /// The ways in which it can have the result `wanted`.
    pub(crate) fn in_which(condition: &'a Condition, wanted: bool, snapshot: &'a Snapshot) -> Option<Self> {
        let mut cases = Self { snapshot, possible: Vec::new(), contradiction: None };
        for literals in spread(condition, wanted)? {
            let case = Case { literals, tools: OnceCell::new() };
            match case.contradiction(snapshot) {
                Some(field) => cases.contradiction = Some(field),
                None => cases.possible.push(case),
            }
        }
        Some(cases)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.possible.is_empty()
    }

    /// If the condition can never be true, a field that is to blame.
    pub(crate) fn contradiction(&self) -> Option<&str> {
        self.contradiction.as_deref().filter(|_| self.is_empty())
    }

    /// Whether `other` is certainly true whenever this is.
    pub(crate) fn imply(&self, other: &Condition) -> bool {
        self.force(other, Truth::True)
    }

    /// Whether `other` certainly has this result in every case.
    pub(crate) fn force(&self, other: &Condition, result: Truth) -> bool {
        self.possible.iter().all(|case| other.fold(&|test| case.settles(test, self.snapshot)) == result)
    }
}

impl<'a> Case<'a> {
    fn contradiction(&self, snapshot: &'a Snapshot) -> Option<String> {
        let is_impossible = |(test, wanted): &&Literal<'_>| {
            self.literals
                .iter()
                .any(|(other, other_wanted)| other.signature == test.signature && other_wanted != wanted)
                || self.values(test).is_some_and(|values| values.is_empty())
        };
        if let Some((test, _)) = self.literals.iter().find(is_impossible) {
            return Some(test.field.to_string());
        }
        // Only a named tool is certain not to fit: one that fits a description may yet be registered.
        let names_tool = |(test, wanted): &Literal<'_>| {
            named_keys(test, *wanted).is_some_and(|keys| keys.iter().all(|it| snapshot.tool(it).is_some()))
        };
        (self.literals.iter().any(names_tool) && self.tools(snapshot).is_some_and(<[_]>::is_empty))
            .then(|| "the tool".into())
    }

    fn tools(&self, snapshot: &'a Snapshot) -> Option<&[&'a Tool]> {
        let tools = self.tools.get_or_init(|| {
            let keys = self.literals.iter().find_map(|(test, wanted)| named_keys(test, *wanted))?;
            let about_tool = self.literals.iter().filter(|(test, _)| is_about_tool(test));
            let fits = |tool: &&Tool| {
                about_tool.clone().all(|(test, wanted)| for_tool(test, tool, snapshot) == (*wanted).into())
            };
            let tools = keys.into_iter().map(|key| snapshot.tool(key)).collect::<Option<Vec<_>>>()?;
            Some(tools.into_iter().filter(fits).collect())
        });
        tools.as_deref()
    }

    /// The result that `test` has whenever this case holds, or unknown if it can have several.
    fn settles(&self, test: &Test, snapshot: &'a Snapshot) -> Truth {
        if let Some((_, wanted)) = self.literals.iter().find(|(own, _)| own.signature == test.signature) {
            return (*wanted).into();
        }
        let only = |mut results: Vec<Truth>| {
            results.dedup();
            if let [result] = results.as_slice() { *result } else { Truth::Unknown }
        };
        match self.tools(snapshot).filter(|_| is_about_tool(test)) {
            Some(tools) => only(tools.iter().map(|tool| for_tool(test, tool, snapshot)).collect()),
            None => only(self.values(test).into_iter().flatten().map(|seen| result(test, seen)).collect()),
        }
    }

    /// Values of `test`'s field that this case admits, one for each way that they could matter to `test`.
    /// `None` if no short list covers them all.
    fn values<'t>(&self, test: &'t Test) -> Option<Vec<Seen<'t>>>
    where
        'a: 't,
    {
        let own = self.literals.iter().filter(|(own, _)| own.field == test.field && is_simple(own));
        own.clone().next().filter(|_| is_simple(test))?;
        let tests = own.clone().map(|(test, _)| *test).chain([test]);
        let listed =
            own.clone().find(|(own, wanted)| *wanted != own.negated && is_list(own) && (*wanted || !own.optional));
        let mut values: Vec<Seen<'t>> = match (listed, &test.field) {
            (Some((own, _)), _) => constants(own),
            (_, Field::Hour) => (0..24).map(|hour| Seen::Number(Number::Integer(hour))).collect(),
            (_, Field::Text(field)) if field.choices().is_some() => {
                field.choices()?.iter().map(|it| Seen::Text(it)).collect()
            }
            _ if tests
                .clone()
                .all(|it| is_list(it) || matches!(it.comparison, Comparison::Order { .. } | Comparison::Exists)) =>
            {
                around(tests.flat_map(constants).collect())?
            }
            _ => return None,
        };
        values.retain(|seen| own.clone().all(|(own, wanted)| result(own, *seen) == (*wanted).into()));
        Some(values)
    }
}

fn named_keys(test: &Test, wanted: bool) -> Option<Vec<&str>> {
    let names_them = test.field == Field::Text(TextField::ToolKey) && is_list(test) && wanted != test.negated;
    names_them.then(|| test.comparison.texts().into_iter().map(|key| key.as_str()).collect())
}

/// Whether it is true of exactly the values that it lists.
fn is_list(test: &Test) -> bool {
    use Comparison::{InBools, InNothing, InNumbers, InTexts, IsText};
    !test.ignore_case && matches!(test.comparison, IsText(_) | InTexts(_) | InNumbers(_) | InBools(_) | InNothing)
}

fn constants(test: &Test) -> Vec<Seen<'_>> {
    match (&test.comparison, test.comparison.wants()) {
        (Comparison::InNumbers(numbers), _) => numbers.iter().copied().map(Seen::Number).collect(),
        (Comparison::InBools(flags), _) => flags.iter().copied().map(Seen::Bool).collect(),
        (Comparison::Order { bound, .. }, _) => vec![Seen::Number(*bound)],
        (_, Wants::Text) => test.comparison.texts().into_iter().map(|text| Seen::Text(text)).collect(),
        _ => Vec::new(),
    }
}

/// `constants`, a number on each side of each number, and one of everything else. `None` if two numbers are so close
/// that no double lies between them, for a call's number still can.
fn around(mut constants: Vec<Seen<'_>>) -> Option<Vec<Seen<'_>>> {
    let numbers: Vec<_> =
        constants.iter().filter_map(|seen| if let Seen::Number(it) = seen { Some(*it) } else { None }).collect();
    let mut doubles = Vec::new();
    for number in numbers {
        let double = number.to_double();
        if Number::from_double(double) != Some(number) {
            return None;
        }
        doubles.push(double);
    }
    doubles.sort_by(f64::total_cmp);
    if doubles.iter().zip(doubles.iter().skip(1)).any(|(low, high)| low.next_up() == *high) {
        return None;
    }
    for beside in doubles.into_iter().flat_map(|it| [it.next_down(), it.next_up()]).chain([0.0]) {
        constants.push(Seen::Number(Number::from_double(beside)?));
    }
    constants.extend([Seen::Absent, Seen::Bool(true), Seen::Bool(false), Seen::Text(""), Seen::Text(OTHER_TEXT)]);
    Some(constants)
}
