//! Finds what in a rule, a limit or a delegation does not do what it reads as doing.
//!
//! A fault refuses the write, and a doubt is a warning. Nothing here runs when a store is loaded: what was accepted
//! once stays in force, and [`stored`] names its faults. Where the checks cannot tell, they are silent.

mod checker;
mod exceptions;
mod finding;
mod known;
mod names;
mod near;
mod schema;
mod text;

pub use self::known::Memo;
use self::{
    checker::{Checker, Role, Standing},
    finding::Lean,
    known::Known,
    schema::Need,
};
use crate::{
    engine::{
        Snapshot,
        registry::compiled::{api_key::ApiKey, tool::Tool},
    },
    model::{
        Problem, Report, condition::field::Field, limit::Per, pb, report::Placed, rule::Effect, schema::resource::Kind,
    },
};

/// A write in progress.
pub trait Write {
    fn parts(&mut self) -> Parts<'_>;
}

/// What lint needs of a write.
pub struct Parts<'a> {
    pub base: &'a Snapshot,
    pub draft: &'a Snapshot,
    pub actor: &'a ApiKey,
    pub memo: &'a Memo,
    pub report: &'a mut Report,
}

impl<'a> Parts<'a> {
    fn known(&self) -> Known<'a> {
        Known { snapshot: self.draft, author: self.actor, memo: self.memo }
    }

    fn standing(&self, kind: Kind, key: &str) -> Standing {
        let is_unchanged = self.base.records.bytes(kind, key) == self.draft.records.bytes(kind, key);
        if is_unchanged { Standing::Stored } else { Standing::New }
    }
}

/// Checks a rule that is being written. One that is disabled does nothing, and is checked when it is enabled.
pub fn rule(id: &str, write: &mut impl Write) {
    let write = write.parts();
    // Making a faulty rule a shadow is a way to take it out of force.
    let when_in = |snapshot: &Snapshot| snapshot.records.get::<pb::Rule>(id).map(|rule| rule.when);
    let is_set_aside = write.draft.shadow_rules.get(id).is_some() && when_in(write.base) == when_in(write.draft);
    let standing = if is_set_aside { Standing::Stored } else { write.standing(Kind::Rule, id) };
    check_rule(id, write.known(), standing, write.report);
}

/// For a write of one ALLOW rule: the restrictions, stored earlier, that it hides.
pub fn hidden_by(id: &str, write: &mut impl Write) {
    let Parts { draft, report, .. } = write.parts();
    for message in draft.rules.get(id).into_iter().flat_map(|rule| exceptions::always_hides(rule, draft)) {
        report.warn("", message);
    }
}

/// Checks a limit that is being written.
pub fn limit(id: &str, write: &mut impl Write) {
    let write = write.parts();
    check_limit(id, write.known(), write.standing(Kind::Limit, id), write.report);
}

/// Checks the constraints of a delegation that is being written. Unchanged, they stop no other edit of it.
pub fn delegation(delegation: &pb::Delegation, write: &mut impl Write) {
    let write = write.parts();
    let before = write.base.records.get::<pb::Delegation>(&delegation.id);
    let is_unchanged = before.is_some_and(|before| before.constraints == delegation.constraints);
    let standing = if is_unchanged { Standing::Stored } else { Standing::New };
    check_delegation(delegation, write.known(), standing, write.report);
}

/// Checks the schema of a tool that is being written. Unchanged, it stops no other edit of the tool.
pub fn tool(key: &str, write: &mut impl Write) {
    let Parts { base, draft, report, .. } = write.parts();
    let Some(tool) = draft.tool(key) else { return };
    let is_unchanged = base.tool(key).is_some_and(|it| it.checks_arguments() && it.input_schema == tool.input_schema);
    for message in misspelt_keywords(tool) {
        if is_unchanged {
            report.warn("input_schema", message);
        } else {
            report.error("input_schema", message);
        }
    }
}

/// Every finding about what is stored. Each place starts with the id or key of the thing.
pub fn stored(snapshot: &Snapshot) -> Vec<Problem> {
    let (author, memo, mut report) = (ApiKey::system(), Memo::default(), Report::default());
    let known = Known { snapshot, author: &author, memo: &memo };
    for id in snapshot.records.keys(Kind::Rule) {
        report.at(id, |report| {
            check_rule(id, known, Standing::Stored, report);
            if snapshot.rules.get(id).is_some_and(|rule| rule.rank.effect == Effect::Allow && rule.lifts.is_empty()) {
                report.warn(
                    "lifts",
                    "is empty, so this ALLOW rule lifts nothing; name a restriction, or delete the rule",
                );
            }
        });
    }
    for id in snapshot.records.keys(Kind::Limit) {
        report.at(id, |report| check_limit(id, known, Standing::Stored, report));
    }
    for delegation in snapshot.records.all::<pb::Delegation>() {
        report.at(&delegation.id, |report| check_delegation(&delegation, known, Standing::Stored, report));
    }
    for tool in snapshot.records.keys(Kind::Tool).filter_map(|key| snapshot.tool(key)) {
        let unusable = tool.schema_fault().map(|fault| format!("is not enforced, since it does not compile: {fault}"));
        for message in unusable.into_iter().chain(misspelt_keywords(tool)) {
            report.at(&tool.key, |report| report.warn("input_schema", message));
        }
    }
    report.warnings
}

fn misspelt_keywords(tool: &Tool) -> Vec<String> {
    let enforced = tool.input_schema.as_deref().filter(|_| tool.checks_arguments());
    enforced.map(schema::keywords::misspelt).unwrap_or_default()
}

fn check_rule(id: &str, known: Known<'_>, standing: Standing, report: &mut Report) {
    let snapshot = known.snapshot;
    let Some(rule) = snapshot.rules.get(id).or(snapshot.shadow_rules.get(id)) else { return };
    let written = snapshot.records.get::<pb::Rule>(id).and_then(|rule| rule.when);
    let role = match rule.rank.effect {
        Effect::Block | Effect::RequireApproval => Role::Restriction,
        Effect::Allow => Role::Exception,
    };
    let reads_arguments = schema::reads_arguments(&rule.when);
    if role == Role::Restriction && schema::requires_arguments(&rule.when) && !schema::is_tied_to_tools(&rule.when) {
        let message = "restricts the arguments of every tool, and a call that lacks them may be refused; \
                       add a condition on tool.key or capability";
        report.warn("when", message);
    }
    let tools = if reads_arguments { schema::tools_of(&rule.when, snapshot) } else { Vec::new() };
    let mut checker = Checker { known, role, standing, report };
    let Some(cases) = checker.at("when", |it| it.condition(&rule.when, written.as_ref(), &tools)) else { return };
    if role == Role::Exception {
        if let Some(message) = exceptions::never_met(rule, &cases, snapshot) {
            checker.report.warn("lifts", message);
        }
    } else if let Some(message) = exceptions::always_hidden(rule, &cases, known) {
        checker.report.warn("", message);
    }
}

fn check_limit(id: &str, known: Known<'_>, standing: Standing, report: &mut Report) {
    let snapshot = known.snapshot;
    let Some(limit) = snapshot.limits.get(id) else { return };
    let written = snapshot.records.get::<pb::Limit>(id).and_then(|limit| limit.when);
    let per = limit.per.iter().filter_map(|(_, per)| if let Per::Field(field) = per { Some(field) } else { None });
    let sum = limit.sum.clone().map(Field::Open);
    let needed = per.clone().map(|field| (Need::Per, field)).chain(sum.iter().map(|field| (Need::Sum, field)));
    let needed: Vec<_> = needed.filter_map(|(need, field)| Some((need, schema::as_argument(field)?))).collect();
    let reads_arguments = !needed.is_empty() || schema::reads_arguments(&limit.when);
    let tools = if reads_arguments { schema::tools_of(&limit.when, snapshot) } else { Vec::new() };

    let mut checker = Checker { known, role: Role::Limit, standing, report };
    checker.at("when", |it| it.condition(&limit.when, written.as_ref(), &tools));
    for field in per {
        checker.per(field);
    }
    if !needed.is_empty() && !schema::is_tied_to_tools(&limit.when) {
        let message =
            "the limit needs an argument of every tool, and blocks calls that lack it; test tool.key or capability";
        checker.report.warn("when", message);
    }
    for finding in needed.into_iter().filter_map(|(need, field)| schema::check_needed(need, field, &limit.when, &tools))
    {
        checker.tell(finding, Lean::Narrows);
    }
}

fn check_delegation(written: &pb::Delegation, known: Known<'_>, standing: Standing, report: &mut Report) {
    let Some(compiled) = known.snapshot.delegation(&written.id) else { return };
    let tools: Vec<_> = written.tools.iter().filter_map(|key| known.snapshot.tool(key)).collect();
    let mut checker = Checker { known, role: Role::Constraint, standing, report };
    checker.at("constraints", |it| it.condition(&compiled.constraints, written.constraints.as_ref(), &tools));
}
