//! OPA over HTTP, with no auth and no log. Grants are data, keyed for lookup, and rules are Rego.

use std::{fmt::Write, fs, net::SocketAddr};

use anyhow::Result;
use remit::pb::Code;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::{
    Bench,
    load::{self, Load, Transport},
    process::{Server, free_address},
    workload::{Bundle, Comparison, Join, Node, Operator, TEAM, Workload},
};

/// How a request finds the rules for its tool. The `peer-forms` scenario compares them.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// Each starts with a test of the tool, which OPA's rule index sees.
    Indexed,
    /// Each tool has a rule set of its own, found by name.
    Keyed,
}

pub const FASTEST: Form = Form::Keyed;
/// More connections only make it slower.
pub const IN_FLIGHT: usize = 32;

const STAGES: &str = r#"package bench

team := data.agents[input.agent].team

code := "AGENT_UNKNOWN" if not data.agents[input.agent].team
else := "TOOL_UNKNOWN" if not data.tools[input.tool]
else := "CAPABILITY_NOT_GRANTED" if not data.agents[input.agent].capabilities[data.tools[input.tool]]
else := "TOOL_NOT_AUTHORIZED" if not data.agents[input.agent].tools[input.tool]
else := "POLICY_BLOCKED" if blocked
else := "ALLOWED"

"#;

/// A folder that holds the policy and its data.
pub struct Installed(TempDir);

pub struct Opa<'a> {
    pub server: Server,
    address: SocketAddr,
    workload: &'a Workload,
}

impl Installed {
    pub fn new(bench: &Bench<'_>, form: Form) -> Result<Self> {
        let dir = bench.temporary_dir()?;
        fs::write(dir.path().join("data.json"), data(&bench.workload.bundle).to_string())?;
        fs::write(dir.path().join("policy.rego"), policy(&bench.workload.bundle, form)?)?;
        Ok(Self(dir))
    }

    pub fn start<'a>(&'a self, bench: &Bench<'a>) -> Result<Opa<'a>> {
        self.start_with(bench, &[])
    }

    pub fn start_with<'a>(&'a self, bench: &Bench<'a>, flags: &[&str]) -> Result<Opa<'a>> {
        let address = free_address()?;
        let mut command = bench.command(&bench.paths.opa, self.0.path());
        command.args(["run", "--server", "--skip-version-check", "--log-level", "error"]).args(flags);
        command.args(["--addr", &address.to_string(), "policy.rego", "data.json"]);
        Ok(Opa { server: Server::spawn(&mut command)?.listening(address)?, address, workload: bench.workload })
    }
}

impl Opa<'_> {
    /// Through the v0 API, which has no envelope around the input or the result.
    pub fn http(&self) -> Load {
        let post = |request| load::post(self.address, "/v0/data/bench/code", None, &json!(request).to_string());
        Load {
            engine: "OPA",
            address: self.address,
            transport: Transport::Http,
            requests: self.workload.requests.iter().map(post).collect(),
            expected: self.workload.expected.clone(),
            agrees: |reply, code: Code| serde_json::from_slice::<&str>(reply).is_ok_and(|it| it == code.as_str_name()),
        }
    }
}

fn data(bundle: &Bundle) -> Value {
    let set = |names: &[String]| names.iter().map(|name| (name.clone(), Value::Bool(true))).collect::<Map<_, _>>();
    let agents = bundle.agents.iter().map(|it| {
        (&it.name, json!({"team": it.labels.team, "capabilities": set(&it.capabilities), "tools": set(&it.tools)}))
    });
    let tools = bundle.tools.iter().map(|tool| (&tool.key, &*tool.required_capability));
    Value::from_iter([("agents", Value::from_iter(agents)), ("tools", Value::from_iter(tools))])
}

fn policy(bundle: &Bundle, form: Form) -> Result<String> {
    let mut policy = STAGES.to_owned();
    for body in bundle.enabled_rules().filter(|rule| rule.scope().is_none()).flat_map(|rule| bodies(&rule.when)) {
        writeln!(policy, "blocked if {{ {body} }}")?;
    }
    if let Form::Keyed = form {
        writeln!(policy, "blocked if blocked_for[input.tool]")?;
    }
    // A capability's rules are repeated for each of its tools, since the index cannot follow a lookup in the data.
    for (tool, rules) in bundle.rules_by_tool() {
        for body in rules.iter().filter(|rule| rule.scope().is_some()).flat_map(|rule| bodies(&rule.body())) {
            match form {
                Form::Indexed => writeln!(policy, "blocked if {{ input.tool == {}; {body} }}", json!(tool))?,
                Form::Keyed => writeln!(policy, "blocked_for[{}] if {{ {body} }}", json!(tool))?,
            }
        }
    }
    Ok(policy)
}

/// Rego has no `or`: the node holds if any of these conjunctions does.
fn bodies(node: &Node) -> Vec<String> {
    let conjoin = |left: Vec<String>, right: Vec<String>| {
        left.iter().flat_map(|left| right.iter().map(move |right| format!("{left}; {right}"))).collect()
    };
    match node {
        Node::Condition(it) => vec![comparison(it)],
        Node::Group { operator: Join::Or, children, .. } => children.iter().flat_map(bodies).collect(),
        Node::Group { children, .. } => children.iter().map(bodies).reduce(conjoin).unwrap_or(vec!["true".into()]),
    }
}

fn comparison(Comparison { field, operator, value, .. }: &Comparison) -> String {
    let actual = if field == TEAM { "team".into() } else { format!("input.{field}") };
    let set = || format!("{{{}}}", value.to_string().trim_matches(['[', ']']));
    match operator {
        Operator::In => format!("{actual} in {}", set()),
        Operator::NotIn => format!("not {actual} in {}", set()),
        Operator::StartsWith => format!("startswith({actual}, {value})"),
        Operator::EndsWith => format!("endswith({actual}, {value})"),
        _ => format!("{actual} {} {value}", operator.symbol()),
    }
}
