//! Random policies over so few fields and values that rules often overlap and contradict each other.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    fixtures::rule,
    policy::{group, test, with},
};

pub const TOOLS: [&str; 2] = ["t0", "t1"];

pub struct Dice(StdRng);

pub fn bundle(rules: &[Value], recorded: &[&str]) -> Value {
    let tools = TOOLS.map(|key| json!({"key": key, "required_capability": "c.a", "record_arguments": recorded}));
    json!({"tools": tools, "agents": [{"name": "a", "capabilities": ["c.a"], "tools": TOOLS}], "rules": rules})
}

/// Each tool with each way that the arguments can matter to a condition.
pub fn every_call() -> Vec<(&'static str, String)> {
    let others = [json!(null), json!("x"), json!("y"), json!("z"), json!(true), json!([1])];
    let values: Vec<_> = (1..=7).map(|halves| json!(f64::from(halves) / 2.0)).chain(others).collect();
    let pairs = values.iter().flat_map(|a| values.iter().map(move |b| json!({"a": a, "n": {"b": b}}).to_string()));
    let all = pairs.chain([r#"{"A": 2}"#.into(), r#"{"a": 2, "n": 1}"#.into(), "{}".into()]);
    all.flat_map(|arguments| TOOLS.map(|tool| (tool, arguments.clone()))).collect()
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())].clone()
    }

    fn test(&mut self) -> Value {
        let field = self.pick(&["arguments.a", "arguments.a", "arguments.n.b"]);
        let when = match self.0.random_range(0..12) {
            0 | 1 => return test("tool.key", self.pick(&["eq", "neq"]), self.pick(&TOOLS).into()),
            2 => return json!({"field": field, "operator": self.pick(&["exists", "not_exists"])}),
            3 => return json!({"field": "arguments.a", "operator": "gt", "value_field": "arguments.n.b"}),
            4 => test(field, self.pick(&["eq", "neq", "starts_with"]), self.pick(&["x", "y"]).into()),
            5 => test(field, self.pick(&["in", "not_in"]), self.pick(&[json!([1, 2]), json!(["x", "y"])])),
            _ => test(field, self.pick(&["eq", "neq", "gt", "gte", "lt", "lte"]), self.pick(&[1, 2, 3]).into()),
        };
        with(when, "optional", self.0.random_bool(0.25))
    }

    pub fn condition(&mut self, depth: usize) -> Value {
        match if depth == 0 { "" } else { self.pick(&["", "", "and", "and", "or", "not"]) } {
            "" => with(self.test(), "as_written", true),
            "not" => group("not", &[self.condition(depth - 1)]),
            operator => group(operator, &[self.condition(depth - 1), self.condition(depth - 1)]),
        }
    }

    /// Only `r2` may be an exception, so that what it lifts is always a restriction.
    pub fn rule(&mut self, id: &str) -> Value {
        let is_exception = id == "r2" && self.0.random_bool(0.7);
        let decision = if is_exception { "ALLOW" } else { self.pick(&["BLOCK", "REQUIRE_APPROVAL"]) };
        let rule = with(rule(id, decision, self.condition(2)), "priority", self.pick(&[0, 1, 2]));
        if is_exception {
            with(rule, "lifts", self.pick(&[json!(["r0"]), json!(["r1"]), json!(["r0", "r1"])]))
        } else {
            rule
        }
    }

    pub fn rules(&mut self) -> Vec<Value> {
        ["r0", "r1", "r2"].map(|id| self.rule(id)).into()
    }
}
