//! Which proxies may ask, and that every fault is a denial.

use rcgen::SanType;
use remit::internals::listeners::envoy::{CheckRequest, Peer};
use serde_json::json;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity};

use crate::{
    policy::{self, FINANCE},
    proxy::{Check, Form, MESH_FLAGS, Proxy},
    support::{Api, Authority, assert_refused},
};

#[tokio::test]
async fn a_proxy_needs_a_live_key_that_may_decide_about_the_agent() {
    let (server, admin, _) = Proxy::start(&[]).await;
    let ask = async |key: Option<&str>| Proxy::new(&server, key).check(Check::call("echo")).await;
    ask(None).await.fault(503, "API key");
    ask(Some("made-up")).await.fault(503, "API key");
    ask(Some(&admin.with_scopes(&["admin:read"]).await.secret)).await.fault(503, "decide");
    let narrow = admin.with_key(json!({"name": "narrow", "scopes": ["decide"], "agents": ["intern"]})).await;
    ask(Some(&narrow.secret)).await.blocked("IDENTITY_INVALID", "may not ask");

    let made = admin.ok("CreateApiKey", json!({"api_key": {"name": "envoy", "scopes": ["decide"]}})).await;
    let proxy = Proxy::new(&server, made["secret"].as_str());
    proxy.check(Check::call("echo")).await.allowed();
    admin.ok("DeleteApiKey", json!({"id": made["id"]})).await;
    proxy.check(Check::call("echo")).await.fault(503, "API key");
}

#[tokio::test]
async fn trusting_the_network_opens_the_hook_and_nothing_else() {
    let (server, ..) = Proxy::start(&["--mesh-trust-network"]).await;
    let proxy = Proxy::new(&server, None);
    proxy.check(Check::call("echo")).await.allowed();
    proxy.check(Check::call("wipe")).await.blocked("TOOL_NOT_AUTHORIZED", "");
    let on_mesh = Api::new(server.address("mesh"), &server.admin_key());
    assert_refused(on_mesh.call("ListAgents", json!({})).await, tonic::Code::Unimplemented, &["only Envoy"]);
    assert_refused(Api::new(server.grpc(), "none").call("Decide", json!({})).await, tonic::Code::Unauthenticated, &[]);
}

#[tokio::test]
async fn only_the_certificates_of_named_peers_stand_in_for_a_key() {
    let authority = Authority::new("mesh");
    let mut server = authority.prepare_server();
    let ca = server.file("ca.crt", authority.0.pem());
    let peers = ["--tls-client-ca", &ca, "--mesh-peers", "spiffe://a/envoy,envoy.test"];
    server.launch = server.launch.clone().flags(&MESH_FLAGS).flags(&peers);
    server.resume();
    authority.connect(&server, Some(authority.issue())).apply(policy::bundle()).await;
    let ask = async |name: SanType, key: Option<String>| {
        let (certificate, private) = authority.issue_to(name);
        let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority.0.pem()));
        let endpoint = Channel::from_shared(format!("https://{}", server.address("mesh"))).unwrap();
        let channel = endpoint.tls_config(tls.identity(Identity::from_pem(certificate, private))).unwrap();
        Proxy { channel: channel.connect_lazy(), key }.check(Check::call("echo")).await
    };
    let (uri, dns) =
        (|it: &str| SanType::URI(it.try_into().unwrap()), |it: &str| SanType::DnsName(it.try_into().unwrap()));
    ask(uri("spiffe://a/envoy"), None).await.allowed();
    ask(dns("envoy.test"), None).await.allowed();
    for name in [uri(FINANCE), uri("spiffe://a/envoy/child"), dns("*.test")] {
        ask(name, None).await.fault(503, "API key");
    }
    ask(uri(FINANCE), Some(server.admin_key())).await.allowed();
}

#[tokio::test]
async fn a_check_that_is_empty_garbled_or_huge_is_denied_and_the_connection_lives() {
    let (_server, _, proxy) = Proxy::start(&[]).await;
    proxy.send(CheckRequest::default()).await.denied(Form::Plain, "INVALID_REQUEST", "");
    proxy.send(Peer { principal: "an unknown field".into() }).await.denied(Form::Plain, "INVALID_REQUEST", "");
    // A number, in the field that should hold the attributes.
    proxy.send(7_u64).await.fault(503, "decode");
    let padded = Check::request("tools/call", json!({"name": "echo", "arguments": {"pad": "x".repeat(5 << 20)}}));
    proxy.check(padded).await.blocked("INVALID_REQUEST", "over the limit");
    proxy.check(Check::mcp(vec![b' '; 17 << 20])).await.fault(413, "larger than the limit");
    let with_headers = |count| {
        Check::call("echo")
            .edit(|http| http.headers.extend((http.headers.len()..count).map(|n| (format!("x-{n}"), "".into()))))
    };
    proxy.check(with_headers(10_000)).await.allowed();
    proxy.check(with_headers(10_001)).await.fault(503, "at most 10000 headers");
    proxy.check(Check::call("echo")).await.allowed();
}

#[tokio::test]
async fn the_mesh_listener_answers_health_checks_with_no_key() {
    use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
    let (_server, _, proxy) = Proxy::start(&[]).await;
    let reply = HealthClient::new(proxy.channel).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(reply.get_ref().status(), ServingStatus::Serving);
}
