//! Plays Envoy: sends `CheckRequest`s, and reads each response as Envoy would.

use std::collections::BTreeMap;

use remit::internals::listeners::envoy::{
    AttributeContext, CheckRequest, CheckResponse, HeaderValueOption, HttpRequest, Peer, Request,
    check_response::HttpResponse,
};
use serde_json::{Value, json};
use tonic::{client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

use crate::{
    policy::{self, FINANCE},
    support::{Api, Server, assert_has, assert_mentions, in_time},
};

/// A request from `finance`, as a well-configured Envoy describes it.
#[derive(Clone)]
pub struct Check(pub AttributeContext);

impl Check {
    /// `line` is as in `GET shop.test/orders`.
    pub fn http(line: &str, body: impl Into<Vec<u8>>) -> Self {
        let ((method, url), raw_body) = (line.split_once(' ').unwrap(), body.into());
        let ((host, path), size) = (url.split_at(url.find('/').unwrap()), raw_body.len());
        let (method, host, path) = (method.into(), host.into(), path.into());
        let http = HttpRequest { method, host, path, size: size as i64, raw_body, ..Default::default() };
        Self(AttributeContext { request: Some(Request { http: Some(http) }), ..Default::default() })
            .by(FINANCE)
            .header("content-length", &size.to_string())
            .header("content-type", "application/json")
    }

    /// For the MCP server `py`.
    pub fn mcp(body: impl Into<Vec<u8>>) -> Self {
        Self::http("POST py.test/mcp", body)
    }

    pub fn request(method: &str, params: Value) -> Self {
        Self::mcp(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string())
    }

    pub fn call(tool: &str) -> Self {
        Self::request("tools/call", json!({"name": tool, "arguments": {}}))
    }

    pub fn by(mut self, principal: &str) -> Self {
        self.0.source = Some(Peer { principal: principal.into() });
        self
    }

    pub fn to_workload(&self, principal: &str) -> Self {
        Self(AttributeContext { destination: Some(Peer { principal: principal.into() }), ..self.0.clone() })
    }

    pub fn server(mut self, name: &str) -> Self {
        self.0.context_extensions.insert("mcp_server".into(), name.into());
        self
    }

    pub fn edit(mut self, edit: impl FnOnce(&mut HttpRequest)) -> Self {
        edit(self.0.request.as_mut().unwrap().http.as_mut().unwrap());
        self
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        self.edit(|http| drop(http.headers.insert(name.into(), value.into())))
    }

    pub fn without(self, name: &str) -> Self {
        self.edit(|http| drop(http.headers.remove(name)))
    }
}

#[derive(Debug)]
pub enum Outcome {
    Allowed { set: BTreeMap<String, String>, removed: Vec<String> },
    Denied { status: i32, headers: BTreeMap<String, String>, body: Value },
}

/// How a denial reaches the client.
#[derive(Clone, Debug)]
pub enum Form {
    /// HTTP 200, and an error result with this id.
    ToolResult(Value),
    /// HTTP 200, and a JSON-RPC error with this id.
    RpcError(Value),
    /// This HTTP status, and a JSON-RPC error with no id.
    Unanswerable(i32),
    /// HTTP 403, for what is not MCP.
    Plain,
}

impl Outcome {
    fn read(response: CheckResponse) -> Self {
        let map = |headers: Vec<HeaderValueOption>| {
            headers.into_iter().map(|it| it.header.unwrap()).map(|it| (it.key, it.value)).collect()
        };
        // Envoy goes by the status alone.
        match (response.status.expect("an explicit status").code, response.http_response.unwrap()) {
            (0, HttpResponse::OkResponse(ok)) => Self::Allowed { set: map(ok.headers), removed: ok.headers_to_remove },
            (1.., HttpResponse::DeniedResponse(denied)) => Self::Denied {
                status: denied.status.unwrap().code,
                headers: map(denied.headers),
                body: serde_json::from_str(&denied.body).unwrap(),
            },
            mixed => panic!("the status and the response disagree: {mixed:?}"),
        }
    }

    /// Returns the headers that are set.
    #[track_caller]
    pub fn allowed(self) -> BTreeMap<String, String> {
        let Self::Allowed { set, removed } = self else { panic!("{self:?}") };
        assert_eq!(removed, ["x-remit-passport"]);
        assert_eq!(set.keys().collect::<Vec<_>>(), ["x-remit-agent", "x-remit-agent-id", "x-remit-decision-id"]);
        assert!(set.values().all(|value| !value.is_empty()), "{set:?}");
        set
    }

    /// Returns the decision's id.
    #[track_caller]
    pub fn denied(self, form: Form, code: &str, reason: &str) -> String {
        let Self::Denied { status, headers, body } = &self else { panic!("expected {code} ({reason}): {self:?}") };
        let error = |id| json!({"jsonrpc": "2.0", "id": id, "error": {"code": -31403}, "result": null});
        let (wanted_status, shape, text, details) = match form {
            Form::ToolResult(id) => {
                let result = json!({"isError": true, "resultType": "complete", "structuredContent": null});
                let shape = json!({"jsonrpc": "2.0", "id": id, "result": result, "error": null});
                (200, shape, "/result/content/0/text", "/result/_meta/remit")
            }
            Form::RpcError(id) => (200, error(id), "/error/message", "/error/data"),
            Form::Unanswerable(status) => (status, error(Value::Null), "/error/message", "/error/data"),
            Form::Plain => (403, json!({"status": 403}), "/error", ""),
        };
        assert_eq!((*status, &*headers["content-type"]), (wanted_status, "application/json"), "{body}");
        assert_has(body, shape);
        let id = &headers["x-remit-decision-id"];
        assert_has(body.pointer(details).unwrap(), json!({"code": code, "decision_id": id}));
        assert_mentions(body.pointer(text).unwrap().as_str().unwrap(), &[code, reason, id]);
        id.clone()
    }

    /// A denial of request 1, a tool call.
    #[track_caller]
    pub fn blocked(self, code: &str, reason: &str) -> String {
        self.denied(Form::ToolResult(1.into()), code, reason)
    }

    /// A denial with no decision behind it.
    #[track_caller]
    pub fn fault(self, wanted_status: i32, cause: &str) {
        let Self::Denied { status, body, .. } = self else { panic!("{self:?}") };
        assert_eq!(status, wanted_status, "{body}");
        assert_mentions(body["error"].as_str().unwrap(), &[cause]);
    }
}

pub struct Proxy {
    pub channel: Channel,
    pub key: Option<String>,
}

pub const MESH_FLAGS: [&str; 2] = ["--mesh-listen", "127.0.0.1:0"];

impl Proxy {
    /// A server with the suite's policy, its admin, and a proxy that has a `decide` key.
    pub async fn start(flags: &[&str]) -> (Server, Api, Self) {
        let server = Server::with_flags(&[&MESH_FLAGS, flags].concat());
        let admin = server.admin();
        admin.apply(policy::bundle()).await;
        let proxy = Self::new(&server, Some(&admin.with_scopes(&["decide"]).await.secret));
        (server, admin, proxy)
    }

    pub fn new(server: &Server, key: Option<&str>) -> Self {
        let channel = Channel::from_shared(format!("http://{}", server.address("mesh"))).unwrap().connect_lazy();
        Self { channel, key: key.map(String::from) }
    }

    pub async fn check(&self, check: Check) -> Outcome {
        self.send(CheckRequest { attributes: Some(check.0) }).await
    }

    /// Panics on a gRPC error, which an Envoy that fails open takes for a yes.
    pub async fn send(&self, message: impl prost::Message + 'static) -> Outcome {
        let mut request = tonic::Request::new(message);
        if let Some(key) = &self.key {
            request.metadata_mut().insert("authorization", format!("Bearer {key}").parse().unwrap());
        }
        let mut grpc = Grpc::new(self.channel.clone());
        grpc.ready().await.unwrap();
        let path = "/envoy.service.auth.v3.Authorization/Check".parse().unwrap();
        Outcome::read(in_time("a check", grpc.unary(request, path, ProstCodec::default())).await.unwrap().into_inner())
    }
}
