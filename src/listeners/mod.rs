//! The ways into a running server. Each translates a request, and calls `Control`.

pub mod envoy;
pub mod grpc;
pub mod health;
pub mod metrics;
pub mod rest;
