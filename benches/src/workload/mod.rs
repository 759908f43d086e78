//! A fleet, its BLOCK rules, and tool calls with the answers that they must get, in no engine's own form.

pub mod budget;
mod bundle;
mod evaluate;
mod fleet;
pub mod mcp;
mod random;
mod requests;
mod rules;
pub mod shapes;

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, ensure};
use remit::pb::Code;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

pub use self::bundle::{Agent, Bundle, Comparison, Join, Node, Operator, Rule, TEAM};
use self::{evaluate::Evaluator, random::Random};

const REQUESTS: usize = 20_000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Size {
    /// 100 agents, 20 tools, 20 rules
    Small,
    /// 2,000 agents, 200 tools, 500 rules
    Medium,
    /// 50,000 agents, 2,000 tools, 10,000 rules
    Large,
    /// Ten times large
    Huge,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub agent: String,
    pub tool: String,
    pub arguments: Value,
    pub context: Value,
}

#[derive(Clone)]
pub struct Workload {
    pub name: String,
    pub bundle: Bundle,
    pub requests: Vec<Request>,
    /// One for each request.
    pub expected: Vec<Code>,
}

impl Workload {
    pub fn generate(size: Size, seed: u64) -> Self {
        let (agents, tools, rules) = match size {
            Size::Small => (100, 20, 20),
            Size::Medium => (2_000, 200, 500),
            Size::Large => (50_000, 2_000, 10_000),
            Size::Huge => (500_000, 20_000, 100_000),
        };
        let random = &mut Random::new(seed);
        let mut bundle = fleet::generate(random, agents, tools);
        bundle.rules = rules::generate(random, &bundle, rules);
        let evaluator = Evaluator::new(&bundle);
        let requests = requests::generate(random, &bundle, &evaluator, REQUESTS);
        let expected = requests.iter().map(|request| evaluator.code(request)).collect();
        Self { name: format!("{}, seed {seed}", crate::name_of(&size)), bundle, requests, expected }
    }

    pub fn read(dir: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Expected {
            code: String,
        }
        let code = |it: Expected| Code::from_str_name(&it.code).with_context(|| format!("unknown code {:?}", it.code));
        let bundle = read_values(&dir.join("bundle.json"))?.pop().context("bundle.json is empty")?;
        let requests = read_values(&dir.join("requests.jsonl"))?;
        let expected = read_values(&dir.join("expected.jsonl"))?.into_iter().map(code).collect::<Result<Vec<_>>>();
        let expected = expected.context("cannot read expected.jsonl")?;
        ensure!(!requests.is_empty(), "requests.jsonl is empty");
        ensure!(requests.len() == expected.len(), "expected.jsonl must have one line for each of requests.jsonl");
        Ok(Self { name: dir.display().to_string(), bundle, requests, expected })
    }

    pub fn cases(&self) -> impl Iterator<Item = (&Request, Code)> {
        self.requests.iter().zip(self.expected.iter().copied())
    }

    pub fn first_allowed(&self) -> Result<&Request> {
        Ok(self.cases().find(|(_, code)| *code == Code::Allowed).context("no request is allowed")?.0)
    }

    /// The figures that decide how hard the workload is.
    pub fn summary(&self) -> String {
        let Bundle { agents, tools, rules, .. } = &self.bundle;
        let (by_tool, count) = (self.bundle.rules_by_tool(), self.requests.len() as f64);
        let met: usize = self.requests.iter().filter_map(|it| by_tool.get(&*it.tool)).map(Vec::len).sum();
        let mut shares = BTreeMap::<_, f64>::new();
        self.expected.iter().for_each(|code| *shares.entry(code).or_default() += 100.0 / count);
        let shares: Vec<_> = shares.iter().map(|(code, share)| format!("{} {share:.1}%", code.as_str_name())).collect();
        format!(
            "{} agents, {} tools, {} rules, of which {:.1} are in a request's scope; {}",
            agents.len(),
            tools.len(),
            rules.len(),
            met as f64 / count,
            shares.join(", ")
        )
    }
}

fn read_values<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let read = || -> Result<_> {
        Ok(serde_json::Deserializer::from_slice(&fs::read(path)?).into_iter().collect::<Result<_, _>>()?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
