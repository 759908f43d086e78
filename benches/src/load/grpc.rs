//! gRPC straight on HTTP/2, which costs the driver less than a generated client would.

use std::{collections::VecDeque, net::SocketAddr, time::Instant};

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes, BytesMut};
use futures_util::future::try_join_all;
use h2::{RecvStream, client::SendRequest};
use http::{HeaderMap, Request, Response};

use super::Run;

const PREFIX_BYTES: usize = 5;
const WINDOW_BYTES: u32 = 4 << 20;

/// The headers of a call.
pub struct Method(Request<()>);

impl Method {
    pub fn new(address: SocketAddr, path: &str, api_key: Option<&str>) -> Result<Self> {
        let mut request = Request::post(format!("http://{address}{path}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        if let Some(key) = api_key {
            request = request.header("authorization", format!("Bearer {key}"));
        }
        Ok(Self(request.body(())?))
    }
}

pub fn frame(message: Vec<u8>) -> Vec<u8> {
    [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat()
}

/// The first message, if all of it is there.
fn unframe(bytes: &[u8]) -> Option<&[u8]> {
    let ([_, length @ ..], rest) = bytes.split_first_chunk::<PREFIX_BYTES>()?;
    rest.get(..u32::from_be_bytes(*length) as usize)
}

pub async fn unary(run: &Run<'_>, Connection(client): Connection, method: &Method, in_flight: usize) -> Result<()> {
    let caller = async |mut client: SendRequest<Bytes>| -> Result<()> {
        let mut received = BytesMut::new();
        while let Some(batch) = run.take(1) {
            client = client.ready().await?;
            let (response, mut requests) = client.send_request(method.0.clone(), false)?;
            requests.send_data(batch.bytes, true)?;
            let mut replies = accepted(response.await?)?;
            received.clear();
            while receive(&mut replies, &mut received).await? {}
            run.answered(batch.indexes.start, unframe(&received).context("no reply")?, batch.sent_at.elapsed())?;
        }
        Ok(())
    };
    try_join_all((0..in_flight).map(|_| caller(client.clone()))).await.map(drop)
}

pub async fn stream(run: &Run<'_>, Connection(client): Connection, method: &Method, in_flight: usize) -> Result<()> {
    let mut client = client.ready().await?;
    let (response, mut requests) = client.send_request(method.0.clone(), false)?;
    let mut waiting = VecDeque::new();
    let mut top_up = |waiting: &mut VecDeque<_>| -> Result<()> {
        while let Some(batch) = run.take(in_flight - waiting.len()) {
            waiting.extend(batch.indexes.map(|index| (index, batch.sent_at)));
            requests.send_data(batch.bytes, false)?;
        }
        Ok(())
    };
    top_up(&mut waiting)?;
    if waiting.is_empty() {
        return Ok(());
    }
    let (mut replies, mut received) = (accepted(response.await?)?, BytesMut::new());
    while !waiting.is_empty() {
        ensure!(receive(&mut replies, &mut received).await?, "the stream ended with requests unanswered");
        let now = Instant::now();
        while let Some(reply) = unframe(&received) {
            let (index, sent_at) = waiting.pop_front().context("more replies than requests")?;
            run.answered(index, reply, now - sent_at)?;
            received.advance(PREFIX_BYTES + reply.len());
        }
        top_up(&mut waiting)?;
    }
    requests.send_data(Bytes::new(), true)?;
    ensure!(!receive(&mut replies, &mut received).await?, "more replies than requests");
    Ok(())
}

#[derive(Clone)]
pub struct Connection(SendRequest<Bytes>);

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
        let (client, connection) = builder.handshake(super::connect(address).await?).await?;
        tokio::spawn(connection);
        Ok(Self(client))
    }
}

/// A call that fails at once has its status in the headers.
fn accepted(response: Response<RecvStream>) -> Result<RecvStream> {
    if response.body().is_end_stream() {
        check_status(response.headers())?;
    }
    Ok(response.into_body())
}

/// Adds to `received`, or is false once the call has ended well.
async fn receive(replies: &mut RecvStream, received: &mut BytesMut) -> Result<bool> {
    let Some(chunk) = replies.data().await.transpose()? else {
        check_status(&replies.trailers().await?.context("the call ended with no status")?)?;
        return Ok(false);
    };
    replies.flow_control().release_capacity(chunk.len())?;
    received.extend_from_slice(&chunk);
    Ok(true)
}

fn check_status(headers: &HeaderMap) -> Result<()> {
    ensure!(headers.get("grpc-status").is_some_and(|status| status == "0"), "the call failed: {headers:?}");
    Ok(())
}
