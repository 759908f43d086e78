//! The MCP registry's commands, the gateway and the client that it asks through, against a real `remit serve`.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod approvals;
mod budget;
mod decider;
mod fixture;
mod http;
mod interop;
mod lifetime;
mod mock;
mod proxy;
mod registry;
mod secrets;
mod stdio;
