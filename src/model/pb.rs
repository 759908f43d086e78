//! The messages and services of the `remit.v1` package, generated from `proto/`.
#![allow(clippy::all, clippy::restriction, unreachable_pub, reason = "generated code")]

include!(concat!(env!("OUT_DIR"), "/remit.v1.rs"));
