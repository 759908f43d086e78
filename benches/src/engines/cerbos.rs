//! Cerbos over gRPC, with no auth and no log: a resource policy for each tool.
//!
//! Cerbos stores no grants, so each request carries its agent's, and looking them up is not counted. It answers
//! only allow or deny.

use std::{collections::BTreeMap, fs, net::SocketAddr};

use anyhow::Result;
use prost::Message;
use remit::pb::Code;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::protobuf::to_struct;
use crate::{
    Bench,
    load::{Load, Method, Requests, Transport},
    process::{Server, free_address},
    workload::{Agent, Comparison, Operator, Request, Rule, TEAM, Workload},
};

/// How a tool's policy says what is blocked. The `peer-forms` scenario compares them.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// A DENY rule for each BLOCK rule.
    Separate,
    /// One ALLOW rule, whose expression stops at the first reason to refuse.
    Folded,
}

pub const FASTEST: Form = Form::Folded;

const CHECK: &str = "/cerbos.svc.v1.CerbosService/CheckResources";
const DEFAULT_CACHE_SIZE: usize = 1024;
const ACTION: &str = "call";
const ROLE: &str = "agent";
const EFFECT_ALLOW: i32 = 1;
const EFFECT_DENY: i32 = 2;

pub struct Cerbos<'a> {
    pub server: Server,
    address: SocketAddr,
    workload: &'a Workload,
    _dir: TempDir,
}

impl<'a> Cerbos<'a> {
    pub fn start(bench: &Bench<'a>, form: Form) -> Result<Self> {
        let (dir, address, bundle) = (bench.temporary_dir()?, free_address()?, &bench.workload.bundle);
        let (policies, rules) = (dir.path().join("policies"), bundle.rules_by_tool());
        fs::create_dir(&policies)?;
        for (number, tool) in bundle.tools.iter().enumerate() {
            let policy = policy(&tool.key, &tool.required_capability, &rules[&*tool.key], form);
            fs::write(policies.join(format!("{number}.json")), format!("{policy:#}"))?;
        }
        let config = json!({
            "server": {"grpcListenAddr": address, "httpListenAddr": free_address()?, "metricsEnabled": false},
            "storage": {"driver": "disk", "disk": {"directory": policies, "watchForChanges": false}},
            "compile": {"cacheSize": DEFAULT_CACHE_SIZE + bundle.tools.len()},
            "telemetry": {"disabled": true},
        });
        fs::write(dir.path().join("config.yaml"), format!("{config:#}"))?;
        let mut command = bench.command(&bench.paths.cerbos, dir.path());
        command.env("CERBOS_NO_TELEMETRY", "1").args(["server", "--config=config.yaml", "--log-level=error"]);
        let server = Server::spawn(&mut command)?.listening(address)?;
        Ok(Self { server, address, workload: bench.workload, _dir: dir })
    }

    pub fn unary(&self) -> Result<Load> {
        let (agents, nobody) = (self.workload.bundle.agents_by_name(), Agent::default());
        let encode = |it: &Request| check(it, agents.get(&*it.agent).unwrap_or(&&nobody)).encode_to_vec();
        Ok(Load {
            engine: "Cerbos",
            address: self.address,
            transport: Transport::Unary(Method::new(self.address, CHECK, None)?),
            requests: Requests::grpc(self.workload.requests.iter().map(encode)),
            expected: self.workload.expected.clone(),
            agrees,
        })
    }
}

fn policy(tool: &str, capability: &str, rules: &[&Rule], form: Form) -> Value {
    let rule = |effect: &str, expression: String| json!({"actions": [ACTION], "roles": [ROLE], "effect": effect, "condition": {"match": {"expr": expression}}});
    let granted = format!("{} in P.attr.capabilities && {} in P.attr.tools", json!(capability), json!(tool));
    let blocks = rules.iter().map(|rule| rule.body().infix(comparison));
    let rules: Vec<_> = match form {
        Form::Separate => {
            [rule("EFFECT_ALLOW", granted)].into_iter().chain(blocks.map(|it| rule("EFFECT_DENY", it))).collect()
        }
        Form::Folded => vec![rule("EFFECT_ALLOW", blocks.fold(granted, |all, block| format!("{all} && !({block})")))],
    };
    json!({"apiVersion": "api.cerbos.dev/v1", "resourcePolicy": {"resource": tool, "version": "default", "rules": rules}})
}

fn comparison(Comparison { field, operator, value, .. }: &Comparison) -> String {
    let actual = if field == TEAM { "P.attr.team".into() } else { format!("R.attr.{field}") };
    match operator {
        Operator::In => format!("{actual} in {value}"),
        Operator::NotIn => format!("!({actual} in {value})"),
        Operator::StartsWith => format!("{actual}.startsWith({value})"),
        Operator::EndsWith => format!("{actual}.endsWith({value})"),
        _ => format!("{actual} {} {value}", operator.symbol()),
    }
}

fn check(request: &Request, agent: &Agent) -> CheckRequest {
    let grants = json!({"capabilities": agent.capabilities, "tools": agent.tools, "team": agent.labels.team});
    let facts = json!({"arguments": request.arguments, "context": request.context});
    let principal = Principal { id: request.agent.clone(), role: ROLE.into(), attr: to_struct(&grants).fields };
    let resource = Resource { kind: request.tool.clone(), id: "1".into(), attr: to_struct(&facts).fields };
    CheckRequest { principal, entry: Entry { action: ACTION.into(), resource } }
}

fn agrees(reply: &[u8], expected: Code) -> bool {
    let effect = if expected == Code::Allowed { EFFECT_ALLOW } else { EFFECT_DENY };
    CheckResponse::decode(reply).is_ok_and(|reply| reply.result.effects.get(ACTION) == Some(&effect))
}

// The fields in use of Cerbos's messages. A repeated field with one item is encoded as a single one is.

#[derive(Message)]
struct CheckRequest {
    #[prost(message, required, tag = "3")]
    principal: Principal,
    #[prost(message, required, tag = "4")]
    entry: Entry,
}

#[derive(Message)]
struct Principal {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "3")]
    role: String,
    #[prost(btree_map = "string, message", tag = "4")]
    attr: BTreeMap<String, prost_types::Value>,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    action: String,
    #[prost(message, required, tag = "2")]
    resource: Resource,
}

#[derive(Message)]
struct Resource {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "3")]
    id: String,
    #[prost(btree_map = "string, message", tag = "4")]
    attr: BTreeMap<String, prost_types::Value>,
}

#[derive(Message)]
struct CheckResponse {
    #[prost(message, required, tag = "2")]
    result: CheckResult,
}

#[derive(Message)]
struct CheckResult {
    #[prost(btree_map = "string, int32", tag = "2")]
    effects: BTreeMap<String, i32>,
}
