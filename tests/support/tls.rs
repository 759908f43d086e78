//! A certificate authority.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use remit::client::{Client, Tls};

use super::{Api, Launch, Server};

pub struct Authority(pub CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate for loopback, and its key.
    pub fn issue(&self) -> (Vec<u8>, Vec<u8>) {
        self.issue_to(SanType::IpAddress([127, 0, 0, 1].into()))
    }

    pub fn issue_to(&self, name: SanType) -> (Vec<u8>, Vec<u8>) {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
        params.subject_alt_names.push(name);
        let certificate = params.signed_by(&key, &self.0).unwrap();
        (certificate.pem().into(), key.serialize_pem().into())
    }

    /// Writes the server's files, and returns the flags that name them.
    pub fn equip(&self, server: &Server) -> [String; 4] {
        let (certificate, key) = self.issue();
        ["--tls-cert".into(), server.file("tls.crt", certificate), "--tls-key".into(), server.file("tls.key", key)]
    }

    pub fn prepare_server(&self) -> Server {
        let mut server = Launch::default().prepare();
        server.launch.flags = self.equip(&server).into();
        server
    }

    /// A new connection that trusts only this authority.
    pub fn connect(&self, server: &Server, identity: Option<(Vec<u8>, Vec<u8>)>) -> Api {
        let tls = Tls { ca: Some(self.0.pem().into()), identity };
        Api { client: Client::with_tls(server.grpc(), &server.admin_key(), tls).unwrap(), ..server.admin() }
    }
}
