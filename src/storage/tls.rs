//! The cryptography behind TLS, for the database's connections and for the listeners.

use std::sync::Arc;

use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

#[expect(deprecated, reason = "the alternative, AWS-LC, takes minutes to build")]
pub(crate) fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
