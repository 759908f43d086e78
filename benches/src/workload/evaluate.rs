//! The answers that every engine is held to, worked out plainly and with none of Remit's code.

use std::collections::{BTreeMap, HashMap};

use remit::pb::Code;
use serde_json::{Value, json};

use super::{Agent, Bundle, Comparison, Join, Node, Operator, Request, Rule, bundle::Tool};

pub struct Evaluator<'a> {
    agents: HashMap<&'a str, &'a Agent>,
    tools: HashMap<&'a str, &'a Tool>,
    rules: BTreeMap<&'a str, Vec<&'a Rule>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(bundle: &'a Bundle) -> Self {
        let tools = bundle.tools.iter().map(|tool| (&*tool.key, tool)).collect();
        Self { agents: bundle.agents_by_name(), tools, rules: bundle.rules_by_tool() }
    }

    pub fn code(&self, request: &Request) -> Code {
        let Some(agent) = self.agents.get(&*request.agent) else { return Code::AgentUnknown };
        let Some(tool) = self.tools.get(&*request.tool) else { return Code::ToolUnknown };
        if !agent.capabilities.contains(&tool.required_capability) {
            return Code::CapabilityNotGranted;
        }
        if !agent.tools.contains(&tool.key) {
            return Code::ToolNotAuthorized;
        }
        let facts = json!({
            "agent": {"name": agent.name, "labels": agent.labels},
            "tool": tool,
            "capability": tool.required_capability,
            "arguments": request.arguments,
            "context": request.context,
        });
        let is_blocked = self.rules[&*tool.key].iter().any(|rule| holds(&rule.when, &facts));
        if is_blocked { Code::PolicyBlocked } else { Code::Allowed }
    }
}

fn holds(node: &Node, facts: &Value) -> bool {
    match node {
        Node::Group { operator: Join::And, children, .. } => children.iter().all(|child| holds(child, facts)),
        Node::Group { operator: Join::Or, children, .. } => children.iter().any(|child| holds(child, facts)),
        Node::Condition(Comparison { field, operator, value, .. }) => {
            compare(field.split('.').fold(facts, |facts, name| &facts[name]), *operator, value)
        }
    }
}

fn compare(actual: &Value, operator: Operator, value: &Value) -> bool {
    let is_listed = || value.as_array().is_some_and(|list| list.contains(actual));
    let texts = actual.as_str().zip(value.as_str());
    match operator {
        Operator::Eq => actual == value,
        Operator::Neq => actual != value,
        Operator::Gt => actual.as_f64() > value.as_f64(),
        Operator::Gte => actual.as_f64() >= value.as_f64(),
        Operator::Lt => actual.as_f64() < value.as_f64(),
        Operator::Lte => actual.as_f64() <= value.as_f64(),
        Operator::In => is_listed(),
        Operator::NotIn => !is_listed(),
        Operator::StartsWith => texts.is_some_and(|(text, start)| text.starts_with(start)),
        Operator::EndsWith => texts.is_some_and(|(text, end)| text.ends_with(end)),
        Operator::Matches | Operator::PathWithin | Operator::HostIn => {
            unreachable!("these only restate rules whose answers are known")
        }
    }
}
