//! Runs every check on a condition, and settles whether each finding refuses the write or only warns.

use super::{
    finding::{Finding, Lean, Severity, Site},
    known::{Known, Space},
    names,
    schema::{self, Reader},
    text::{
        folders, literals,
        patterns::{self, Subject},
    },
};
use crate::{
    engine::registry::compiled::tool::Tool,
    model::{
        Report,
        condition::{
            Condition, Test,
            comparison::Operator,
            field::{Field, TextField},
        },
        pb,
        report::Placed,
    },
    policy::logic::{self, Cases},
};

/// What a condition is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A BLOCK or REQUIRE_APPROVAL rule.
    Restriction,
    Limit,
    /// A delegation's, which a call must meet.
    Constraint,
    /// An ALLOW rule.
    Exception,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It is being written, so a fault refuses it.
    New,
    /// It was accepted before and stays in force, so a fault only warns.
    Stored,
}

pub(crate) struct Checker<'a> {
    pub known: Known<'a>,
    pub role: Role,
    pub standing: Standing,
    pub report: &'a mut Report,
}

impl Placed for Checker<'_> {
    fn report(&mut self) -> &mut Report {
        self.report
    }
}

/// A condition, as compiled and as written.
#[derive(Clone, Copy)]
struct Part<'c> {
    compiled: &'c Condition,
    node: &'c pb::Condition,
    if_false: Lean,
}

impl<'a> Checker<'a> {
    /// Checks `when`, which was written as `node` and applies to `tools`. Returns the ways in which it can be true,
    /// if those are known and there are any.
    pub(crate) fn condition<'c>(
        &mut self,
        when: &'c Condition,
        node: Option<&pb::Condition>,
        tools: &[&Tool],
    ) -> Option<Cases<'c>>
    where
        'a: 'c,
    {
        let if_false = match self.role {
            Role::Restriction | Role::Limit => Lean::Widens,
            Role::Constraint | Role::Exception => Lean::Narrows,
        };
        let cases = Cases::of(when, self.known.snapshot);
        if let Some(node) = node {
            let before = self.finding_count();
            self.walk(when, Part { compiled: when, node, if_false }, tools);
            // A wrong name makes for a contradiction too, and has been reported as what it is.
            let contradiction = cases.as_ref().and_then(Cases::contradiction);
            if let Some(field) = contradiction.filter(|_| self.finding_count() == before && !has_as_written(node)) {
                self.never_true(when, field, if_false);
            }
        }
        cases.filter(|cases| !cases.is_empty())
    }

    /// A field in a limit's `per`.
    pub(crate) fn per(&mut self, field: &Field) {
        if let Some(finding) = self.clock("per", field).or_else(|| names::check_label("per", field, self.known)) {
            self.tell(finding, Lean::Widens);
        }
    }

    /// A mistake in an exception that only makes it lift less is its author's loss, and nobody's risk.
    pub(crate) fn tell(&mut self, Finding { severity, key, message }: Finding, lean: Lean) {
        let is_harmless = self.role == Role::Exception && lean == Lean::Narrows;
        match (severity, self.standing) {
            (Severity::Fault, Standing::New) if !is_harmless => self.report.error(key, message),
            (Severity::Fault, Standing::Stored) if !is_harmless => {
                self.report.warn(key, format!("{message} (it stays in force as stored, but would now be refused)"));
            }
            (Severity::Fault | Severity::Doubt, _) => self.report.warn(key, message),
        }
    }

    fn finding_count(&self) -> usize {
        self.report.warnings.len() + self.report.error_count()
    }

    /// Only an `and` that stands for an `or` is a fault. An empty list, say, may be waiting to be filled.
    fn never_true(&mut self, when: &Condition, field: &str, lean: Lean) {
        let message = format!(
            "can never be true: nothing meets all that it asks of {field}; change a value, or an and into an or"
        );
        let is_slip = logic::has_exclusive_pair(when, self.known.snapshot);
        self.tell(if is_slip { Finding::fault("", message) } else { Finding::doubt("", message) }, lean);
    }

    fn walk(&mut self, whole: &Condition, part: Part<'_>, tools: &[&Tool]) {
        let tools = schema::still_open(part.compiled, tools, self.known.snapshot);
        if let Condition::Test(test) = part.compiled {
            return self.test(whole, test, part, &tools);
        }
        let if_false =
            if matches!(part.compiled, Condition::Not(_)) { part.if_false.reversed() } else { part.if_false };
        for (index, (compiled, node)) in part.compiled.children().iter().zip(&part.node.children).enumerate() {
            self.item("children", index, |this| this.walk(whole, Part { compiled, node, if_false }, &tools));
        }
    }

    fn test(&mut self, whole: &Condition, test: &Test, part: Part<'_>, tools: &[&Tool]) {
        // The wrong hours are too many and too few at once.
        if let Some(finding) = test.fields().find_map(|field| self.clock("field", field)) {
            self.tell(finding, Lean::Widens);
        }
        let Some(site) = Site::new(test, part.node, part.if_false).filter(|_| !part.node.as_written) else { return };
        let keys = ["field", "value_field"].into_iter().zip(test.fields());
        let mut findings: Vec<_> = keys.filter_map(|(key, field)| names::check_label(key, field, self.known)).collect();
        let has_unknown_label = !findings.is_empty();
        for text in &site.texts {
            let finding = self.notation(&site, text);
            findings.extend(if has_unknown_label { finding } else { finding.or_else(|| self.name(&site, text)) });
        }
        for finding in findings {
            self.tell(with_way_out(finding), site.if_missed());
        }
        let reader = if self.role == Role::Restriction { Reader::RefusesUnknown } else { Reader::Other };
        for (finding, lean) in schema::check_test(&site, whole, tools, reader) {
            self.tell(with_way_out(finding), lean);
        }
    }

    /// Whether `text` is written as its operator reads it.
    fn notation(&self, site: &Site<'_>, text: &str) -> Option<Finding> {
        let space = Space::of(&site.test.field);
        match site.operator {
            Operator::Matches => {
                patterns::check(text, if space.is_some() { Subject::Name } else { Subject::Call(site.if_missed()) })
            }
            Operator::PathWithin => folders::check(text),
            Operator::Eq | Operator::In | Operator::Contains | Operator::StartsWith | Operator::EndsWith => {
                literals::check(site, text).filter(|_| !space.is_some_and(|space| self.known.has(space, text)))
            }
            // Compiling a host pattern refuses whatever it cannot read.
            Operator::HostIn => None,
            Operator::Gt | Operator::Gte | Operator::Lt | Operator::Lte | Operator::Exists => None,
        }
    }

    fn name(&self, site: &Site<'_>, text: &str) -> Option<Finding> {
        let space = Space::of(&site.test.field)?;
        if matches!(site.operator, Operator::Eq | Operator::In) || matches!(site.test.field, Field::List(_)) {
            names::check_whole(site, space, text, self.known, self.report)
        } else {
            names::check_partial(site, space, text, self.known)
        }
    }

    fn clock(&self, key: &'static str, field: &Field) -> Option<Finding> {
        let reads_clock = matches!(field, Field::Hour | Field::Text(TextField::Weekday));
        (reads_clock && self.known.snapshot.settings.time_zone.is_none()).then(|| {
            let advice = "give --time-zone Europe/Paris, or whichever is meant (UTC is a choice too), \
                          to remit serve, test, lint and check, or set time_zone in their settings";
            Finding::fault(key, format!("{field} needs a time zone, and none is chosen; {advice}"))
        })
    }
}

fn has_as_written(node: &pb::Condition) -> bool {
    node.as_written || node.children.iter().any(has_as_written)
}

fn with_way_out(mut finding: Finding) -> Finding {
    if finding.severity == Severity::Fault {
        let stop = if finding.message.ends_with('?') { "" } else { "." };
        finding.message = format!("{}{stop} If it is meant as it stands, add as_written: true", finding.message);
    }
    finding
}
