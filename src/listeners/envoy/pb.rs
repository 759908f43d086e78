//! Envoy's messages, generated from `proto/envoy`.
#![allow(clippy::all, clippy::restriction, unreachable_pub, reason = "generated code")]

include!(concat!(env!("OUT_DIR"), "/envoy.service.auth.v3.rs"));
