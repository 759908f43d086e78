//! The gateway's own API key, which must be able to do nothing but ask.
//!
//! An MCP server runs beside the gateway, as the same user, and a model steers it. With a wider key in reach, the
//! model could change the policy that holds it.

use tokio::sync::watch;

use crate::model::{Error, names::scope::Scope};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Key {
    /// No handshake has succeeded yet.
    #[default]
    Unchecked,
    Narrow,
    Refused(Error),
}

impl Key {
    /// `scopes` are as a handshake's reply lists them. Earlier releases of the server do not.
    pub(crate) fn with_scopes(scopes: Option<&str>, agent: &str) -> Self {
        let listed = scopes.unwrap_or_default().split(',');
        let others: Vec<_> = listed.filter(|scope| !scope.is_empty() && *scope != Scope::Decide.name()).collect();
        if others.is_empty() {
            return Self::Narrow;
        }
        Self::Refused(Error::denied(format!(
            "the gateway's API key must have only the scope decide, and this one also has {}. Make one with \
             `remit keys create gateway --scope decide --agent {agent} --out gateway.key`, and start the gateway \
             with `--api-key-file gateway.key`",
            others.join(", ")
        )))
    }
}

/// Ends, with the reason, once the key is refused.
pub(crate) async fn refusal(mut key: watch::Receiver<Key>) -> Error {
    loop {
        if let Key::Refused(fault) = &*key.borrow_and_update() {
            return fault.clone();
        }
        if key.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}
