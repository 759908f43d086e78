//! Transports and commands. Each translates, and calls inward.

pub mod address;
pub mod bundle_file;
pub mod cli;
pub mod client;
pub mod gateway;
pub mod grpc;
pub mod http_client;
pub mod json;
pub mod mcp;
pub mod mesh;
pub mod rest;
pub mod server;
