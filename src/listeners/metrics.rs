//! Prometheus metrics. The only label is the code, so no caller can add a series.

use std::{fmt, sync::Arc};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};

use super::health;
use crate::{
    control::decide::observe::LATENCY_BOUNDS,
    model::{Result, error::Doing},
    transport::ServerState,
};

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn render(state: &Arc<ServerState>) -> Result<String> {
    let (mut registry, mut out) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Metrics(state.clone())));
    text::encode(&mut out, &registry).doing("write the metrics")?;
    Ok(out)
}

struct Metrics(Arc<ServerState>);

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
    }
}

impl Collector for Metrics {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        let control = &self.0.control;
        let mut decisions =
            out.encode_descriptor("remit_decisions", "Decisions, by code.", None, MetricType::Counter)?;
        for (code, count) in control.observer().by_code() {
            decisions
                .encode_family(&[("code", code.as_str_name())])?
                .encode_counter::<NoLabelSet, _, u64>(&count, None)?;
        }

        let (counts, total) = control.observer().latencies();
        let bounds = LATENCY_BOUNDS.iter().map(|micros| *micros as f64 / 1e6).chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(counts.iter().copied()).collect();
        let help = "From starting on a call, or on the batch that it came in, until its answer is ready.";
        out.encode_descriptor("remit_decision_duration_seconds", help, None, MetricType::Histogram)?
            .encode_histogram::<NoLabelSet>(total.as_secs_f64(), counts.iter().sum(), &buckets, None)?;

        let help = "Views that were worked out for watchers.";
        out.encode_descriptor("remit_watch_looks", help, None, MetricType::Counter)?
            .encode_counter::<NoLabelSet, _, u64>(&self.0.watchers.looks(), None)?;

        let gauges = [
            ("remit_revision", "The revision in force.", control.revision()),
            ("remit_decision_log_lag", "Decisions that are not in a log file yet.", control.log_lag()),
            (
                "remit_in_flight_bytes",
                "How much of max_in_flight_size is in use.",
                self.0.admission.budget.used() as u64,
            ),
            (
                "remit_ready",
                "1 while this server can decide and revoke.",
                health::why_unready(&self.0).is_none().into(),
            ),
            ("remit_store_failing", "1 while admin writes fail.", control.writes_are_failing().into()),
            ("remit_ledger_failing", "1 while calls that need the ledger fail.", control.ledger_is_failing().into()),
        ];
        gauges.into_iter().try_for_each(|(name, help, value)| {
            out.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value.cast_signed())
        })
    }
}
