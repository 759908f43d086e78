//! Metrics, readiness and traces.

use std::{collections::BTreeMap, convert::Infallible, fs};

use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response,
    body::{Bytes, Incoming},
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest, common::v1::any_value::Value as Attribute, trace::v1::Span,
};
use prost::Message;
use serde_json::json;
use tokio::{net::TcpListener, sync::mpsc};

use crate::{
    http::Http,
    proxy::{Check, Proxy},
    support::{Launch, assert_mentions, eventually, shop},
};

async fn metrics(http: &Http) -> BTreeMap<String, f64> {
    let (head, body) = http.send("GET /metrics", "").await.into_parts();
    assert_eq!(head.status, 200);
    assert_mentions(head.headers["content-type"].to_str().unwrap(), &["application/openmetrics-text"]);
    let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    assert!(text.ends_with("# EOF\n"), "{text}");
    let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
}

#[tokio::test]
async fn metrics_count_every_interface_and_no_caller_adds_a_series() {
    let (server, admin, proxy) = Proxy::start(&[]).await;
    Http::keyless(&server).expect(401, "GET /metrics", "").await;
    Http::new(&server, proxy.key.as_ref().unwrap()).expect(403, "GET /metrics", "").await;
    let before = metrics(&Http::new(&server, &admin.with_scopes(&["admin:read"]).await.secret)).await;
    let auditor = Http::new(&server, &admin.with_scopes(&["metrics:read"]).await.secret);

    proxy.check(Check::call("echo")).await.allowed();
    proxy.check(Check::call("nothing")).await.blocked("TOOL_UNKNOWN", "");
    let revision = admin.ok("Decide", shop::refund(1)).await["revision"].to_string();
    admin.stream().await.unwrap().repeat(&shop::refund(900), 5).await;

    let after = metrics(&auditor).await;
    assert!(after.keys().eq(before.keys()));
    for (series, value) in [
        (r#"remit_decisions_total{code="ALLOWED"}"#, 2.),
        (r#"remit_decisions_total{code="TOOL_UNKNOWN"}"#, 1.),
        (r#"remit_decisions_total{code="POLICY_BLOCKED"}"#, 5.),
        (r#"remit_decisions_total{code="UNAVAILABLE"}"#, 0.),
        (r#"remit_decision_duration_seconds_bucket{le="+Inf"}"#, 8.),
        ("remit_decision_duration_seconds_count", 8.),
        ("remit_revision", revision.trim_matches('"').parse().unwrap()),
        ("remit_ready", 1.),
        ("remit_store_failing", 0.),
    ] {
        assert_eq!(after.get(series), Some(&value), "{series} in {after:?}");
    }
    assert!(after["remit_decision_duration_seconds_sum"] > 0.);
    eventually("the log catches up", async || metrics(&auditor).await["remit_decision_log_lag"] == 0.).await;
}

#[tokio::test]
async fn a_server_that_cannot_log_is_alive_but_not_ready_and_denies() {
    let (server, admin, proxy) = Proxy::start(&["--decision-log-size", "1MiB"]).await;
    let probe = Http::keyless(&server);
    let readiness = async || probe.json("GET /readyz", "").await.0;
    assert_eq!(readiness().await, 200);
    // The open segment takes records until it is full. Then no new one can be made.
    let (dir, away) = (server.data_dir().join("decisions"), server.data_dir().join("away"));
    fs::rename(&dir, &away).unwrap();
    let mut stream = admin.stream().await.unwrap();
    eventually("it is not ready", async || {
        stream.repeat(&shop::refund(1), 100).await;
        readiness().await == 503
    })
    .await;
    probe.get("/healthz").await;
    assert_eq!(metrics(&Http::admin(&server)).await["remit_ready"], 0.);
    proxy.check(Check::call("echo")).await.blocked("UNAVAILABLE", "decision log");

    fs::rename(&away, &dir).unwrap();
    eventually("it is ready again", async || readiness().await == 200).await;
    proxy.check(Check::call("echo")).await.allowed();
}

/// An OTLP/gRPC collector: its URL, and the spans that it gets, with their resource's attributes added to their own.
async fn collector() -> (String, mpsc::UnboundedReceiver<Span>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, (sender, spans)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::unbounded_channel());
    let export = service_fn(move |request: Request<Incoming>| {
        let sender = sender.clone();
        async move {
            let framed = request.into_body().collect().await.unwrap().to_bytes();
            let resources = ExportTraceServiceRequest::decode(&framed[5..]).unwrap().resource_spans;
            for resource in resources {
                for mut span in resource.scope_spans.into_iter().flat_map(|it| it.spans) {
                    span.attributes.extend(resource.resource.iter().flat_map(|it| it.attributes.clone()));
                    sender.send(span).unwrap();
                }
            }
            let mut trailers = hyper::HeaderMap::new();
            trailers.insert("grpc-status", 0.into());
            let empty_message = Full::new(Bytes::from_static(&[0; 5]));
            let body = empty_message.with_trailers(std::future::ready(Some(Ok(trailers))));
            Ok::<_, Infallible>(Response::builder().header("content-type", "application/grpc").body(body).unwrap())
        }
    });
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(
                http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), export.clone()),
            );
        }
    });
    (url, spans)
}

#[tokio::test]
async fn sampled_traces_are_continued_and_sent_before_the_exit() {
    let (url, mut received) = collector().await;
    let (mut server, admin, proxy) = Proxy::start(&["--otlp-endpoint", &url]).await;
    let parent = |trace: u8, flags: &str| format!("00-{trace:032x}-00000000000000aa-{flags}");
    let echo = |traceparent: &str| Check::call("echo").header("traceparent", traceparent);

    let id = proxy.check(echo(&parent(1, "01"))).await.allowed()["x-remit-decision-id"].clone();
    let in_meta = Check::request("tools/call", json!({"name": "wipe", "_meta": {"traceparent": parent(2, "01")}}));
    proxy.check(in_meta).await.blocked("TOOL_NOT_AUTHORIZED", "");
    admin.call_with("Decide", shop::refund(1), &[("traceparent", &parent(3, "01"))]).await.unwrap();
    admin.call_with("ListAgents", json!({}), &[("traceparent", &parent(4, "01"))]).await.unwrap();
    Http::admin(&server).header("traceparent", &parent(5, "01")).get("/v1/agents").await;
    for untraced in [&parent(6, "00"), "garbage", ""] {
        proxy.check(echo(untraced)).await.allowed();
    }
    server.stop().await;

    let spans: Vec<_> = std::iter::from_fn(|| received.try_recv().ok()).collect();
    let found: Vec<_> = spans.iter().map(|span| (span.trace_id[15], span.parent_span_id[7], &*span.name)).collect();
    let (decide, list) = ("remit.decide", "remit.v1.AdminService/ListAgents");
    assert_eq!(found, [(1, 0xaa, decide), (2, 0xaa, decide), (3, 0xaa, decide), (4, 0xaa, list), (5, 0xaa, list)]);
    for (key, value) in [
        ("remit.agent", "finance"),
        ("remit.tool", "mcp_py__echo"),
        ("remit.code", "ALLOWED"),
        ("remit.decision_id", &id),
    ] {
        let attribute = spans[0].attributes.iter().find(|it| it.key == key).and_then(|it| it.value.clone()?.value);
        assert_eq!(attribute, Some(Attribute::StringValue(value.into())), "{key}");
    }
}

#[tokio::test]
async fn the_standard_variables_name_the_service_and_the_collector() {
    let (url, mut received) = collector().await;
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", url.as_str());
    let in_attributes = ("OTEL_RESOURCE_ATTRIBUTES", "team=a,service.name=by-attribute");
    let bare = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", url.trim_start_matches("http://"));
    for (variables, service) in [
        (&[endpoint, ("OTEL_SERVICE_NAME", "")][..], Some("remit")),
        (&[endpoint, in_attributes], Some("by-attribute")),
        (&[endpoint, in_attributes, ("OTEL_SERVICE_NAME", "pdp")], Some("pdp")),
        (&[bare, ("OTEL_EXPORTER_OTLP_INSECURE", "true")], Some("remit")),
        (&[("REMIT_OTLP_ENDPOINT", &url), ("OTEL_SDK_DISABLED", "TRUE")], None),
        (&[endpoint, ("OTEL_TRACES_EXPORTER", "none")], None),
        (&[endpoint, ("OTEL_TRACES_SAMPLER", "always_off")], None),
        (&[endpoint, ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")], None),
    ] {
        let mut server =
            variables.iter().fold(Launch::default(), |launch, (name, value)| launch.env(name, value)).start();
        let parent = format!("00-{:032x}-00000000000000aa-01", 1);
        server.admin().call_with("ListAgents", json!({}), &[("traceparent", &parent)]).await.unwrap();
        server.stop().await;
        let mut attributes = received.try_recv().into_iter().flat_map(|span| span.attributes);
        let found = attributes.find(|it| it.key == "service.name").and_then(|it| it.value?.value);
        assert_eq!(found, service.map(|name| Attribute::StringValue(name.into())), "{variables:?}");
    }
}
