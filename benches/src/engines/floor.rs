//! A tonic server that does nothing: it skips each request, and sends a fixed reply as long as Remit's usual one.
//! What it costs is the transport's share. It is this program, started again.

use std::{convert::Infallible, env, net::SocketAddr};

use anyhow::Result;
use bytes::{Buf, BufMut};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tonic::{
    Request, Response, Status, Streaming,
    body::Body,
    codec::{BufferSettings, Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    server::Grpc,
};

use super::remit::{STREAM, UNARY, encode, json_arguments};
use crate::{
    Bench,
    load::{Load, Method, Transport},
    process::{Server, free_address},
    workload::Workload,
};

/// The variable that makes this program serve, at the address in it.
pub const LISTEN: &str = "BENCH_FLOOR_LISTEN";
const REPLY: [u8; 64] = [b'.'; _];

pub struct Floor<'a> {
    pub server: Server,
    address: SocketAddr,
    workload: &'a Workload,
    _dir: TempDir,
}

impl<'a> Floor<'a> {
    pub fn start(bench: &Bench<'a>) -> Result<Self> {
        let (dir, address) = (bench.temporary_dir()?, free_address()?);
        let mut command = bench.command(&env::current_exe()?, dir.path());
        let server = Server::spawn(command.env(LISTEN, address.to_string()))?.listening(address)?;
        Ok(Self { server, address, workload: bench.workload, _dir: dir })
    }

    pub fn stream(&self) -> Result<Load> {
        Ok(self.load(Transport::Stream(Method::new(self.address, STREAM, None)?)))
    }

    pub fn unary(&self) -> Result<Load> {
        Ok(self.load(Transport::Unary(Method::new(self.address, UNARY, None)?)))
    }

    fn load(&self, transport: Transport) -> Load {
        let (requests, expected) = (encode(self.workload, json_arguments), self.workload.expected.clone());
        let agrees = |reply: &[u8], _| reply == REPLY;
        Load { engine: "the do-nothing server", address: self.address, transport, requests, expected, agrees }
    }
}

pub async fn serve(address: SocketAddr) -> Result<()> {
    let listener = TcpListener::bind(address).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let mut builder = http2::Builder::new(TokioExecutor::new());
        tokio::spawn(builder.auto_date_header(false).serve_connection(TokioIo::new(socket), service_fn(answer)));
    }
}

async fn answer(request: http::Request<Incoming>) -> Result<http::Response<Body>, Infallible> {
    Ok(if request.uri().path() == UNARY {
        let reply = tower::service_fn(|_: Request<()>| async { Ok(Response::new(())) });
        Grpc::new(Nothing { buffer_bytes: 512 }).unary(reply, request).await
    } else {
        let replies =
            tower::service_fn(|calls: Request<Streaming<()>>| async { Ok(Response::new(calls.into_inner())) });
        Grpc::new(Nothing { buffer_bytes: FLUSH_BYTES }).streaming(replies, request).await
    })
}

const FLUSH_BYTES: usize = 32 << 10;

#[derive(Clone, Copy)]
struct Nothing {
    buffer_bytes: usize,
}

impl Codec for Nothing {
    type Encode = ();
    type Decode = ();
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        *self
    }

    fn decoder(&mut self) -> Self {
        *self
    }
}

impl Encoder for Nothing {
    type Item = ();
    type Error = Status;

    fn encode(&mut self, (): (), out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&REPLY);
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(self.buffer_bytes, FLUSH_BYTES)
    }
}

impl Decoder for Nothing {
    type Item = ();
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<()>, Status> {
        message.advance(message.remaining());
        Ok(Some(()))
    }

    fn buffer_settings(&self) -> BufferSettings {
        Encoder::buffer_settings(self)
    }
}
