//! A client of the gateway over Streamable HTTP.

use std::{fs, path::PathBuf, process::Stdio};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Request, Response};
use hyper::body::Incoming;
use remit::internals::{
    transport::http_client,
    upstream::{Events, is_event_stream, read_text},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::{
    fixture::{Fixture, request},
    support::in_time,
};

pub struct Proxy {
    pub url: String,
    /// The file that the gateway named as it started.
    pub token_file: Option<PathBuf>,
    pub token: String,
    pub session: String,
    _gateway: Child,
}

impl Proxy {
    pub async fn command(fixture: &Fixture, flags: &[&str]) -> Command {
        let upstream = fixture.mock.over_http();
        let usual = ["--listen", "127.0.0.1:0", "--upstream", &upstream, "--allow-origin", "https://app.test"];
        fixture.gateway(&[&usual, flags].concat()).await
    }

    pub async fn start(fixture: &Fixture) -> Self {
        Self::of(&mut Self::command(fixture, &[]).await).await
    }

    /// Starts the gateway, and opens a session with its first token.
    pub async fn of(command: &mut Command) -> Self {
        let mut gateway = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(gateway.stderr.as_mut().unwrap()).lines();
        let line = in_time("its address", lines.next_line()).await.unwrap().unwrap();
        let url = line.split_once("listening on ").expect(&line).1.into();
        let usage = in_time("its usage", lines.next_line()).await.unwrap().unwrap();
        let token_file = usage.split_once("the token in ").map(|(_, rest)| rest.split_once(", as ").unwrap().0.into());
        let tokens = token_file.as_ref().map(|file| fs::read_to_string(file).unwrap()).unwrap_or_default();
        let token = tokens.lines().next().unwrap_or_default().to_owned();
        assert!(token.is_empty() || !usage.contains(&token));
        let mut proxy = Self { url, token_file, token, session: String::new(), _gateway: gateway };
        proxy.session = proxy.open_session(&[]).await;
        proxy
    }

    pub async fn open_session(&self, headers: &[(&str, &str)]) -> String {
        let headers = [headers, &[("mcp-session-id", "")]].concat();
        let greeting = self.send("POST", &headers, request(0, "initialize", json!({})).to_string()).await;
        greeting.headers()["mcp-session-id"].to_str().unwrap().into()
    }

    /// `headers` replace the usual ones, and an empty one is left out.
    pub async fn send(&self, method: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response<Incoming> {
        let usual = [
            ("x-remit-token", &*self.token),
            ("authorization", "Bearer upstream-token"),
            ("mcp-session-id", &self.session),
            ("accept", "text/event-stream"),
        ];
        let mut sent = HeaderMap::new();
        for (name, value) in usual.iter().chain(headers) {
            let name: HeaderName = name.parse().unwrap();
            if value.is_empty() {
                sent.remove(name)
            } else {
                sent.insert(name, value.parse().unwrap())
            };
        }
        let mut request = Request::builder().method(method).uri(&self.url).body(body.into().into()).unwrap();
        *request.headers_mut() = sent;
        in_time("a response", http_client::new().request(request)).await.unwrap()
    }

    /// The status, and the messages in the body.
    pub async fn post(&self, headers: &[(&str, &str)], body: impl Into<Bytes>) -> (u16, Vec<Value>) {
        let (head, body) = self.send("POST", headers, body).await.into_parts();
        let mut texts = Vec::new();
        if is_event_stream(&head.headers) {
            let mut events = Events::new(body);
            while let Some(event) = events.read().await.unwrap() {
                texts.extend(event.data);
            }
        } else {
            texts.push(read_text(body).await.unwrap());
        }
        let messages = texts.iter().filter(|it| !it.is_empty()).map(|it| serde_json::from_str(it).unwrap());
        (head.status.as_u16(), messages.collect())
    }
}
