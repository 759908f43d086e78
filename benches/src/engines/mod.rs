//! Each engine: the workload in its own form, how to start it, and how to ask it.

#[cfg(feature = "cedar")]
pub mod cedar;
pub mod cerbos;
pub mod floor;
pub mod mcp;
pub mod mesh;
pub mod opa;
pub mod postgres;
pub mod protobuf;
pub mod remit;
