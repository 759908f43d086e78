//! Each kind of stored thing, in the form that deciding needs.

pub(crate) mod agent;
pub(crate) mod api_key;
pub(crate) mod catalog;
pub(crate) mod delegation;
pub(crate) mod destinations;
pub(crate) mod grants;
pub(crate) mod input_schema;
pub(crate) mod mcp;
pub(crate) mod passport;
pub(crate) mod session;
mod spellings;
pub(crate) mod tool;
