//! OpenTelemetry traces. Remit starts none: it adds a span to each sampled trace that reaches it.
//!
//! The SDK reads most of the standard `OTEL_*` variables itself. Those that it leaves to the program are read here.

use std::{collections::HashMap, env, fs, time::SystemTime};

use opentelemetry::{
    Context, Key, KeyValue,
    propagation::TextMapPropagator,
    trace::{SpanBuilder, SpanKind, TraceContextExt, Tracer as _, TracerProvider},
};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    resource::{EnvResourceDetector, ResourceDetector},
    trace::{SdkTracer, SdkTracerProvider, Span},
};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use super::Request;
use crate::{
    control::decide::observe::Tracer,
    engine::{Call, decide::reply::Reply},
    model::{Error, Result, error::Doing, names::ids::MAX_NAME_BYTES, text::clip},
};

pub(crate) const TRACEPARENT: &str = "traceparent";

#[derive(Clone)]
pub(crate) struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    /// Sends to `endpoint`, or else to the collector that the standard variables name, unless they turn traces off.
    pub(crate) fn configured(endpoint: Option<&http::Uri>) -> Result<Option<Self>> {
        let is_set_to = |name, value| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
        if is_set_to("OTEL_SDK_DISABLED", "true") || is_set_to("OTEL_TRACES_EXPORTER", "none") {
            return Ok(None);
        }
        if let Some(endpoint) = endpoint {
            return Self::start(endpoint).map(Some);
        }
        // A platform sets these for every program that it runs, so one that Remit cannot follow does not stop it.
        Ok(Self::from_variables().unwrap_or_else(|error| {
            tracing::warn!(%error, "no traces will be sent");
            None
        }))
    }

    fn from_variables() -> Result<Option<Self>> {
        let Some(endpoint) = exporter_variable("ENDPOINT") else { return Ok(None) };
        let exporters = variable("OTEL_TRACES_EXPORTER").unwrap_or("otlp".into());
        if !exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")) {
            return Err(Error::invalid("OTEL_TRACES_EXPORTER", "Remit has only otlp"));
        }
        if exporter_variable("PROTOCOL").is_some_and(|protocol| !protocol.eq_ignore_ascii_case("grpc")) {
            let advice = "Remit speaks only grpc; give --otlp-endpoint the collector's gRPC port, usually 4317";
            return Err(Error::invalid("OTEL_EXPORTER_OTLP_PROTOCOL", advice));
        }
        let is_insecure = exporter_variable("INSECURE").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let url = match (endpoint.contains("://"), is_insecure) {
            (true, _) => endpoint,
            (false, true) => format!("http://{endpoint}"),
            (false, false) => format!("https://{endpoint}"),
        };
        Self::start(&url.parse().doing("read OTEL_EXPORTER_OTLP_ENDPOINT")?).map(Some)
    }

    pub(crate) fn start(endpoint: &http::Uri) -> Result<Self> {
        let mut exporter = SpanExporter::builder().with_tonic().with_endpoint(endpoint.to_string());
        if endpoint.scheme_str() == Some("https") {
            exporter = exporter.with_tls_config(tls()?);
        }
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.build().doing("set up otlp_endpoint")?)
            .with_resource(resource())
            .build();
        Ok(Self { tracer: provider.tracer("remit"), provider })
    }

    /// The span of a call other than a decision. It ends when dropped.
    pub(crate) fn call(&self, request: &Request) -> Option<Span> {
        let parent = sampled(request.headers().get(TRACEPARENT)?.to_str().ok()?)?;
        // A REST path holds names, and the method that it leads to gets a span anyway.
        let name = request.uri().path().strip_prefix('/').filter(|name| name.starts_with("remit.v1."))?;
        let span = SpanBuilder::from_name(clip(name, MAX_NAME_BYTES).to_owned()).with_kind(SpanKind::Server);
        Some(self.tracer.build_with_context(span, &parent))
    }

    pub(crate) fn flush(&self) {
        self.provider.shutdown().unwrap_or_else(|error| tracing::warn!(%error, "some spans were not sent"));
    }
}

/// The specification takes an empty variable for an unset one.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn exporter_variable(suffix: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}")).or(variable(&format!("OTEL_EXPORTER_OTLP_{suffix}")))
}

fn tls() -> Result<ClientTlsConfig> {
    let file = |suffix| exporter_variable(suffix).map(|path| fs::read(&path).doing(format_args!("read {path}")));
    let tls = match file("CERTIFICATE").transpose()? {
        Some(roots) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(roots)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    match (file("CLIENT_CERTIFICATE"), file("CLIENT_KEY")) {
        (Some(certificate), Some(key)) => Ok(tls.identity(Identity::from_pem(certificate?, key?))),
        (None, None) => Ok(tls),
        _ => Err(Error::invalid("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "goes with OTEL_EXPORTER_OTLP_CLIENT_KEY")),
    }
}

fn resource() -> Resource {
    let in_attributes = || EnvResourceDetector::new().detect().get(&Key::new("service.name")).map(|it| it.to_string());
    let name = variable("OTEL_SERVICE_NAME").or_else(in_attributes).unwrap_or("remit".into());
    Resource::builder().with_service_name(name).build()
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
