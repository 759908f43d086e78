//! A session, compiled.

use super::grants::Grants;
use crate::{
    engine::registry::symbols::Symbols,
    model::{
        Report,
        names::ids::{Id, check_id},
        pb,
        time::Millis,
    },
};

#[derive(Debug)]
pub struct Session {
    pub id: Id,
    pub agent_id: Id,
    /// Empty unless the session is bound to one.
    pub delegation_id: Id,
    pub expires: Millis,
    pub grants: Grants,
    pub version: u64,
}

impl Session {
    pub fn compile(session: &pb::Session, symbols: &mut Symbols, report: &mut Report) -> Option<Self> {
        Some(Self {
            id: report.check("id", check_id(&session.id))?,
            agent_id: report.check("agent_id", check_id(&session.agent_id))?,
            delegation_id: report.check("delegation_id", check_id(&session.delegation_id))?,
            expires: session.expires_at.map(Millis::from).unwrap_or_default(),
            version: session.version,
            grants: Grants::compile(&session.capabilities, symbols, report),
        })
    }
}
