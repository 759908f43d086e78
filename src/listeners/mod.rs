//! The ways into a running server. Each translates a request, and calls `Control`.

pub(crate) mod envoy;
pub(crate) mod grpc;
pub(crate) mod health;
pub(crate) mod metrics;
pub(crate) mod rest;
