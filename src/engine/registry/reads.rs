//! Which parts of the registry the policy reads.
//!
//! A new label widens access only if some rule, limit or delegation reads that label. These counts answer that for a
//! write without a scan of every condition.

use crate::{
    engine::Map,
    model::{
        condition::{
            Condition, Test,
            comparison::Comparison,
            field::{Field, ListField, Root, TextField},
        },
        limit::{Limit, Per},
        names::ids::Name,
        rule::{Effect, Rule},
    },
};

/// Something that a write can change, and that can give a call a milder answer when it does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    Label(Name),
    Workspace,
    Environment,
    ToolRisk,
    GrantRisk,
    GrantConfig,
    /// Whether a call is delegated, or by whom.
    Delegation,
    /// Which session a call is in.
    Session,
    MoreCapabilities,
    FewerCapabilities,
    MoreMarks,
    FewerMarks,
}

/// How many times each input is read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reads(Map<Input, usize>);

impl Reads {
    pub(crate) fn add(&mut self, inputs: Vec<Input>) {
        for input in inputs {
            *self.0.entry(input).or_default() += 1;
        }
    }

    pub(crate) fn subtract(&mut self, inputs: Vec<Input>) {
        for input in inputs {
            if let Some(count @ 2..) = self.0.remove(&input) {
                self.0.insert(input, count - 1);
            }
        }
    }

    pub(crate) fn has(&self, input: &Input) -> bool {
        self.0.contains_key(input)
    }
}

pub(crate) fn of_rule(rule: &Rule) -> Vec<Input> {
    let mut inputs = Vec::new();
    read_condition(&rule.when, rule.rank.effect == Effect::Allow, &mut inputs);
    inputs
}

pub(crate) fn of_limit(limit: &Limit) -> Vec<Input> {
    let mut inputs = Vec::new();
    read_condition(&limit.when, false, &mut inputs);
    for (_, per) in &limit.per {
        match per {
            Per::Field(field) => read_field(field, &mut inputs),
            Per::Session => inputs.push(Input::Session),
            Per::Everyone => {}
        }
    }
    if let Some(sum) = &limit.sum {
        read_root(sum.root, &mut inputs);
    }
    inputs
}

/// For a delegation's constraints, which permit a call when they are true.
pub(crate) fn of_constraints(constraints: &Condition) -> Vec<Input> {
    let mut inputs = Vec::new();
    read_condition(constraints, true, &mut inputs);
    inputs
}

/// `milder` is the result of `condition` that gives the milder answer.
fn read_condition(condition: &Condition, milder: bool, inputs: &mut Vec<Input>) {
    match condition {
        Condition::And(children) | Condition::Or(children) => {
            for child in children {
                read_condition(child, milder, inputs);
            }
        }
        Condition::Not(child) => read_condition(child, !milder, inputs),
        // A list that contains something still does when it grows, so only one direction can be the milder.
        Condition::Test(Test { field: Field::List(list), comparison: Comparison::Contains(_), negated, .. }) => {
            let (more, fewer) = directions(*list);
            inputs.push(if *negated == milder { fewer } else { more });
        }
        Condition::Test(test) => {
            for field in test.fields() {
                read_field(field, inputs);
            }
        }
    }
}

fn directions(list: ListField) -> (Input, Input) {
    match list {
        ListField::AgentCapabilities | ListField::AuthorityCapabilities => {
            (Input::MoreCapabilities, Input::FewerCapabilities)
        }
        ListField::Marks => (Input::MoreMarks, Input::FewerMarks),
    }
}

fn read_field(field: &Field, inputs: &mut Vec<Input>) {
    match field {
        Field::Text(text) => inputs.extend(text_input(text)),
        Field::List(list) | Field::Each(list, _) => inputs.extend(<[Input; 2]>::from(directions(*list))),
        Field::Delegated => inputs.push(Input::Delegation),
        Field::Open(open) => read_root(open.root, inputs),
        Field::Hour => {}
    }
}

fn read_root(root: Root, inputs: &mut Vec<Input>) {
    match root {
        Root::GrantConfig => inputs.push(Input::GrantConfig),
        Root::Arguments | Root::Context => {}
    }
}

fn text_input(field: &TextField) -> Option<Input> {
    match field {
        TextField::Label(key) => Some(Input::Label(key.clone())),
        TextField::Workspace => Some(Input::Workspace),
        TextField::Environment => Some(Input::Environment),
        TextField::ToolRisk => Some(Input::ToolRisk),
        TextField::GrantRisk => Some(Input::GrantRisk),
        TextField::Delegator => Some(Input::Delegation),
        // Giving a tool another capability widens whether or not anything reads it.
        TextField::Capability => None,
        // No write changes these.
        TextField::AgentId | TextField::AgentName | TextField::ToolKey | TextField::McpServer | TextField::Weekday => {
            None
        }
    }
}
