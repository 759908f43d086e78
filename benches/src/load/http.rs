//! HTTP/1.1 with keep-alive, for replies that state their length.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Run, connect};

const MAX_HEADERS: usize = 16;
const USUAL_REPLY_BYTES: usize = 1024;

pub fn post(address: SocketAddr, path: &str, api_key: Option<&str>, json: &str) -> Vec<u8> {
    let headers = format!("Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}", json.len());
    let authorization = api_key.map(|key| format!("Authorization: Bearer {key}\r\n")).unwrap_or_default();
    format!("POST {path} HTTP/1.1\r\n{authorization}{headers}\r\n\r\n{json}").into()
}

pub async fn keep_alive(run: &Run<'_>, in_flight: usize) -> Result<()> {
    let caller = async || -> Result<()> {
        let (mut socket, mut received) = (connect(run.load.address).await?, Vec::with_capacity(USUAL_REPLY_BYTES));
        while let Some(batch) = run.take(1) {
            socket.write_all(&batch.bytes).await?;
            received.clear();
            let reply = loop {
                ensure!(socket.read_buf(&mut received).await? > 0, "the server closed the connection");
                if let Some(body) = body(&received)? {
                    break body;
                }
            };
            run.answered(batch.indexes.start, reply, batch.sent_at.elapsed())?;
        }
        Ok(())
    };
    try_join_all((0..in_flight).map(|_| caller())).await.map(drop)
}

/// The body, if all of it is there.
fn body(received: &[u8]) -> Result<Option<&[u8]>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = response.parse(received)? else { return Ok(None) };
    ensure!(response.code == Some(200), "the request failed: {}", received.escape_ascii());
    let length = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length: usize = str::from_utf8(length.context("a reply has no Content-Length")?.value)?.parse()?;
    Ok(received.get(start..start + length))
}
