//! Announcing approvals, to a receiver on loopback.

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use http_body_util::BodyExt;
use hyper::{
    HeaderMap, Request, Response,
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use sha2::Sha256;
use tokio::net::TcpListener;

use crate::{
    desk::Desk,
    policy::{call, wire},
    support::{Launch, Server, assert_has, assert_mentions, eventually, in_time},
};

const SECRET: &str = "sixteen bytes or more";

struct Receiver(TcpListener);

impl Receiver {
    /// With a server that points at it, and has not been started.
    async fn new(secret: &str) -> (Self, Server) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut server = Launch::default().prepare();
        let (url, file) = (format!("http://{}/hook", listener.local_addr().unwrap()), server.file("secret", secret));
        server.launch = Launch::default().flags(&["--approval-webhook", &url, "--approval-webhook-secret-file", &file]);
        (Self(listener), server)
    }

    async fn receive(&self, status: u16) -> (HeaderMap, Bytes) {
        let (socket, _) = in_time("a delivery", self.0.accept()).await.unwrap();
        let received = std::sync::OnceLock::new();
        let service = service_fn(async |request: Request<Incoming>| {
            let (head, body) = request.into_parts();
            received.set((head.headers, body.collect().await.unwrap().to_bytes())).unwrap();
            Response::builder().status(status).body(String::new())
        });
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service).await.unwrap();
        received.into_inner().unwrap()
    }

    /// Answers one delivery with `status`, checks its signature, and returns its body.
    async fn answer(&self, status: u16) -> Value {
        let (headers, body) = &self.receive(status).await;
        let [id, time, signature] = ["id", "timestamp", "signature"].map(|it| &headers[format!("webhook-{it}")]);
        let signed = [id.as_bytes(), time.as_bytes(), body].join(&b'.');
        let expected = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(signed).finalize();
        assert_eq!(*signature, format!("v1,{}", BASE64_STANDARD.encode(expected.into_bytes())));
        let body: Value = serde_json::from_slice(body).unwrap();
        assert_eq!(body["data"]["id"], id.to_str().unwrap());
        body
    }
}

#[tokio::test]
async fn it_is_signed_and_retried_until_accepted_and_holds_no_arguments() {
    let (receiver, mut server) = Receiver::new(&format!("whsec_{}\n", BASE64_STANDARD.encode(SECRET))).await;
    server.resume();
    let desk = Desk::on(server, &[]).await;
    let mut request = call("wire", json!({"to": "s3cret"}));
    request["context"] = json!({"note": "s3cret"});
    let id = desk.pending(request.clone()).await;
    for status in [500, 302, 204] {
        let body = receiver.answer(status).await;
        assert_has(&body, json!({"type": "approval.opened", "data": {"id": id, "agent": "finance", "tool": "wire"}}));
        assert!(!body.to_string().contains("s3cret"), "{body}");
    }
    desk.pending(request).await;
    let next = desk.pending(wire(1)).await;
    assert_eq!(receiver.answer(200).await["data"]["id"], next);
}

#[tokio::test]
async fn an_undelivered_announcement_outlives_a_restart() {
    let (receiver, mut server) = Receiver::new(&BASE64_STANDARD.encode(SECRET)).await;
    server.resume();
    let mut desk = Desk::on(server, &[]).await;
    let id = desk.pending(wire(1)).await;
    receiver.answer(503).await;
    eventually("the failure is logged", async || desk.server.stderr().contains("tried again")).await;
    drop(receiver);
    desk.server.stop().await;

    let (receiver, elsewhere) = Receiver::new(&BASE64_STANDARD.encode(SECRET)).await;
    desk.server.launch = elsewhere.launch.clone();
    desk.resume();
    assert_eq!(receiver.answer(200).await["data"]["id"], id);
}

#[tokio::test]
async fn a_secret_that_is_short_or_not_base64_is_refused() {
    for secret in ["c2hvcnQ=", SECRET] {
        let (_receiver, mut server) = Receiver::new(secret).await;
        assert!(server.try_resume().is_err());
        assert_mentions(&server.stderr(), &["approval_webhook_secret_file", "16 bytes", "| base64"]);
        assert!(!server.stderr().contains(secret));
    }
}

/// `.ci/run standards interop` runs these.
mod interop {
    use std::process::Command;

    use super::*;
    use crate::support::run;

    #[tokio::test]
    #[ignore = "needs the Standard Webhooks library"]
    async fn the_official_library_verifies_a_delivery_with_the_same_secret() {
        let base64 = BASE64_STANDARD.encode([0xfb; 32]);
        for secret in [format!("whsec_{base64}"), base64, hex::encode([0xab; 32])] {
            let (receiver, mut server) = Receiver::new(&format!("\u{feff}{secret}\r\n")).await;
            server.resume();
            let desk = Desk::on(server, &[]).await;
            desk.pending(wire(1)).await;
            let (headers, body) = receiver.receive(204).await;
            let headers: Value = headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
            let delivery = json!({"secret": secret, "headers": headers, "body": str::from_utf8(&body).unwrap()});
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/standards/webhook.mjs");
            assert_eq!(run(Command::new("node").arg(script), delivery.to_string()).ok().stdout, "approval.opened\n");
        }
    }
}
