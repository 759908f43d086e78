//! Keeps each MCP session to the client that opened it. Many servers let anyone who knows a session's id use it.
//!
//! A client gets the server's id with a seal after it: a keyed hash of that id and of who the client is. So nothing
//! is remembered, and sessions outlast a restart of the gateway.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use serde::Deserialize;

use super::tokens::{Holder, bearer_token};
use crate::formats::mcp::http::SESSION_HEADER;

/// The key of the seals, which no client may know.
pub(crate) struct Seals([u8; blake3::KEY_LEN]);

/// The seals of one client.
pub(crate) struct Seal([u8; blake3::KEY_LEN]);

/// The request names a session that this client did not open through this gateway.
pub(crate) struct NotItsSession;

impl Seals {
    pub(crate) fn from_api_key(secret: &str) -> Self {
        Self(blake3::derive_key("Remit gateway: seals of MCP sessions, version 1", secret.as_bytes()))
    }

    /// A client is the holder of one of the gateway's tokens, together with who it says it is to the upstream.
    pub(super) fn of_client(&self, holder: Holder, headers: &HeaderMap) -> Seal {
        let authorization = headers.get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        let mut client = blake3::Hasher::new_keyed(&self.0);
        client.update(holder.0.as_bytes());
        match subject_of_jwt(authorization) {
            Some(subject) => client.update(b"\n").update(subject.as_bytes()),
            None => client.update(authorization),
        };
        Seal(client.finalize().into())
    }
}

/// What stays the same when an OAuth client refreshes its token. The upstream checks the signature.
fn subject_of_jwt(authorization: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Claims {
        iss: Option<String>,
        sub: String,
    }
    let claims = bearer_token(authorization)?.split(|byte| *byte == b'.').nth(1)?;
    let Claims { iss, sub } = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
    serde_json::to_string(&(iss, sub)).ok()
}

impl Seal {
    fn of(&self, id: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(&self.0, id)
    }

    /// Seals the id in a response's headers.
    pub(crate) fn put_on(&self, headers: &mut HeaderMap) {
        let Some(id) = headers.remove(SESSION_HEADER) else { return };
        let sealed = [id.as_bytes(), b".", self.of(id.as_bytes()).to_hex().as_bytes()].concat();
        if let Ok(sealed) = HeaderValue::from_bytes(&sealed) {
            headers.insert(SESSION_HEADER, sealed);
        }
    }

    /// Leaves only the server's own id in a request's headers.
    pub(crate) fn take_off(&self, headers: &mut HeaderMap) -> Result<(), NotItsSession> {
        let Some(sealed) = headers.remove(SESSION_HEADER) else { return Ok(()) };
        let (id, seal) = sealed.to_str().ok().and_then(|it| it.rsplit_once('.')).ok_or(NotItsSession)?;
        if blake3::Hash::from_hex(seal).map_err(|_| NotItsSession)? != self.of(id.as_bytes()) {
            return Err(NotItsSession);
        }
        headers.insert(SESSION_HEADER, HeaderValue::from_str(id).map_err(|_| NotItsSession)?);
        Ok(())
    }

    /// Tells apart what the gateway keeps for this client's request from what it keeps for others. A server may show
    /// each session, and each holder of a token, other tools.
    pub(crate) fn session_key(&self, headers: &HeaderMap) -> blake3::Hash {
        let mut key = blake3::Hasher::new_keyed(&self.0);
        for name in [SESSION_HEADER, AUTHORIZATION.as_str(), "mcp-protocol-version"] {
            key.update(headers.get(name).map_or(&[], HeaderValue::as_bytes)).update(b"\n");
        }
        key.finalize()
    }
}
