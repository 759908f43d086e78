//! gRPC by hand, for what a client library will not do.

use bytes::Bytes;
use h2::{
    SendStream,
    client::{ResponseFuture, SendRequest},
};
use serde_json::Value;
use tokio::net::TcpStream;
use tonic::{Code, Status};

use crate::support::{from_json, in_time};

pub const DECIDE: &str = "/remit.v1.DecideService/Decide";
pub const STREAM: &str = "/remit.v1.DecideService/DecideStream";
pub const APPLY: &str = "/remit.v1.AdminService/Apply";

pub fn frame(flag: u8, message: &[u8]) -> Bytes {
    [&[flag][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

pub fn decision(request: &Value) -> Bytes {
    frame(0, &prost::Message::encode_to_vec(&from_json::<remit::pb::DecideRequest>(request)))
}

/// One connection. What it does not read stalls only its own stream.
#[derive(Clone)]
pub struct Raw(SendRequest<Bytes>);

pub struct Call {
    pub response: ResponseFuture,
    pub request: SendStream<Bytes>,
}

impl Raw {
    pub async fn connect(address: &str, stream_window: u32) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(stream_window).initial_connection_window_size(1 << 30);
        let (requests, connection) = builder.max_local_error_reset_streams(None).handshake(socket).await.unwrap();
        tokio::spawn(connection);
        Self(requests)
    }

    pub async fn open(&self, path: &str, key: Option<&str>, headers: &[(&str, &str)]) -> Call {
        let mut head = http::Request::post(format!("http://remit{path}")).header("content-type", "application/grpc");
        let authorization = key.map(|key| format!("Bearer {key}"));
        for (name, value) in headers.iter().copied().chain(authorization.as_deref().map(|it| ("authorization", it))) {
            head = head.header(name, value);
        }
        let mut requests = in_time("a stream", self.0.clone().ready()).await.unwrap();
        let (response, request) = requests.send_request(head.body(()).unwrap(), false).unwrap();
        Call { response, request }
    }

    pub async fn call(&self, path: &str, key: &str, headers: &[(&str, &str)], body: Bytes) -> Result<Vec<u8>, Status> {
        let mut call = self.open(path, Some(key), headers).await;
        call.request.send_data(body, true).unwrap();
        call.finish().await
    }
}

impl Call {
    /// All the frames of the reply.
    pub async fn finish(self) -> Result<Vec<u8>, Status> {
        let (head, mut body) = in_time("a response", self.response).await.unwrap().into_parts();
        if let Some(status) = Status::from_header_map(&head.headers) {
            return Err(status);
        }
        let mut frames = Vec::new();
        while let Some(data) = in_time("a reply", body.data()).await.transpose().unwrap() {
            body.flow_control().release_capacity(data.len()).unwrap();
            frames.extend(data);
        }
        let status = Status::from_header_map(&body.trailers().await.unwrap().unwrap()).unwrap();
        if status.code() == Code::Ok { Ok(frames) } else { Err(status) }
    }
}

pub fn codes(mut frames: &[u8]) -> Vec<&'static str> {
    let mut codes = Vec::new();
    while let Some(([_, length @ ..], rest)) = frames.split_first_chunk::<5>() {
        let (message, rest) = rest.split_at(u32::from_be_bytes(*length) as usize);
        codes.push(<remit::pb::DecideResponse as prost::Message>::decode(message).unwrap().code().as_str_name());
        frames = rest;
    }
    codes
}
