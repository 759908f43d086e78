//! TLS to the database: whether to use it, whom to trust, and which certificate to show.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::{
    ClientConfig, ProtocolVersion, SupportedProtocolVersion,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};

use super::{
    certificate::{Check, Roots, Verifier},
    parameters::{Environment, Parameters, in_home},
};
use crate::{
    model::{Error, Result, error::Doing},
    storage::tls::crypto_provider,
};

/// libpq's `sslmode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("verify-full", Mode::VerifyFull),
    ("verify-ca", Mode::VerifyCa),
    ("require", Mode::Require),
    ("prefer", Mode::Prefer),
    ("allow", Mode::Allow),
    ("disable", Mode::Disable),
];

const VERSIONS: [(&str, ProtocolVersion); 4] = [
    ("TLSv1", ProtocolVersion::TLSv1_0),
    ("TLSv1.1", ProtocolVersion::TLSv1_1),
    ("TLSv1.2", ProtocolVersion::TLSv1_2),
    ("TLSv1.3", ProtocolVersion::TLSv1_3),
];

impl Mode {
    /// The connections to try, in order. `Require` is one with TLS, and `Disable` one without.
    pub(crate) fn attempts(self) -> &'static [SslMode] {
        match self {
            Self::Disable => &[SslMode::Disable],
            Self::Allow => &[SslMode::Disable, SslMode::Require],
            Self::Prefer => &[SslMode::Require, SslMode::Disable],
            Self::Require | Self::VerifyCa | Self::VerifyFull => &[SslMode::Require],
        }
    }
}

#[derive(Clone)]
pub(crate) struct Tls {
    pub mode: Mode,
    roots: Option<PathBuf>,
    identity: Option<Identity>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

/// The files of the client's own certificate.
#[derive(Clone)]
struct Identity {
    certificate: PathBuf,
    key: PathBuf,
}

impl Tls {
    pub(crate) fn new(
        parameters: &Parameters,
        default_mode: Mode,
        environment: Environment<'_>,
    ) -> Result<Self, String> {
        let mode = parameters.choice("sslmode", &MODES)?.unwrap_or(default_mode);
        // A default file may be absent. One that is named must be there, though libpq would go on without it.
        let file = |name, default| {
            parameters.get(name).map(PathBuf::from).or(in_home(default, environment).filter(|path| path.exists()))
        };
        let roots = match parameters.get("sslrootcert") {
            Some("system") if mode == Mode::VerifyFull => None,
            Some("system") => return Err("sslrootcert=system needs sslmode=verify-full".into()),
            Some(_) | None => file("sslrootcert", ".postgresql/root.crt"),
        };
        // libpq reads this list whenever it has a file of roots. Passing over it would accept a revoked certificate.
        let has_revocations = in_home(".postgresql/root.crl", environment).is_some_and(|path| path.exists());
        if has_revocations && roots.is_some() && mode != Mode::Disable {
            return Err("Remit does not support revocation lists, and ~/.postgresql/root.crl is one; \
                        move it away to connect without it"
                .into());
        }
        let shows_certificate = parameters.choice("sslcertmode", &[("allow", true), ("disable", false)])?;
        let certificate = file("sslcert", ".postgresql/postgresql.crt").filter(|_| shows_certificate != Some(false));
        let identity = match (certificate, file("sslkey", ".postgresql/postgresql.key")) {
            (Some(certificate), Some(key)) => Some(Identity { certificate, key }),
            (Some(_), None) => return Err("sslcert needs its key; add sslkey=FILE".into()),
            (None, _) => None,
        };
        let sends_name = parameters.get("sslsni").is_none_or(|value| value.starts_with('1'));
        Ok(Self { mode, roots, identity, versions: versions(parameters)?, sends_name })
    }

    /// Reads the files as they are now.
    pub(crate) fn connector(&self) -> Result<MakeRustlsConnect> {
        let provider = crypto_provider();
        let verifier = Verifier { check: self.check()?, algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.versions)
            .doing("set up TLS")?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match self.identity.as_ref().filter(|_| self.mode != Mode::Disable) {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(identity.read(&provider)?)),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sends_name;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn check(&self) -> Result<Check> {
        let own = |path| certificates(path, "sslrootcert").map(Roots::own);
        Ok(match (self.mode, self.roots.as_deref()) {
            (Mode::Disable, _) | (Mode::Allow | Mode::Prefer | Mode::Require, None) => Check::Nothing,
            (Mode::Allow | Mode::Prefer | Mode::Require | Mode::VerifyCa, Some(path)) => Check::Issuer(own(path)?),
            (Mode::VerifyFull, Some(path)) => Check::IssuerAndName(own(path)?),
            // Anyone can get a certificate from a public authority, so only the name gives those any meaning.
            (Mode::VerifyCa | Mode::VerifyFull, None) => Check::IssuerAndName(Roots::system()),
        })
    }
}

impl Identity {
    fn read(&self, provider: &CryptoProvider) -> Result<SingleCertAndKey> {
        let chain = certificates(&self.certificate, "sslcert")?;
        let metadata = fs::metadata(&self.key).doing("read the store's sslkey")?;
        // libpq's rule. The group may read root's file, which is how Kubernetes mounts a secret.
        let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
        if metadata.mode() & forbidden != 0 {
            return Err(Error::unavailable("others can use the store's sslkey; run `chmod 600` on it"));
        }
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .doing("read the store's sslkey, which must be PEM with no passphrase, as `openssl pkey` writes it")?;
        let key = provider.key_provider.load_private_key(key).doing("use the store's sslkey")?;
        // rustls would compare the key with the certificate, and cannot read one of version 1. The server compares them.
        Ok(CertifiedKey::new(chain, key).into())
    }
}

fn certificates(path: &Path, parameter: &str) -> Result<Vec<CertificateDer<'static>>> {
    let read: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let certificates = read.doing(format_args!("read the store's {parameter}"))?;
    if certificates.is_empty() {
        return Err(Error::unavailable(format!("the store's {parameter} holds no certificate in PEM")));
    }
    Ok(certificates)
}

fn versions(parameters: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let lowest = parameters.choice("ssl_min_protocol_version", &VERSIONS)?.map_or(0, u16::from);
    let highest = parameters.choice("ssl_max_protocol_version", &VERSIONS)?.map_or(u16::MAX, u16::from);
    let mut versions = vec![&TLS13, &TLS12];
    versions.retain(|it| (lowest..=highest).contains(&u16::from(it.version)));
    if versions.is_empty() {
        return Err("ssl_min_protocol_version and ssl_max_protocol_version must admit TLSv1.2 or TLSv1.3".into());
    }
    Ok(versions)
}

#[test]
fn a_default_revocation_list_is_refused_wherever_libpq_would_read_it() {
    let home = tempfile::tempdir().unwrap();
    let environment = |name: &str| (name == "HOME").then(|| home.path().to_str().unwrap().into());
    let refusal = |options: &str| {
        let parameters = Parameters::gather(&format!("postgres://db.test/db?{options}"), &environment).unwrap();
        Tls::new(&parameters, Mode::VerifyFull, &environment).err()
    };
    fs::create_dir(home.path().join(".postgresql")).unwrap();
    fs::write(home.path().join(".postgresql/root.crl"), "").unwrap();
    assert_eq!(refusal("sslmode=require"), None);
    fs::write(home.path().join(".postgresql/root.crt"), "").unwrap();
    for options in ["sslmode=require", "sslrootcert=other.crt"] {
        assert!(refusal(options).unwrap().contains("root.crl"));
    }
    assert_eq!([refusal("sslmode=disable"), refusal("sslrootcert=system")], [None, None]);
}
