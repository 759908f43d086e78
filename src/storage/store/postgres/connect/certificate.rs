//! Checks the database's certificate.
//!
//! rustls follows the rules of the web, which refuse three things that libpq accepts and that the recipes in
//! PostgreSQL's manual make: a self-signed certificate that is its own root, one of X.509 version 1, and one that has
//! its host only as its common name. Each is accepted here, but only on the word of the operator's own `sslrootcert`.

use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime},
    server::ParsedCertificate,
};
use x509_cert::{
    Certificate, Version,
    der::{Decode, Encode, oid::db::rfc4519::COMMON_NAME},
    ext::pkix::{BasicConstraints, NameConstraints, SubjectAltName, name::GeneralName},
};

type Checked<T = ()> = Result<T, Error>;
type Algorithms = [&'static dyn SignatureVerificationAlgorithm];

#[derive(Debug)]
pub(crate) struct Verifier {
    pub check: Check,
    pub algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub(crate) enum Check {
    /// The connection is encrypted, to whoever answers.
    Nothing,
    Issuer(Roots),
    IssuerAndName(Roots),
}

#[derive(Debug)]
pub(crate) struct Roots {
    anchors: RootCertStore,
    /// The certificates in `sslrootcert`. Empty for the system's roots.
    own: Vec<CertificateDer<'static>>,
}

impl Roots {
    pub(crate) fn own(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(certificates.iter().cloned());
        Self { anchors, own: certificates }
    }

    pub(crate) fn system() -> Self {
        Self { own: Vec::new(), ..Self::own(rustls_native_certs::load_native_certs().certs) }
    }
}

impl Verifier {
    fn check_issuer(
        &self,
        roots: &Roots,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Checked {
        // The operator named this very certificate.
        if roots.own.contains(shown) {
            return check_dates(&parse(shown)?, now);
        }
        self.check_chain(roots, shown, intermediates, now)?;
        // rustls ignores a root's dates, and libpq does not. A renewed root may stand beside the one that it replaces.
        let is_out_of_date = |root: &CertificateDer<'_>| parse(root).is_ok_and(|it| check_dates(&it, now).is_err());
        if roots.own.iter().any(is_out_of_date) {
            let current = Roots::own(roots.own.iter().filter(|root| !is_out_of_date(root)).cloned().collect());
            self.check_chain(&current, shown, intermediates, now).map_err(|_| CertificateError::Expired)?;
        }
        Ok(())
    }

    fn check_chain(
        &self,
        roots: &Roots,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Checked {
        if let Some(old) = parse(shown).ok().filter(|it| it.tbs_certificate.version == Version::V1) {
            let mut issuers = roots.own.iter().flat_map(parse).filter(may_issue_anything);
            if !issuers.any(|issuer| self.has_signed(&issuer, &old).is_ok()) {
                return Err(CertificateError::UnknownIssuer.into());
            }
            return check_dates(&old, now);
        }
        let shown = ParsedCertificate::try_from(shown)?;
        verify_server_cert_signed_by_trust_anchor(&shown, &roots.anchors, intermediates, now, self.algorithms.all)
    }

    fn has_signed(&self, issuer: &Certificate, issued: &Certificate) -> Checked {
        if issuer.tbs_certificate.subject != issued.tbs_certificate.issuer {
            return Err(CertificateError::UnknownIssuer.into());
        }
        let signed = issued.tbs_certificate.to_der().map_err(unreadable)?;
        check_signature(&public_key(issuer)?, self.algorithms.all, &signed, issued.signature.raw_bytes())
    }
}

fn check_name(
    roots: &Roots,
    shown: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    host: &ServerName<'_>,
) -> Checked {
    // rustls holds only the alternative names to an authority's constraints, so under any, only those count.
    let mut authorities = roots.own.iter().chain(intermediates);
    let common_name_counts =
        !roots.own.is_empty() && authorities.all(|it| parse(it).is_ok_and(|it| is_unconstrained(&it)));
    if common_name_counts && let Some(name) = parse(shown).ok().and_then(|it| only_name(&it, host)) {
        if name_fits(&name, &host.to_str()) {
            return Ok(());
        }
        return Err(
            CertificateError::NotValidForNameContext { expected: host.to_owned(), presented: vec![name] }.into()
        );
    }
    verify_server_name(&ParsedCertificate::try_from(shown)?, host)
}

/// The common name of a certificate that has no alternative name of the same sort as `host`.
fn only_name(certificate: &Certificate, host: &ServerName<'_>) -> Option<String> {
    let alternatives = certificate.tbs_certificate.get::<SubjectAltName>().ok()?;
    let is_address = matches!(host, ServerName::IpAddress(_));
    for alternative in alternatives.into_iter().flat_map(|(_, names)| names.0) {
        match alternative {
            GeneralName::DnsName(_) if !is_address => return None,
            GeneralName::IpAddress(_) if is_address => return None,
            _ => {}
        }
    }
    let mut attributes = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common_name = attributes.find(|attribute| attribute.oid == COMMON_NAME)?;
    String::from_utf8(common_name.value.value().into()).ok()
}

/// `*` stands for one whole first label.
fn name_fits(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, host_domain))) => domain.eq_ignore_ascii_case(host_domain),
        _ => name.eq_ignore_ascii_case(host),
    }
}

fn is_unconstrained(authority: &Certificate) -> bool {
    matches!(authority.tbs_certificate.get::<NameConstraints>(), Ok(None))
}

/// A root of version 1 has no way to say that it is an authority.
fn may_issue_anything(root: &Certificate) -> bool {
    let is_authority = matches!(root.tbs_certificate.get::<BasicConstraints>(), Ok(Some((_, basic))) if basic.ca);
    (is_authority || root.tbs_certificate.version == Version::V1) && is_unconstrained(root)
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Checked {
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired.into());
    }
    Ok(())
}

fn check_signature(
    key: &SubjectPublicKeyInfoDer<'_>,
    algorithms: &Algorithms,
    message: &[u8],
    signature: &[u8],
) -> Checked {
    let key = webpki::RawPublicKeyEntity::try_from(key).map_err(unreadable)?;
    let is_good = algorithms.iter().any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok());
    if is_good { Ok(()) } else { Err(CertificateError::BadSignature.into()) }
}

fn parse(certificate: &CertificateDer<'_>) -> Checked<Certificate> {
    Certificate::from_der(certificate).map_err(unreadable)
}

fn public_key(certificate: &Certificate) -> Checked<SubjectPublicKeyInfoDer<'static>> {
    Ok(certificate.tbs_certificate.subject_public_key_info.to_der().map_err(unreadable)?.into())
}

fn unreadable(_: impl std::error::Error) -> Error {
    CertificateError::BadEncoding.into()
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        match &self.check {
            Check::Nothing => {}
            Check::Issuer(roots) => self.check_issuer(roots, shown, intermediates, now)?,
            Check::IssuerAndName(roots) => {
                self.check_issuer(roots, shown, intermediates, now)?;
                check_name(roots, shown, intermediates, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    // In every mode the server must prove that it has its certificate's key. Channel binding rests on that.

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        let for_scheme = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = for_scheme.map(|(_, algorithms)| *algorithms).unwrap_or_default();
        check_signature(&public_key(&parse(shown)?)?, algorithms, message, signed.signature())?;
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls13_signature_with_raw_key(message, &public_key(&parse(shown)?)?, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, IsCa, Issuer, KeyPair, date_time_ymd};

    use super::*;
    use crate::storage::tls::crypto_provider;

    #[test]
    fn a_root_that_has_expired_vouches_for_nothing() {
        let key = KeyPair::generate().unwrap();
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let current = root.self_signed(&key).unwrap().der().clone();
        root.not_after = date_time_ymd(2001, 1, 1);
        let expired = root.self_signed(&key).unwrap().der().clone();
        let server = CertificateParams::new(["db.test".to_owned()]).unwrap();
        let shown = server.signed_by(&KeyPair::generate().unwrap(), &Issuer::new(root, key)).unwrap();

        let algorithms = crypto_provider().signature_verification_algorithms;
        let verifier = Verifier { check: Check::Nothing, algorithms };
        let check = |roots| verifier.check_issuer(&Roots::own(roots), shown.der(), &[], UnixTime::now());
        assert_eq!(check(vec![expired.clone()]), Err(CertificateError::Expired.into()));
        assert_eq!(check(vec![expired, current]), Ok(()));
    }

    #[test]
    fn a_wildcard_stands_for_one_label() {
        assert!(name_fits("DB.shop.test", "db.shop.test") && name_fits("*.shop.test", "db.shop.test"));
        for host in ["shop.test", "a.db.shop.test", "db.shop.test.other.test", "test"] {
            assert!(!name_fits("*.shop.test", host), "{host}");
        }
    }
}
