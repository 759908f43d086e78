//! Each kind of stored thing, in the form that deciding needs.

pub mod agent;
pub mod api_key;
pub mod catalog;
pub mod delegation;
pub mod destinations;
pub mod grants;
pub mod input_schema;
pub mod mcp;
pub mod passport;
pub mod session;
pub mod tool;
