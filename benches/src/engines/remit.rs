//! Remit with its defaults, so with auth and the decision log on. It is asked with a key that may only decide.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use prost::Message;
use remit::{
    BundleFiles, MAX_BUNDLE_BYTES, Settings, Snapshot,
    client::{Authorized, Client},
    pb::{self, Code, admin_service_client::AdminServiceClient},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::protobuf::to_struct;
use crate::{
    Bench,
    load::{self, Load, Method, Requests, Transport},
    process::Server,
    workload::{Request, Workload},
};

pub const ANY_PORT: &str = "127.0.0.1:0";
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
    let files = BundleFiles::read(&write_bundle(&bench.workload.bundle, dir.path())?, MAX_BUNDLE_BYTES)?;
    Ok(files.compile(Settings::default())?.snapshot)
}

pub fn write_bundle(bundle: &impl Serialize, dir: &Path) -> Result<PathBuf> {
    let path = dir.join("bundle.json");
    fs::write(&path, serde_json::to_vec(bundle)?)?;
    Ok(path)
}

/// A data directory that holds a bundle, and the keys to use it with.
pub struct Installed {
    dir: TempDir,
    /// Given at every start.
    flags: Vec<String>,
    admin_key: String,
    decide_key: String,
}

pub struct Remit<'a> {
    pub server: Server,
    address: SocketAddr,
    /// The line of its log that has its addresses.
    ready: Value,
    installed: &'a Installed,
    bench: Bench<'a>,
}

impl Installed {
    pub async fn new(bench: &Bench<'_>) -> Result<Self> {
        Self::holding(bench, &bench.workload.bundle, &[]).await
    }

    pub async fn holding(bench: &Bench<'_>, bundle: &impl Serialize, flags: &[&str]) -> Result<Self> {
        let (dir, flags) = (bench.temporary_dir()?, flags.iter().map(|&flag| flag.into()).collect());
        let mut installed = Self { dir, flags, admin_key: String::new(), decide_key: String::new() };
        let bundle = write_bundle(bundle, installed.dir.path())?;
        let remit = installed.serve(bench, &["--bundle", &bundle.to_string_lossy()])?;
        let admin_key = fs::read_to_string(installed.dir.path().join("data/admin.key"))?.trim().to_owned();
        let mut admin = Client::new(&remit.address.to_string(), &admin_key)?.admin();
        let key = pb::ApiKey { name: "bench".into(), scopes: vec!["decide".into()], ..Default::default() };
        let created = admin.create_api_key(pb::ApiKeyRequest { api_key: Some(key), ..Default::default() }).await?;
        remit.server.stop().await?;
        (installed.admin_key, installed.decide_key) = (admin_key, created.into_inner().secret);
        Ok(installed)
    }

    /// Another data directory, for a store that servers share.
    pub fn replica(&self, bench: &Bench<'_>) -> Result<Self> {
        let (admin_key, decide_key) = (self.admin_key.clone(), self.decide_key.clone());
        Ok(Self { dir: bench.temporary_dir()?, flags: self.flags.clone(), admin_key, decide_key })
    }

    /// Starts from the store alone.
    pub fn start<'a>(&'a self, bench: &Bench<'a>) -> Result<Remit<'a>> {
        self.serve(bench, &[])
    }

    fn serve<'a>(&'a self, bench: &Bench<'a>, flags: &[&str]) -> Result<Remit<'a>> {
        let mut command = bench.command(bench.remit, self.dir.path());
        command.args(["serve", "--data-dir", "data", "--log-format", "json"]);
        command.args(["--listen", ANY_PORT, "--http-listen", ANY_PORT]).args(&self.flags).args(flags);
        let mut server = Server::spawn(&mut command)?;
        let ready = server.wait_for(|output| {
            output.lines().flat_map(serde_json::from_str::<Value>).find(|line| line["message"] == "ready")
        })?;
        let address = serde_json::from_value(ready["grpc"].clone())?;
        Ok(Remit { server, address, ready, installed: self, bench: *bench })
    }
}

impl Remit<'_> {
    pub fn stream(&self, form: Form) -> Result<Load> {
        self.stream_of(self.bench.workload.cases().map(|(request, code)| (form(request), code)))
    }

    pub fn stream_of(&self, cases: impl Iterator<Item = (pb::DecideRequest, Code)>) -> Result<Load> {
        let load = self.calls("grpc", STREAM, cases, agrees)?;
        Ok(Load { transport: Transport::Stream(Method::new(self.address, STREAM, Some(self.decide_key()))?), ..load })
    }

    pub fn unary(&self, form: Form) -> Result<Load> {
        self.calls("grpc", UNARY, self.bench.workload.cases().map(|(request, code)| (form(request), code)), agrees)
    }

    /// Unary calls of any method, on the listener of that name.
    pub fn calls(
        &self,
        listener: &str,
        path: &str,
        cases: impl Iterator<Item = (impl Message, Code)>,
        agrees: fn(&[u8], Code) -> bool,
    ) -> Result<Load> {
        let address = self.listener(listener)?;
        let (messages, expected): (Vec<_>, _) = cases.map(|(message, code)| (message.encode_to_vec(), code)).unzip();
        let transport = Transport::Unary(Method::new(address, path, Some(self.decide_key()))?);
        Ok(Load {
            engine: "Remit",
            address,
            transport,
            requests: Requests::grpc(messages.into_iter()),
            expected,
            agrees,
        })
    }

    pub fn rest(&self) -> Result<Load> {
        let (address, workload) = (self.listener("http")?, self.bench.workload);
        let post = |it| load::post(address, "/v1/decide", Some(self.decide_key()), &json!(it).to_string());
        let (requests, expected) = (workload.requests.iter().map(post).collect(), workload.expected.clone());
        Ok(Load { engine: "Remit", address, transport: Transport::Http, requests, expected, agrees: json_agrees })
    }

    pub fn admin(&self) -> Result<Admin> {
        Ok(Client::new(&self.address.to_string(), &self.installed.admin_key)?.admin())
    }

    /// With the key that may only decide.
    pub fn client(&self) -> Result<Client> {
        Ok(Client::new(&self.address.to_string(), self.decide_key())?)
    }

    /// A client command with the admin key, in the server's folder and on the driver's core.
    pub fn cli(&self, words: &str) -> Command {
        let mut command = self.bench.beside_driver().command(self.bench.remit, self.dir());
        command.env("REMIT_ADDR", self.address.to_string()).env("REMIT_API_KEY", &self.installed.admin_key);
        command.args(words.split(' '));
        command
    }

    pub fn dir(&self) -> &Path {
        self.installed.dir.path()
    }

    pub fn decide_key(&self) -> &str {
        &self.installed.decide_key
    }

    fn listener(&self, name: &str) -> Result<SocketAddr> {
        SocketAddr::deserialize(&self.ready[name]).with_context(|| format!("Remit has no {name} listener"))
    }
}

/// For a reply as JSON.
pub fn json_agrees(reply: &[u8], expected: Code) -> bool {
    #[derive(Deserialize)]
    struct Reply<'a> {
        code: &'a str,
    }
    serde_json::from_slice::<Reply<'_>>(reply).is_ok_and(|reply| reply.code == expected.as_str_name())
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
