//! The compiled engine and its rule index agree with the naive evaluator, on seeded random policies.

use std::collections::{BTreeMap, BTreeSet};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use remit::{
    Call, Snapshot,
    internals::{
        engine::ApiKey,
        policy::{Transaction, entries},
    },
    pb,
};
use serde_json::{Value, json};

use crate::{naive, policy::*, support::from_json};

const TOOLS: [(&str, &str); 4] = [("t0", "c.a"), ("t1", "c.a"), ("t2", "c.b"), ("t3", "c.c")];
/// Name, workspace, team and capabilities.
const AGENTS: [(&str, &str, &str, &[&str]); 3] = [
    ("a0", "eu", "red", &["c.a", "c.b", "c.c"]),
    ("a1", "us", "", &["c.a", "c.b", "c.c"]),
    ("a2", "", "Red", &["c.a"]),
];
const TEXT_FIELDS: [(&str, &[&str]); 5] = [
    ("tool.key", &["t0", "t1", "t2", "t3", "T1", "t"]),
    ("capability", &["c.a", "c.b", "c.c", "C.A"]),
    ("agent.name", &["a0", "a1", "a2", "A0"]),
    ("agent.workspace_id", &["eu", "us", ""]),
    ("agent.labels.team", &["red", "Red", ""]),
];
const PATHS: [&str; 7] = ["a", "b", "a.b", "a[any]", "a[all]", "b[any].a", "b[all].a[any]"];
const WORDS: [&str; 6] = ["", "x", "X", "xé", "XÉ", "éx"];

fn registry() -> Snapshot {
    let tools = TOOLS.map(|(key, capability)| json!({"key": key, "required_capability": capability}));
    let agents = AGENTS.map(|(name, workspace, team, capabilities)| {
        let labels = if team.is_empty() { json!({}) } else { json!({"team": team}) };
        let tools = TOOLS.map(|(key, _)| key);
        json!({"name": name, "workspace_id": workspace, "labels": labels, "capabilities": capabilities, "tools": tools})
    });
    compile(&json!({"tools": tools, "agents": agents})).unwrap().snapshot
}

struct Dice(StdRng);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn some<T>(&mut self, least: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..least + self.below(3)).map(|_| make(self)).collect()
    }

    fn number(&mut self) -> Value {
        match self.below(3) {
            // On both sides of the edges of a sieve's classes, and past its first and last.
            0 => self.pick(&[-9.0, 0.25, 0.5, 0.75, 2.0, 2.9, 3.0, 3.1, 4.0, 1e9, 2e9, 1e12]).into(),
            _ => self.pick(&[json!(-1), json!(0), json!(1), json!(1.0), json!(1.5)]),
        }
    }

    fn value(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 6 } else { 11 }) {
            0 => self.pick(&[Value::Null, json!(true), json!(false)]),
            1..=3 => self.number(),
            4 | 5 => self.pick(&WORDS).into(),
            6..=8 => self.some(0, |dice| dice.value(depth - 1)).into(),
            _ => self.object(depth - 1),
        }
    }

    fn object(&mut self, depth: usize) -> Value {
        let keys: Vec<_> =
            [("a", 8), ("b", 8), ("A", 1)].into_iter().filter(|(_, odds)| self.below(10) < *odds).collect();
        keys.into_iter().map(|(key, _)| (key, self.value(depth))).collect()
    }

    fn text_test(&mut self, field: &str, words: &[&str]) -> Value {
        let plain = self.pick(&["eq", "eq", "eq", "in", "in", "contains", "starts_with", "ends_with", "exists"]);
        let operator = match (self.below(4), plain) {
            (0, "eq") => "neq".into(),
            (0, _) => format!("not_{plain}"),
            _ => plain.into(),
        };
        let value = match plain {
            "exists" => return json!({"field": field, "operator": operator, "as_written": true}),
            "in" => self.some(1, |dice| dice.pick(words)).into(),
            _ => self.pick(words).into(),
        };
        with(with(test(field, &operator, value), "as_written", true), "ignore_case", self.below(5) == 0)
    }

    fn argument_test(&mut self) -> Value {
        let field = format!("arguments.{}", self.pick(&PATHS));
        let when = match self.below(8) {
            0..=2 => self.text_test(&field, &WORDS),
            3 => test(&field, self.pick(&["in", "not_in"]), self.some(1, Self::number).into()),
            4 => test(&field, self.pick(&["eq", "neq"]), json!(true)),
            _ => test(&field, self.pick(&["eq", "neq", "gt", "gte", "lt", "lte", "contains"]), self.number()),
        };
        let optional = when.get("value").is_some() && self.below(2) == 0;
        with(when, "optional", optional)
    }

    fn condition(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 8 } else { 16 }) {
            0..=4 => {
                let (field, words) = self.pick(&TEXT_FIELDS);
                self.text_test(field, words)
            }
            5 => test("agent.capabilities", self.pick(&["contains", "not_contains"]), self.pick(&TOOLS).1.into()),
            6 | 7 => self.argument_test(),
            8 => group("not", &[self.condition(depth - 1)]),
            9 | 10 => group("or", &self.some(1, |dice| dice.condition(depth - 1))),
            _ => group("and", &self.some(2, |dice| dice.condition(depth - 1))),
        }
    }

    fn rule(&mut self, id: &str, others: &BTreeMap<String, Value>) -> Value {
        let restrictions = others.iter().filter(|(other, rule)| *other != id && rule["then"]["decision"] != "ALLOW");
        let lifts: Vec<_> = restrictions.map(|(id, _)| id).filter(|_| self.below(3) > 0).collect();
        let decision = self.pick(&["BLOCK", "REQUIRE_APPROVAL", "ALLOW"][..if lifts.is_empty() { 2 } else { 3 }]);
        let rule = json!({
            "id": id, "priority": self.pick(&[-1, 0, 0, 7]), "enabled": self.below(10) > 0, "shadow": self.below(10) == 0,
            "then": {"decision": decision}, "lifts": if decision == "ALLOW" { lifts } else { Vec::new() },
        });
        if self.below(40) == 0 { rule } else { with(rule, "when", self.condition(2)) }
    }
}

#[test]
fn conditions_on_arguments_agree() {
    let mut seen = BTreeSet::new();
    for seed in 0..600 {
        let mut dice = Dice(StdRng::seed_from_u64(seed));
        let when = dice.argument_test();
        let mut row = |_| {
            let arguments = dice.object(3);
            (arguments.to_string(), naive::evaluate(&when, &json!({"arguments": arguments})))
        };
        let rows: Vec<_> = (0..40).map(&mut row).collect();
        assert_truths(&when, &rows);
        seen.extend(rows.iter().map(|(_, truth)| *truth));
    }
    assert_eq!(seen.len(), 3);
}

#[test]
fn decisions_agree_after_each_put_and_delete() {
    let (registry, mut seen) = (registry(), BTreeSet::new());
    for seed in 0..60 {
        let mut dice = Dice(StdRng::seed_from_u64(seed));
        let (mut snapshot, mut rules) = (registry.clone(), BTreeMap::new());
        for _ in 0..30 {
            let id = format!("r{}", dice.below(12));
            let written = Transaction::run(&snapshot, &ApiKey::system(), NOW, |transaction| {
                if dice.below(2) == 0 && rules.remove(&id).is_some() {
                    return entries::delete::<pb::Rule>(transaction, from_json(&json!({"id": id}))).map(drop);
                }
                let rule = dice.rule(&id, &rules);
                rules.insert(id.clone(), rule);
                entries::put::<pb::Rule>(transaction, from_json(&json!({"rule": rules[&id]}))).map(drop)
            });
            snapshot = written.unwrap_or_else(|error| panic!("seed {seed}: {error} in {}", rules[&id])).1.snapshot;
            if rules.get(&id).is_none_or(|rule| rule["then"]["decision"] == "ALLOW") {
                for rule in rules.values_mut() {
                    rule["lifts"].as_array_mut().unwrap().retain(|lifted| *lifted != id);
                }
            }

            for (agent, workspace, team, capabilities) in AGENTS {
                for (tool, capability) in TOOLS {
                    let facts = json!({
                        "tool.key": tool, "capability": capability, "agent.name": agent, "agent.workspace_id": workspace,
                        "agent.labels.team": team, "agent.capabilities": capabilities, "arguments": dice.object(2),
                    });
                    let arguments = facts["arguments"].to_string();
                    let answer = remit::decide(&snapshot, &Call { agent, tool, ..refund(&arguments) }, NOW).answer;
                    let expected = naive::decide(rules.values(), &facts);
                    assert_eq!(
                        (answer.code, answer.rule_id),
                        expected,
                        "seed {seed}: {facts} against {}",
                        json!(rules)
                    );
                    seen.insert(answer.code);
                }
            }
        }
    }
    assert_eq!(seen.len(), 5, "the policies reach only {seen:?}");
}
