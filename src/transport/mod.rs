//! What the listeners and clients share: connections, admission, framing and traces.
//!
//! A request comes in on a [`connection`], passes [`admission`] on its headers alone, and only then reaches its
//! listener, which reads the body into a [`buffer`] that the budget counts.

pub mod address;
pub mod admin_runtime;
pub mod admission;
pub mod auth;
pub mod buffer;
pub mod connection;
pub mod frames;
pub mod http_client;
pub mod json_call;
pub mod raw_codec;
pub mod state;
pub mod status;
pub mod traces;

pub use self::state::ServerState;

pub type Request = http::Request<tonic::body::Body>;
pub type Response = http::Response<tonic::body::Body>;
