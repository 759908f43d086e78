//! Turns `authorization: Bearer <key>` into a [`Caller`].

use http::{HeaderMap, header::AUTHORIZATION};

use crate::{
    control::{Caller, Control},
    model::{Error, ErrorKind, Result},
};

/// The response metadata that lists the calling key's scopes, so that a gateway can refuse a key that has too many.
pub(crate) const SCOPES_HEADER: &str = "remit-scopes";
pub(crate) const IDEMPOTENCY_KEY: &str = "idempotency-key";
const MAX_IDEMPOTENCY_KEY_BYTES: usize = 256;

pub(crate) fn no_key() -> Error {
    Error::new(ErrorKind::Unauthenticated, "", "send an API key in the header \"authorization: Bearer <key>\"")
}

pub(crate) fn authenticate(control: &Control, headers: &HeaderMap) -> Result<Caller> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
    let (_, secret) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer ")).ok_or_else(no_key)?;
    let mut caller = control.authenticate(secret.trim_ascii())?;
    if let Some(key) = headers.get(IDEMPOTENCY_KEY) {
        let key = key.to_str().ok().filter(|key| (1..=MAX_IDEMPOTENCY_KEY_BYTES).contains(&key.len()));
        let fault =
            || Error::invalid("Idempotency-Key", format!("must be 1 to {MAX_IDEMPOTENCY_KEY_BYTES} ASCII characters"));
        caller.idempotency_key = Some(key.ok_or_else(fault)?.to_owned());
    }
    Ok(caller)
}

/// A request's message, and the caller whom admission found.
pub(crate) fn split<T>(request: tonic::Request<T>) -> Result<(Caller, T)> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((extensions.remove().ok_or_else(no_key)?, message))
}
