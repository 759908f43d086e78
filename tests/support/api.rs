//! The gRPC API, called by method name with JSON.

use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use remit::{
    client::Client,
    internals::{
        formats::{read, write},
        model::schema,
    },
    pb,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{
    Request, Status, Streaming,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use super::{from_json, in_time, to_json};

/// One connection, with one API key.
#[derive(Clone)]
pub struct Api {
    pub client: Client,
    pub address: String,
    pub secret: String,
}

impl Api {
    pub fn new(address: &str, secret: &str) -> Self {
        Self { client: Client::new(address, secret).unwrap(), address: address.into(), secret: secret.into() }
    }

    /// Calls any unary method of `remit.v1`. The entry in a reply is at its top level, as in REST.
    pub async fn call(&self, method: &str, request: Value) -> Result<Value, Status> {
        self.call_with(method, request, &[]).await
    }

    pub async fn call_with(
        &self,
        name: &str,
        request: Value,
        headers: &[(&'static str, &str)],
    ) -> Result<Value, Status> {
        let pool = schema::descriptor::<pb::Agent>().parent_pool().clone();
        let method = pool.services().find_map(|service| service.methods().find(|it| it.name() == name)).expect(name);
        let bytes = read::encode(&method.input(), &request).unwrap_or_else(|error| panic!("{name}: {error}"));
        let mut request = Request::new(bytes);
        for (header, value) in headers {
            request.metadata_mut().insert(*header, value.parse().unwrap());
        }
        let path = format!("/{}/{name}", method.parent_service().full_name()).parse().unwrap();
        let mut grpc = Grpc::new(self.client.channel()).max_decoding_message_size(usize::MAX);
        grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        let reply = in_time(name, grpc.unary(request, path, Reflected(method.output()))).await?;
        Ok(write::dynamic(reply.get_ref(), write::Style::Api))
    }

    /// A call that must succeed.
    pub async fn ok(&self, method: &str, request: Value) -> Value {
        self.call(method, request).await.unwrap_or_else(|status| panic!("{method}: {status}"))
    }

    pub async fn apply(&self, bundle: Value) -> Value {
        self.ok("Apply", json!({"bundle": bundle})).await
    }

    /// The code of a call's decision, such as `ALLOWED`.
    pub async fn code(&self, agent: &str, tool: &str, arguments: Value) -> String {
        let request = json!({"agent": agent, "tool": tool, "arguments_json": arguments.to_string()});
        self.ok("Decide", request).await["code"].as_str().unwrap().into()
    }

    /// Checks the chains of audit events and of decisions, and returns the report.
    pub async fn verified(&self) -> Value {
        let report = self.ok("VerifyAudit", json!({})).await;
        assert_eq!(report["ok"], true, "{report}");
        report
    }

    /// The items of every page of a list.
    pub async fn all(&self, method: &str, mut request: Value) -> Value {
        let mut items = Vec::new();
        loop {
            let page = self.ok(method, request.clone()).await;
            items.extend_from_slice(page["items"].as_array().unwrap());
            match page.get("next_page_token") {
                Some(token) => request["page_token"] = token.clone(),
                None => return items.into(),
            }
        }
    }

    /// Makes a key with these scopes, and connects with it.
    pub async fn with_scopes(&self, scopes: &[&str]) -> Self {
        self.with_key(json!({"name": format!("key-{}", uuid::Uuid::new_v4()), "scopes": scopes})).await
    }

    pub async fn with_key(&self, api_key: Value) -> Self {
        let made = self.ok("CreateApiKey", json!({"api_key": api_key})).await;
        Self::new(&self.address, made["secret"].as_str().unwrap())
    }

    pub async fn stream(&self) -> Result<Stream, Status> {
        let (requests, queue) = mpsc::unbounded_channel();
        let mut decisions = self.client.decisions();
        let replies = in_time("a stream", decisions.decide_stream(UnboundedReceiverStream::new(queue))).await?;
        Ok(Stream { requests, replies: replies.into_inner() })
    }
}

/// An open `DecideStream`.
#[derive(Debug)]
pub struct Stream {
    pub requests: mpsc::UnboundedSender<pb::DecideRequest>,
    pub replies: Streaming<pb::DecideResponse>,
}

impl Stream {
    pub fn send(&self, request: &Value) {
        // If the server has ended the stream, `next` says why.
        let _ = self.requests.send(from_json(request));
    }

    pub async fn next(&mut self) -> Result<Option<Value>, Status> {
        Ok(in_time("a reply", self.replies.message()).await?.as_ref().map(to_json))
    }

    /// Sends a request `count` times, and returns the replies.
    pub async fn repeat(&mut self, request: &Value, count: usize) -> Vec<pb::DecideResponse> {
        let request: pb::DecideRequest = from_json(request);
        (0..count).for_each(|_| self.requests.send(request.clone()).unwrap());
        let mut replies = Vec::new();
        while replies.len() < count {
            replies.push(in_time("a reply", self.replies.message()).await.unwrap().expect("the stream is open"));
        }
        replies
    }

    pub async fn ask(&mut self, request: &Value) -> Value {
        self.send(request);
        self.next().await.unwrap().expect("the stream is open")
    }
}

/// Sends bytes as they are, and reads a reply of the given type.
#[derive(Clone)]
struct Reflected(MessageDescriptor);

impl Codec for Reflected {
    type Encode = Vec<u8>;
    type Decode = DynamicMessage;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Reflected {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, item: Vec<u8>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        bytes::BufMut::put_slice(out, &item);
        Ok(())
    }
}

impl Decoder for Reflected {
    type Item = DynamicMessage;
    type Error = Status;

    fn decode(&mut self, bytes: &mut DecodeBuf<'_>) -> Result<Option<DynamicMessage>, Status> {
        let mut message = DynamicMessage::new(self.0.clone());
        message.merge(bytes).unwrap();
        Ok(Some(message))
    }
}
