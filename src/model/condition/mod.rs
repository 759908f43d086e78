//! Condition trees, and everything that is refused when one is written.

pub(crate) mod comparison;
pub(crate) mod field;
pub(crate) mod path;

use foldhash::HashSet;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use self::{
    comparison::{Comparison, Operator, Wants},
    field::{Field, ListField, Root, TextField},
};
use super::{
    Report,
    matching::pattern::Pattern,
    names::{ids::Name, mcp},
    number::Number,
    pb,
    report::Placed,
    schema::json,
    text::{self, quoted},
    truth::Truth,
};

#[derive(Clone, Debug)]
pub enum Condition {
    /// With no children, this is always true.
    And(Box<[Condition]>),
    Or(Box<[Condition]>),
    Not(Box<Condition>),
    Test(Test),
}

#[derive(Clone, Debug)]
pub struct Test {
    pub field: Field,
    pub comparison: Comparison,
    /// Applies to each element of a list, before `[any]` or `[all]` combines them.
    pub negated: bool,
    pub optional: bool,
    pub ignore_case: bool,
    /// The same for two tests that are written the same.
    pub signature: u64,
}

pub(crate) const GROUPS: [&str; 3] = ["and", "or", "not"];

impl Test {
    /// Its field, and the one that it compares that with.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        let other = if let Comparison::WithField(_, other) = &self.comparison { Some(&**other) } else { None };
        [&self.field].into_iter().chain(other)
    }
}

impl Condition {
    /// No condition means always.
    pub fn parse(node: Option<&pb::Condition>, report: &mut Report) -> Option<Self> {
        match node {
            Some(node) => parse_node(node, &mut HashSet::default(), report),
            None => Some(Self::And([].into())),
        }
    }

    /// The conditions that must all hold for this one to.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::And(children) => children.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }

    pub fn test(&self) -> Option<&Test> {
        if let Self::Test(test) = self { Some(test) } else { None }
    }

    pub fn children(&self) -> &[Self] {
        match self {
            Self::And(children) | Self::Or(children) => children,
            Self::Not(child) => std::slice::from_ref(child),
            Self::Test(_) => &[],
        }
    }

    /// Combines what `test` says of each of its tests.
    pub fn fold(&self, test: &impl Fn(&Test) -> Truth) -> Truth {
        let children = self.children().iter().map(|child| child.fold(test));
        match self {
            Self::And(_) => Truth::all(children),
            Self::Or(_) => Truth::any(children),
            Self::Not(_) => !Truth::all(children),
            Self::Test(it) => test(it),
        }
    }

    pub fn any_test(&self, wanted: &impl Fn(&Test) -> bool) -> bool {
        matches!(self, Self::Test(test) if wanted(test)) || self.children().iter().any(|child| child.any_test(wanted))
    }

    /// The [size](Pattern::size) of all its regexes.
    pub fn pattern_size(&self) -> usize {
        match self {
            Self::Test(Test { comparison: Comparison::Matches(pattern), .. }) => pattern.size(),
            _ => self.children().iter().map(Self::pattern_size).sum(),
        }
    }

    /// Visits each test, with `report` at the test's place.
    pub fn visit(&self, report: &mut Report, visit: &mut impl FnMut(&Test, &mut Report)) {
        if let Self::Test(test) = self {
            visit(test, report);
        }
        for (index, child) in self.children().iter().enumerate() {
            report.item("children", index, |report| child.visit(report, visit));
        }
    }
}

/// What [`Condition::pattern_size`] would be, without compiling anything.
pub(crate) fn pattern_size(node: &pb::Condition) -> usize {
    let own = match Operator::parse(&node.operator) {
        Ok((Operator::Matches, _)) => {
            let value = json::either("value", node.value.as_ref().map(json::from_proto), &node.value_json);
            value.ok().flatten().and_then(|value| value.as_str().map(Pattern::size_of_text)).unwrap_or(0)
        }
        _ => 0,
    };
    node.children.iter().map(pattern_size).fold(own, usize::saturating_add)
}

pub(crate) fn depth(node: &pb::Condition) -> usize {
    1 + node.children.iter().map(depth).max().unwrap_or(0)
}

fn parse_node<'a>(node: &'a pb::Condition, ids: &mut HashSet<&'a str>, report: &mut Report) -> Option<Condition> {
    if !node.id.is_empty() && !ids.insert(&node.id) {
        report.error("id", format!("the id {} is used twice here; rename one, or leave it out", quoted(&node.id)));
    }
    let operator = node.operator.to_ascii_lowercase();
    let is_group = match node.kind.to_ascii_lowercase().as_str() {
        "" => !node.children.is_empty() || GROUPS.contains(&operator.as_str()),
        "group" => true,
        "condition" => false,
        _ => return report.check("kind", Err(text::unknown("kind", &node.kind, ["condition", "group"]))),
    };
    if !is_group {
        return parse_test(node, report).map(Condition::Test);
    }
    let strays = [
        ("field", !node.field.is_empty()),
        ("value", node.value.is_some() || !node.value_json.is_empty()),
        ("value_field", !node.value_field.is_empty()),
        ("optional", node.optional),
        ("ignore_case", node.ignore_case),
        ("as_written", node.as_written),
    ];
    for (key, _) in strays.iter().filter(|(_, is_set)| *is_set) {
        report.error(key, format!("a group takes no {key}; put it in one of the group's children"));
    }
    let children: Vec<_> = (node.children.iter().enumerate())
        .map(|(index, child)| report.item("children", index, |report| parse_node(child, ids, report)))
        .collect();
    let children = children.into_iter().collect::<Option<Vec<_>>>();
    match (operator.as_str(), node.children.len()) {
        ("and" | "or", 0) => report.check("children", Err("a group is empty; add a condition, or remove it".into())),
        ("and", _) => Some(Condition::And(children?.into())),
        ("or", _) => Some(Condition::Or(children?.into())),
        ("not", 1) => Some(Condition::Not(children?.pop()?.into())),
        ("not", _) => report.check("children", Err("not takes one child; wrap several in and or or".into())),
        _ => report.check("operator", Err(text::unknown("group operator", &node.operator, GROUPS))),
    }
}

fn parse_test(node: &pb::Condition, report: &mut Report) -> Option<Test> {
    if !node.children.is_empty() {
        report.error("children", "only a group has children; set kind to group, or leave kind out");
    }
    let field = report.check("field", Field::parse(&node.field));
    let (operator, negated) = report.check("operator", Operator::parse(&node.operator))?;
    let value = json::either("value", node.value.as_ref().map(json::from_proto), &node.value_json);
    let comparison = match (report.check("value", value)?, node.value_field.as_str()) {
        (value, "") => {
            report.check("value", Comparison::new(operator, value.as_ref(), &node.value_json, node.ignore_case))?
        }
        (None, name) => report.check("value_field", Comparison::with_field(operator, name))?,
        (Some(_), _) => return report.check("value_field", Err("give value or value_field, not both".into())),
    };
    if node.ignore_case && matches!(comparison.wants(), Wants::Number | Wants::Bool) {
        report.error("ignore_case", "applies only to comparisons of text; leave it out");
    }
    // Patterns for regexes and hosts deal with case themselves.
    let ignore_case = node.ignore_case && !matches!(operator, Operator::Matches | Operator::HostIn);
    let meaning = pb::Condition { id: String::new(), kind: String::new(), as_written: false, ..node.clone() };
    let signature = xxh3_64(&meaning.encode_to_vec());
    let test = Test { field: field?, comparison, negated, optional: node.optional, ignore_case, signature };
    report.check("value", fits_field(&test))?;
    Some(test)
}

/// A registry field has a known type, so a comparison that could never answer is refused.
fn fits_field(Test { field, comparison, .. }: &Test) -> Result<(), String> {
    // Both lengths would be the caller's to choose, and the work their product.
    if let Comparison::WithField(_, other) = comparison
        && matches!(&**other, Field::Open(other) if other.root != Root::GrantConfig)
        && !field.is_single()
    {
        return Err("[any] and [all] compare only with the registry or grant.config, not with the call itself".into());
    }
    let has = match field {
        Field::Open(_) => return Ok(()),
        Field::List(_) if !matches!(comparison, Comparison::Contains(_) | Comparison::Exists) => {
            return Err(format!("{field} is a list; use contains, or test its elements as {field}[any]"));
        }
        Field::Text(_) | Field::List(_) | Field::Each(..) => Wants::Text,
        Field::Delegated => Wants::Bool,
        Field::Hour => Wants::Number,
    };
    if ![has, Wants::Anything].contains(&comparison.wants()) {
        return Err(format!("{field} is {}, and cannot be compared with {}", has.name(), comparison.wants().name()));
    }
    let is_hour = |number: &Number| matches!(number, Number::Integer(0..=23));
    match (field, comparison) {
        (Field::Hour | Field::Delegated, Comparison::Contains(_)) => Err(format!("{field} is not a list; use eq")),
        (Field::Hour, Comparison::InNumbers(hours)) if !hours.iter().all(is_hour) => {
            Err("an hour is a whole number from 0 to 23".into())
        }
        (Field::Hour, Comparison::Order { bound, .. }) if !(0.0..=24.0).contains(&bound.to_double()) => {
            Err("an hour is a whole number from 0 to 23".into())
        }
        (Field::Text(TextField::Capability) | Field::List(_) | Field::Each(..), _) => {
            let by_name = |id: &&Name| id.strip_prefix(mcp::CAPABILITY_PREFIX).is_some_and(|rest| !mcp::is_uuid(rest));
            let is_id = field.list() != Some(ListField::Marks)
                && (field.list().is_some() || !matches!(comparison, Comparison::Contains(_)));
            comparison.texts().into_iter().find(by_name).filter(|_| is_id).map_or(Ok(()), |id| {
                Err(format!(
                    "{} would never match: a server's capability is mcp:<its id>; test tool.mcp_server",
                    quoted(id)
                ))
            })
        }
        (Field::Text(text_field), Comparison::IsText(_) | Comparison::InTexts(_)) => {
            let Some(choices) = text_field.choices() else { return Ok(()) };
            let odd = comparison.texts().into_iter().find(|value| !choices.contains(&value.as_str()));
            odd.map_or(Ok(()), |odd| Err(text::unknown(&field.to_string(), odd, choices.iter().copied())))
        }
        _ => Ok(()),
    }
}
