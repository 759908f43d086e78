//! An MCP server, compiled, and the fingerprints of its tools.

use sha2::{Digest, Sha256};

use crate::{
    engine::{
        Json,
        document::{Document, Value},
        registry::symbols::{Symbol, Symbols},
    },
    model::{
        Report,
        names::{ids::Name, mcp},
        pb,
    },
};

const MAX_DEFINITION_DEPTH: usize = 100;

#[derive(Debug)]
pub(crate) struct McpServer {
    pub id: Name,
    pub name: Name,
    pub enabled: bool,
    pub capability_id: Name,
    pub capability: Symbol,
}

impl McpServer {
    pub(crate) fn compile(server: &pb::McpServer, symbols: &mut Symbols, report: &mut Report) -> Option<Self> {
        report.check("name", mcp::check_server_name(&server.name))?;
        let capability_id = mcp::capability_id(&server.id);
        Some(Self {
            id: server.id.as_str().into(),
            name: server.name.as_str().into(),
            enabled: server.status() == pb::mcp_server::Status::Enabled,
            capability: symbols.intern(&capability_id),
            capability_id: capability_id.into(),
        })
    }
}

/// One entry of a `tools/list`. It is kept whole, since any field of it may reach a model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Definition {
    pub name: String,
    pub canonical: String,
    pub fingerprint: String,
}

impl Definition {
    pub(crate) fn parse(json: &str) -> Result<Self, String> {
        let document = Document::parse(Json::Text(json), MAX_DEFINITION_DEPTH)?;
        let Ok(Some(Value::Text(name))) = document.root().member("name").map(|name| name.map(|it| it.value())) else {
            return Err("a tool's definition needs one name, as text".into());
        };
        let canonical = document.root().canonical_v1();
        Ok(Self { name: name.to_string(), fingerprint: hex::encode(Sha256::digest(&canonical)), canonical })
    }
}
