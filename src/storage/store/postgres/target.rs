//! A `postgres://` URL, and the TLS that it asks for. No message here repeats any part of the URL, since a
//! password with a stray character in it can end up in any of them.

use std::{fmt, path::PathBuf, sync::Arc};

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Config, Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::{
    self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use crate::{
    model::{Result, error::Doing},
    storage::tls::crypto_provider,
};

#[derive(Clone)]
pub struct Target {
    pub(super) config: Config,
    verifies: bool,
    root_certificates: Option<PathBuf>,
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://...")
    }
}

impl Target {
    /// `sslmode` means what it does to libpq. Left out, it is `verify-full` for any host but this machine.
    pub fn parse(url: &str) -> Result<Self, String> {
        let unreadable = "must be sled, or postgres://user:password@host:port/database, with any @ : / ? % in the \
                          password percent-encoded, and options that libpq would know";
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // The driver takes all before the first `@` for credentials, and would find other options, or another host.
        let is_ambiguous = base.matches('@').count() > 1 || query.contains('@');
        if !(url.starts_with("postgres://") || url.starts_with("postgresql://")) || is_ambiguous {
            return Err(unreadable.into());
        }
        let option = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let others = query.split('&').filter(|pair| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert="));
        let mut config: Config =
            format!("{base}?{}", others.collect::<Vec<_>>().join("&")).parse().map_err(|_| unreadable)?;
        let root_certificates = option("sslrootcert").map(|path| percent_decode_str(path).decode_utf8_lossy());
        let has_roots = root_certificates.is_some();
        let is_local =
            config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(|it| it.is_loopback());
        let (mode, verifies) = match option("sslmode") {
            None if is_local && !has_roots => (SslMode::Prefer, false),
            None | Some("verify-full" | "verify-ca") => (SslMode::Require, true),
            Some("require") => (SslMode::Require, has_roots),
            Some("prefer" | "allow") => (SslMode::Prefer, false),
            Some("disable") => (SslMode::Disable, false),
            Some(_) => return Err("sslmode must be verify-full, verify-ca, require, prefer or disable".into()),
        };
        // A standby could confirm that we are current while it is behind itself.
        config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("remit");
        }
        Ok(Self {
            config,
            verifies,
            root_certificates: root_certificates.filter(|it| it != "system").map(|it| (&*it).into()),
        })
    }

    pub(super) fn tls(&self) -> Result<MakeRustlsConnect> {
        let provider = crypto_provider();
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .doing("set up TLS")?;
        if !self.verifies {
            let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate(provider)));
            return Ok(MakeRustlsConnect::new(builder.with_no_client_auth()));
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.root_certificates {
            Some(path) => {
                CertificateDer::pem_file_iter(path).and_then(Iterator::collect).doing("read the store's sslrootcert")?
            }
            None => rustls_native_certs::load_native_certs().certs,
        });
        Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

/// For `sslmode=require`, which encrypts and checks no certificate.
#[derive(Debug)]
struct AnyCertificate(Arc<CryptoProvider>);

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Checked<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
