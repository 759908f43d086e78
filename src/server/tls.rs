//! TLS for the TCP listeners, with certificates that are read again when they change.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use arc_swap::ArcSwap;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
};

use super::settings::ServerSettings;
use crate::{
    model::{Error, Result, error::Doing, text::without_bom},
    storage::tls::crypto_provider,
};

/// Polling the content works however files are replaced: in place, by rename, or by Kubernetes' symlinks.
const CHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct Paths {
    cert: PathBuf,
    key: PathBuf,
    client_ca: Option<PathBuf>,
}

#[derive(PartialEq)]
struct Contents {
    cert: Vec<u8>,
    key: Vec<u8>,
    client_ca: Option<Vec<u8>>,
}

#[derive(Clone)]
pub(crate) struct Tls(Arc<ArcSwap<ServerConfig>>);

impl Tls {
    /// `None` if TLS is off.
    pub(crate) fn start(settings: &ServerSettings) -> Result<Option<Self>> {
        let Some((cert, key)) = settings.tls_cert.clone().zip(settings.tls_key.clone()) else { return Ok(None) };
        let paths = Paths { cert, key, client_ca: settings.tls_client_ca.clone() };
        let contents = paths.read()?;
        let tls = Self(Arc::new(ArcSwap::from_pointee(contents.config()?)));
        tokio::spawn(tls.clone().reload(paths, contents));
        Ok(Some(tls))
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        self.0.load_full().into()
    }

    async fn reload(self, paths: Paths, contents: Contents) {
        let mut last = Ok(contents);
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let contents = paths.read();
            if contents == last {
                continue;
            }
            // A certificate and its key are not replaced at the same instant, so a mismatch may pass.
            match contents.as_ref().map_err(Clone::clone).and_then(Contents::config) {
                Ok(config) => {
                    self.0.store(Arc::new(config));
                    tracing::info!("reloaded the TLS certificates");
                }
                Err(error) => tracing::warn!(%error, "keeping the previous TLS certificates"),
            }
            last = contents;
        }
    }
}

impl Paths {
    fn read(&self) -> Result<Contents> {
        let read = |path: &Path| fs::read(path).doing(format_args!("read {}", path.display()));
        let client_ca = self.client_ca.as_deref().map(read).transpose()?;
        Ok(Contents { cert: read(&self.cert)?, key: read(&self.key)?, client_ca })
    }
}

impl Contents {
    fn config(&self) -> Result<ServerConfig> {
        let provider = crypto_provider();
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .doing("set up TLS")?;
        let builder = match &self.client_ca {
            None => builder.with_no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates("tls_client_ca", pem)?);
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build();
                builder.with_client_cert_verifier(
                    verifier.map_err(|error| Error::invalid("tls_client_ca", error.to_string()))?,
                )
            }
        };
        let key = PrivateKeyDer::from_pem_slice(without_bom(&self.key));
        let key = key.map_err(|_| Error::invalid("tls_key", "holds no unencrypted private key in PEM"))?;
        let config = builder.with_single_cert(certificates("tls_cert", &self.cert)?, key);
        let mut config =
            config.map_err(|error| Error::invalid("tls_key", format!("does not fit tls_cert: {error}")))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config)
    }
}

fn certificates(setting: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let parsed = CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<Vec<_>, _>>().ok();
    parsed.filter(|found| !found.is_empty()).ok_or_else(|| Error::invalid(setting, "holds no certificate in PEM"))
}
