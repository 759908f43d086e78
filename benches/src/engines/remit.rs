//! Remit with its defaults, so with auth and the decision log on. It is asked with a key that may only decide.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::Result;
use prost::Message;
use remit::{
    BundleFiles, MAX_BUNDLE_BYTES, Settings, Snapshot,
    client::{Authorized, Client},
    pb::{self, Code, admin_service_client::AdminServiceClient},
};
use serde_json::Value;
use tempfile::TempDir;

use super::protobuf::to_struct;
use crate::{
    Bench,
    load::{Load, Method, Requests, Transport},
    process::Server,
    workload::{Request, Workload},
};

pub const UNARY: &str = "/remit.v1.DecideService/Decide";
pub const STREAM: &str = "/remit.v1.DecideService/DecideStream";

pub type Admin = AdminServiceClient<Authorized>;
/// How a request is put to Remit.
pub type Form = fn(&Request) -> pb::DecideRequest;

pub fn json_arguments(request: &Request) -> pb::DecideRequest {
    pb::DecideRequest { arguments_json: request.arguments.to_string(), ..without_arguments(request) }
}

pub fn struct_arguments(request: &Request) -> pb::DecideRequest {
    pb::DecideRequest { arguments: Some(to_struct(&request.arguments)), ..without_arguments(request) }
}

fn without_arguments(Request { agent, tool, context, .. }: &Request) -> pb::DecideRequest {
    let context = Some(to_struct(context));
    pb::DecideRequest { agent: agent.clone(), tool: tool.clone(), context, ..Default::default() }
}

pub fn encode(workload: &Workload, form: Form) -> Requests {
    Requests::grpc(workload.requests.iter().map(|request| form(request).encode_to_vec()))
}

pub const ABOVE_ANY_AMOUNT: u64 = 1_000_000_000;

/// Replaces the one rule that is not the workload's, to block calls of `tool` from `least` upwards.
pub fn amount_rule(tool: &str, least: u64) -> pb::RuleRequest {
    let condition = |field: &str, operator: &str, value: Value| pb::Condition {
        kind: "condition".into(),
        field: field.into(),
        operator: operator.into(),
        value_json: value.to_string(),
        ..Default::default()
    };
    let children = vec![condition("tool.key", "eq", tool.into()), condition("arguments.amount", "gte", least.into())];
    let when = Some(pb::Condition { kind: "group".into(), operator: "and".into(), children, ..Default::default() });
    let then = Some(pb::Effect { decision: pb::Decision::Block.into(), reason: "The amount is too high.".into() });
    let rule = Some(pb::Rule { name: "Amount".into(), when, then, ..Default::default() });
    pb::RuleRequest { id: "amount".into(), rule, ..Default::default() }
}

/// For deciding in process.
pub fn compile(bench: &Bench<'_>) -> Result<Snapshot> {
    let dir = bench.temporary_dir()?;
    let files = BundleFiles::read(&write_bundle(bench.workload, dir.path())?, MAX_BUNDLE_BYTES)?;
    Ok(files.compile(Settings::default())?.snapshot)
}

fn write_bundle(workload: &Workload, dir: &Path) -> Result<PathBuf> {
    let path = dir.join("bundle.json");
    fs::write(&path, serde_json::to_vec(&workload.bundle)?)?;
    Ok(path)
}

/// A data directory that holds the workload's bundle, and a key to decide with.
pub struct Installed {
    dir: TempDir,
    decide_key: String,
}

pub struct Remit<'a> {
    pub server: Server,
    address: SocketAddr,
    installed: &'a Installed,
    workload: &'a Workload,
}

impl Installed {
    pub async fn new(bench: &Bench<'_>) -> Result<Self> {
        let mut installed = Self { dir: bench.temporary_dir()?, decide_key: String::new() };
        let bundle = write_bundle(bench.workload, installed.dir.path())?;
        let remit = installed.serve(bench, &["--bundle", &bundle.to_string_lossy()])?;
        let key = pb::ApiKey { name: "bench".into(), scopes: vec!["decide".into()], ..Default::default() };
        let created =
            remit.admin()?.create_api_key(pb::ApiKeyRequest { api_key: Some(key), ..Default::default() }).await?;
        remit.server.stop().await?;
        installed.decide_key = created.into_inner().secret;
        Ok(installed)
    }

    /// Starts from the store alone.
    pub fn start<'a>(&'a self, bench: &Bench<'a>) -> Result<Remit<'a>> {
        self.serve(bench, &[])
    }

    fn serve<'a>(&'a self, bench: &Bench<'a>, flags: &[&str]) -> Result<Remit<'a>> {
        let mut command = bench.command(&bench.paths.remit, self.dir.path());
        command.args(["serve", "--data-dir", "data", "--listen", "127.0.0.1:0", "--log-format", "json"]).args(flags);
        let mut server = Server::spawn(&mut command)?;
        let ready = server.wait_for(|output| {
            output.lines().flat_map(serde_json::from_str::<Value>).find(|line| line["message"] == "ready")
        })?;
        let address = serde_json::from_value(ready["grpc"].clone())?;
        Ok(Remit { server, address, installed: self, workload: bench.workload })
    }
}

impl Remit<'_> {
    pub fn stream(&self, form: Form) -> Result<Load> {
        Ok(self.load(Transport::Stream(self.method(STREAM)?), form))
    }

    pub fn unary(&self, form: Form) -> Result<Load> {
        Ok(self.load(Transport::Unary(self.method(UNARY)?), form))
    }

    pub fn admin(&self) -> Result<Admin> {
        let key = fs::read_to_string(self.installed.dir.path().join("data/admin.key"))?;
        Ok(Client::new(&self.address.to_string(), &key)?.admin())
    }

    /// With the key that may only decide.
    pub fn client(&self) -> Result<Client> {
        Ok(Client::new(&self.address.to_string(), &self.installed.decide_key)?)
    }

    fn method(&self, path: &str) -> Result<Method> {
        Method::new(self.address, path, Some(&self.installed.decide_key))
    }

    fn load(&self, transport: Transport, form: Form) -> Load {
        let (requests, expected) = (encode(self.workload, form), self.workload.expected.clone());
        Load { engine: "Remit", address: self.address, transport, requests, expected, agrees }
    }
}

/// A `DecideResponse` without its text, so that reading one allocates nothing.
#[derive(Message)]
struct Outcome {
    #[prost(enumeration = "pb::Decision", tag = "2")]
    decision: i32,
    #[prost(enumeration = "Code", tag = "3")]
    code: i32,
}

fn agrees(reply: &[u8], expected: Code) -> bool {
    let decision = if expected == Code::Allowed { pb::Decision::Allow } else { pb::Decision::Block };
    Outcome::decode(reply).is_ok_and(|outcome| outcome.code() == expected && outcome.decision() == decision)
}
