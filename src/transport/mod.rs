//! What the listeners and clients share: connections, admission, framing and traces.
//!
//! A request comes in on a [`connection`], passes [`admission`] on its headers alone, and only then reaches its
//! listener, which reads the body into a [`buffer`] that the budget counts.

pub(crate) mod address;
pub(crate) mod admin_runtime;
pub(crate) mod admission;
pub(crate) mod auth;
pub(crate) mod buffer;
pub(crate) mod connection;
pub(crate) mod frames;
pub mod http_client;
pub mod json_call;
pub(crate) mod raw_codec;
pub(crate) mod state;
pub(crate) mod status;
pub(crate) mod traces;

pub(crate) use self::state::ServerState;

pub(crate) type Request = http::Request<tonic::body::Body>;
pub(crate) type Response = http::Response<tonic::body::Body>;
