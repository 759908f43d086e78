//! The HTTP client for what Remit calls out to. It follows no redirects and uses no proxy.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Under the 5 s after which many servers close an idle connection, which a request could race with.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub type HttpClient = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// Speaks HTTP/1.1, in the clear or over TLS. It trusts the system's certificates, or those in `SSL_CERT_FILE`.
#[expect(deprecated, reason = "ring is the only provider in the build")]
pub fn new() -> HttpClient {
    // A system with no certificates trusts nobody, and can still speak plain HTTP.
    let trusting = ClientConfig::builder().with_native_roots();
    let tls = trusting.unwrap_or_else(|_| ClientConfig::builder().with_root_certificates(RootCertStore::empty()));
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let https = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth()).https_or_http();
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(https.enable_http1().wrap_connector(tcp))
}
