//! Plain HTTP/1.1 calls, and gRPC calls that stream.

use futures_util::{StreamExt, stream::BoxStream};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use remit::internals::{formats::read, transport::json_call};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tonic::Status;

use crate::support::{Api, Server, in_time};

pub struct Http {
    address: String,
    headers: Vec<(&'static str, String)>,
}

impl Http {
    pub fn keyless(server: &Server) -> Self {
        Self { address: server.http().into(), headers: Vec::new() }
    }

    pub fn new(server: &Server, secret: &str) -> Self {
        Self::keyless(server).header("authorization", &format!("Bearer {secret}"))
    }

    pub fn admin(server: &Server) -> Self {
        Self::new(server, &server.admin_key())
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// `line` is as in `GET /v1/agents`.
    pub async fn send(&self, line: &str, body: impl ToString) -> Response<Incoming> {
        self.send_over(TcpStream::connect(&self.address).await.unwrap(), line, body).await
    }

    pub async fn send_over(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        line: &str,
        body: impl ToString,
    ) -> Response<Incoming> {
        let (verb, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(verb).uri(path).header("host", "localhost");
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.unwrap();
        tokio::spawn(connection);
        let request = request.body(Full::new(Bytes::from(body.to_string()))).unwrap();
        in_time(line, sender.send_request(request)).await.unwrap()
    }

    #[must_use]
    pub async fn json(&self, line: &str, body: impl ToString) -> (u16, Value) {
        let (head, body) = self.send(line, body).await.into_parts();
        (head.status.as_u16(), serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap())
    }

    pub async fn expect(&self, status: u16, line: &str, body: impl ToString) -> Value {
        let (actual, reply) = self.json(line, body).await;
        assert_eq!(actual, status, "{line}: {reply}");
        reply
    }

    pub async fn get(&self, path: &str) -> Value {
        self.expect(200, &format!("GET {path}"), "").await
    }
}

pub struct Replies(BoxStream<'static, Result<Value, Status>>);

impl Replies {
    /// Any method, by name. With no `api`, it sends no key.
    pub async fn open(server: &Server, api: Option<&Api>, name: &str, request: &Value) -> Result<Self, Status> {
        let method = json_call::all().find(|method| method.name() == name).expect(name);
        let request = tonic::Request::new(read::encode(&method.input(), request).unwrap().into());
        let replies = match api {
            Some(api) => in_time(name, json_call::call(api.client.channel(), &method, request)).await?.boxed(),
            None => in_time(name, json_call::call(server.channel(), &method, request)).await?.boxed(),
        };
        Ok(Self(replies.map(move |reply| json_call::to_json(method.output(), reply?)).boxed()))
    }

    pub async fn next(&mut self) -> Result<Value, Status> {
        in_time("a reply", self.0.next()).await.expect("the stream is open")
    }
}
