//! OpenTelemetry traces. Remit starts none: it adds a span to each sampled trace that reaches it.

use std::{collections::HashMap, time::SystemTime};

use opentelemetry::{
    Context, KeyValue,
    propagation::TextMapPropagator,
    trace::{SpanBuilder, SpanKind, TraceContextExt, Tracer as _, TracerProvider},
};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider, Span},
};
use tonic::transport::ClientTlsConfig;

use super::Request;
use crate::{
    control::decide::observe::Tracer,
    engine::{Call, decide::reply::Reply},
    model::{Result, error::Doing, names::ids::MAX_NAME_BYTES, text::clip},
};

pub const TRACEPARENT: &str = "traceparent";

#[derive(Clone)]
pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    pub fn start(endpoint: &http::Uri) -> Result<Self> {
        let mut exporter = SpanExporter::builder().with_tonic().with_endpoint(endpoint.to_string());
        if endpoint.scheme_str() == Some("https") {
            exporter = exporter.with_tls_config(ClientTlsConfig::new().with_native_roots());
        }
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.build().doing("set up otlp_endpoint")?)
            .with_resource(Resource::builder().with_service_name("remit").build())
            .build();
        Ok(Self { tracer: provider.tracer("remit"), provider })
    }

    /// The span of a call other than a decision. It ends when dropped.
    pub fn call(&self, request: &Request) -> Option<Span> {
        let parent = sampled(request.headers().get(TRACEPARENT)?.to_str().ok()?)?;
        // A REST path holds names, and the method that it leads to gets a span anyway.
        let name = request.uri().path().strip_prefix('/').filter(|name| name.starts_with("remit.v1."))?;
        let span = SpanBuilder::from_name(clip(name, MAX_NAME_BYTES).to_owned()).with_kind(SpanKind::Server);
        Some(self.tracer.build_with_context(span, &parent))
    }

    pub fn flush(&self) {
        self.provider.shutdown().unwrap_or_else(|error| tracing::warn!(%error, "some spans were not sent"));
    }
}

fn sampled(traceparent: &str) -> Option<Context> {
    let headers = HashMap::from([(TRACEPARENT.to_owned(), Some(traceparent).filter(|it| !it.is_empty())?.to_owned())]);
    Some(TraceContextPropagator::new().extract(&headers)).filter(|parent| parent.span().span_context().is_sampled())
}

impl Tracer for Traces {
    fn decided(&self, call: &Call<'_>, reply: &Reply<'_>, started: SystemTime) {
        let Some(parent) = sampled(call.traceparent) else { return };
        let attributes = [
            ("remit.agent", reply.agent.0),
            ("remit.tool", clip(call.tool, MAX_NAME_BYTES)),
            ("remit.decision", reply.decision.as_str_name()),
            ("remit.code", reply.code.as_str_name()),
            ("remit.rule_id", reply.rule_id),
            ("remit.decision_id", reply.decision_id),
        ];
        let attributes = attributes.map(|(key, value)| KeyValue::new(key, value.to_owned()));
        let span = SpanBuilder::from_name("remit.decide").with_kind(SpanKind::Server).with_start_time(started);
        drop(self.tracer.build_with_context(span.with_attributes(attributes), &parent));
    }
}
