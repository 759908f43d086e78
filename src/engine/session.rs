//! A session, compiled.

use super::{grants::Grants, symbols::Symbols};
use crate::model::{Report, ids::Name, pb, time::Millis};

#[derive(Debug)]
pub struct Session {
    pub id: Name,
    pub agent_id: Name,
    /// Empty unless the session is bound to one.
    pub delegation_id: Name,
    pub expires: Millis,
    pub grants: Grants,
    pub version: u64,
}

impl Session {
    pub fn compile(session: &pb::Session, symbols: &mut Symbols, report: &mut Report) -> Self {
        Self {
            id: session.id.as_str().into(),
            agent_id: session.agent_id.as_str().into(),
            delegation_id: session.delegation_id.as_str().into(),
            expires: session.expires_at.map(Millis::from).unwrap_or_default(),
            version: session.version,
            grants: Grants::compile(&session.capabilities, symbols, report),
        }
    }
}
