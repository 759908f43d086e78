//! The part of Remit's bundle format that every peer can also express.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The only field that is about the agent. The others are in the request, or say which tools a rule is for.
pub const TEAM: &str = "agent.labels.team";
pub const TOOL: &str = "tool.key";
pub const CAPABILITY: &str = "capability";

#[derive(Clone, Serialize, Deserialize)]
pub struct Bundle {
    pub capabilities: Vec<Capability>,
    pub tools: Vec<Tool>,
    pub agents: Vec<Agent>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Capability {
    pub id: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tool {
    pub key: String,
    pub required_capability: String,
    /// Only in a shape, which no peer is given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_schema: Option<Value>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Agent {
    pub name: String,
    pub capabilities: Vec<String>,
    pub tools: Vec<String>,
    pub labels: Labels,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Labels {
    pub team: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    pub id: String,
    pub name: String,
    pub priority: i32,
    pub enabled: bool,
    pub when: Node,
    pub then: Effect,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "UPPERCASE")]
pub enum Effect {
    Block { reason: String },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Node {
    Condition(Comparison),
    Group { id: String, operator: Join, children: Vec<Node> },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Comparison {
    pub id: String,
    pub field: String,
    pub operator: Operator,
    pub value: Value,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Join {
    And,
    Or,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Eq,
    Neq,
    Gt,
    Gte,
    Lt,
    Lte,
    In,
    NotIn,
    StartsWith,
    EndsWith,
    // Only in shapes, which no peer is given.
    Matches,
    PathWithin,
    HostIn,
}

impl Bundle {
    pub fn agents_by_name(&self) -> HashMap<&str, &Agent> {
        self.agents.iter().map(|agent| (&*agent.name, agent)).collect()
    }

    pub fn tools_by_capability(&self) -> HashMap<&str, Vec<&str>> {
        let mut tools = HashMap::<_, Vec<_>>::new();
        self.tools.iter().for_each(|tool| tools.entry(&*tool.required_capability).or_default().push(&*tool.key));
        tools
    }

    pub fn enabled_rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.enabled)
    }

    /// For each tool, the enabled rules that have it in their scope or have no scope.
    pub fn rules_by_tool(&self) -> BTreeMap<&str, Vec<&Rule>> {
        let tools_of = self.tools_by_capability();
        let mut rules: BTreeMap<_, _> = self.tools.iter().map(|tool| (&*tool.key, Vec::new())).collect();
        for rule in self.enabled_rules() {
            let keys: Vec<&str> = match rule.scope() {
                None => rules.keys().copied().collect(),
                Some(scope) if scope.field == TOOL => scope.names().collect(),
                Some(scope) => scope.names().filter_map(|id| tools_of.get(id)).flatten().copied().collect(),
            };
            keys.into_iter().for_each(|key| rules.get_mut(key).into_iter().for_each(|rules| rules.push(rule)));
        }
        rules
    }
}

impl Rule {
    /// The leading condition that confines the rule to some tools or capabilities.
    pub fn scope(&self) -> Option<&Comparison> {
        let Node::Group { operator: Join::And, children, .. } = &self.when else { return None };
        let Node::Condition(first) = children.first()? else { return None };
        let selects = matches!(first.operator, Operator::Eq | Operator::In);
        (selects && [TOOL, CAPABILITY].contains(&&*first.field)).then_some(first)
    }

    /// What is left to test once the scope is known to hold.
    pub fn body(&self) -> Node {
        match &self.when {
            Node::Group { children, .. } if self.scope().is_some() => Node::group(Join::And, children[1..].to_vec()),
            when => when.clone(),
        }
    }
}

impl Comparison {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.value.as_array().map_or(std::slice::from_ref(&self.value), Vec::as_slice).iter().filter_map(Value::as_str)
    }
}

impl Node {
    pub fn condition(field: &str, operator: Operator, value: impl Into<Value>) -> Self {
        Self::Condition(Comparison { id: String::new(), field: field.into(), operator, value: value.into() })
    }

    pub fn group(operator: Join, children: Vec<Self>) -> Self {
        Self::Group { id: String::new(), operator, children }
    }

    pub fn edit_comparisons(&mut self, edit: &mut impl FnMut(&mut Comparison)) {
        match self {
            Self::Condition(comparison) => edit(comparison),
            Self::Group { children, .. } => children.iter_mut().for_each(|child| child.edit_comparisons(edit)),
        }
    }

    /// As an expression with `&&` and `||`, which CEL and Cedar share.
    pub fn infix(&self, comparison: fn(&Comparison) -> String) -> String {
        match self {
            Self::Condition(it) => comparison(it),
            Self::Group { operator, children, .. } => {
                let parts: Vec<_> = children.iter().map(|child| child.infix(comparison)).collect();
                format!("({})", parts.join(if *operator == Join::And { " && " } else { " || " }))
            }
        }
    }
}

impl Operator {
    /// For the operators that every peer writes the same way.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Eq => "==",
            Self::Neq => "!=",
            Self::Gt => ">",
            Self::Gte => ">=",
            Self::Lt => "<",
            Self::Lte => "<=",
            _ => unreachable!("each peer has its own form"),
        }
    }
}
