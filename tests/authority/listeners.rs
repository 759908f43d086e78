//! TLS, mTLS and Unix sockets.

use serde_json::json;
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::{
    TlsConnector,
    rustls::{ClientConfig, RootCertStore},
};

use crate::{
    http::Http,
    support::{Api, Authority, Launch, Server, assert_mentions, eventually, run},
};

async fn works(api: &Api) -> bool {
    api.call("ListAgents", json!({})).await.is_ok()
}

#[tokio::test]
async fn tls_covers_both_listeners_and_shuts_out_plaintext() {
    let authority = Authority::new("ours");
    let mut server = authority.prepare_server();
    server.resume();
    assert!(works(&authority.connect(&server, None)).await);
    assert!(!works(&Authority::new("another").connect(&server, None)).await);
    assert!(!works(&server.admin()).await);
    server.cli(&["agents", "list"]).failed(1, &["REMIT_CA_FILE"]);
    server.cli(&["agents", "list", "--ca-file", &server.file("ca.crt", authority.0.pem())]).ok();

    let mut roots = RootCertStore::empty();
    roots.add(authority.0.der().clone()).unwrap();
    #[expect(deprecated, reason = "ring is the only provider that is built")]
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let socket = TcpStream::connect(server.http()).await.unwrap();
    let socket = TlsConnector::from(std::sync::Arc::new(config)).connect("127.0.0.1".try_into().unwrap(), socket).await;
    assert_eq!(Http::admin(&server).send_over(socket.unwrap(), "GET /v1/agents", "").await.status(), 200);
}

#[tokio::test]
async fn mtls_admits_only_the_client_authoritys_certificates_and_still_needs_a_key() {
    let (authority, clients) = (Authority::new("servers"), Authority::new("clients"));
    let mut server = authority.prepare_server();
    let client_ca = server.file("clients.crt", clients.0.pem());
    server.launch.flags.extend(["--tls-client-ca".into(), client_ca]);
    server.resume();
    assert!(works(&authority.connect(&server, Some(clients.issue()))).await);
    assert!(!works(&authority.connect(&server, Some(authority.issue()))).await);
    assert!(!works(&authority.connect(&server, None)).await);

    let (certificate, key) = clients.issue();
    let mut command = server.cli_command(&["agents", "list"]);
    command.env("REMIT_CA_FILE", server.file("ca.crt", authority.0.pem()));
    command.env("REMIT_CLIENT_CERT_FILE", server.file("client.crt", certificate));
    command.env("REMIT_CLIENT_KEY_FILE", server.file("client.key", key));
    run(&mut command, "").ok();
    run(command.env("REMIT_API_KEY", "made-up"), "").failed(1, &["API key"]);
}

#[tokio::test]
async fn new_certificates_are_picked_up_and_broken_ones_are_not() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let mut server = old.prepare_server();
    server.resume();
    let open = old.connect(&server, None);
    assert!(works(&open).await);
    server.file("tls.crt", "half a certif");
    eventually("the server warns", async || server.stderr().contains("keeping the previous TLS")).await;
    assert!(works(&old.connect(&server, None)).await);
    new.equip(&server);
    eventually("the server reloads", async || server.stderr().contains("reloaded the TLS")).await;
    assert!(works(&new.connect(&server, None)).await);
    assert!(!works(&old.connect(&server, None)).await);
    assert!(works(&open).await, "a reload breaks no connection");
}

#[test]
fn a_key_that_does_not_fit_stops_the_start() {
    let authority = Authority::new("ours");
    let mut server = authority.prepare_server();
    server.file("tls.key", authority.issue().1);
    server.try_resume().unwrap_err();
    assert_mentions(&server.stderr(), &["tls_key", "does not fit"]);
}

#[test]
fn plaintext_beyond_loopback_is_refused() {
    for flag in ["--listen", "--http-listen"] {
        // Reserved for documentation: no machine has this address, so even a broken check could bind nothing.
        let mut server = Launch::default().flags(&[flag, "192.0.2.1:0"]).prepare();
        assert_eq!(server.try_resume().unwrap_err().code(), Some(2));
        assert_mentions(&server.stderr(), &["not loopback", "--allow-plaintext"]);
    }
}

#[tokio::test]
async fn unix_sockets_serve_both_protocols_and_survive_a_crash() {
    let dir = tempfile::tempdir().unwrap();
    let [grpc, http] = ["grpc", "http"].map(|name| format!("unix:{}", dir.path().join(name).display()));
    let mut server = Server::with_flags(&["--listen", &grpc, "--http-listen", &http]);
    server.kill();
    server.cli(&["agents", "list"]).failed(1, &["cannot reach", "REMIT_ADDR"]);
    server.resume();
    assert!(works(&Api::new(&grpc, &server.admin_key())).await);
    assert!(!works(&Api::new(&grpc, "made-up")).await);
    server.cli(&["agents", "list"]).ok();
    let socket = UnixStream::connect(dir.path().join("http")).await.unwrap();
    assert_eq!(Http::admin(&server).send_over(socket, "GET /v1/agents", "").await.status(), 200);
}
