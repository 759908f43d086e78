//! Which agent a request is from.

use serde_json::json;

use crate::{
    policy::{FINANCE, INTERN},
    proxy::{Check, Proxy},
};

const PASSPORT: &str = "x-remit-passport";

#[tokio::test]
async fn no_header_names_the_agent() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let id = admin.ok("GetAgent", json!({"id": "finance"})).await["id"].as_str().unwrap().to_owned();
    let posing = Check::call("echo")
        .header("x-remit-agent", "finance")
        .header("x-remit-agent-id", &id)
        .header("x-agent-id", "finance")
        .header("x-forwarded-client-cert", &format!("URI={FINANCE}"));
    proxy.check(posing.clone().by("")).await.blocked("IDENTITY_INVALID", "neither");
    proxy.check(posing.clone().by(INTERN)).await.blocked("TOOL_NOT_AUTHORIZED", "");
    for principal in ["finance", &id] {
        proxy.check(posing.clone().by(principal)).await.blocked("AGENT_UNKNOWN", principal);
    }
    let set = proxy.check(Check::call("echo").header("x-remit-agent", "root")).await.allowed();
    assert_eq!((&*set["x-remit-agent"], &set["x-remit-agent-id"]), ("finance", &id));
}

#[tokio::test]
async fn a_passport_names_the_agent_and_must_agree_with_a_certificate() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let passport = admin.passport(1).await;
    let with = |passport: &str| Check::call("echo").header(PASSPORT, passport);
    for principal in ["", "spiffe://cluster.local/ns/edge/sa/ingress", FINANCE] {
        assert_eq!(proxy.check(with(&passport).by(principal)).await.allowed()["x-remit-agent"], "finance");
        proxy.check(with("made.up.token").by(principal)).await.blocked("IDENTITY_INVALID", "");
    }
    proxy.check(with(&passport).by(INTERN)).await.blocked("IDENTITY_INVALID", "another agent's");
    admin.edit_agent("finance", json!({"require_passport": true})).await;
    proxy.check(Check::call("echo")).await.blocked("IDENTITY_INVALID", "must send a passport");
}

#[tokio::test]
async fn session_and_delegation_headers_count_only_for_their_own_agent() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let in_session = Check::call("echo").header("x-remit-session", &admin.open_session(json!({})).await);
    proxy.check(in_session.clone()).await.allowed();
    proxy.check(in_session.by(INTERN)).await.blocked("SESSION_INVALID", "");
    let delegation = admin.delegate(json!({"capabilities": ["shop.use"]})).await;
    proxy.check(Check::call("echo").header("x-remit-delegation", &delegation)).await.blocked("DELEGATION_EXCEEDED", "");
}

#[tokio::test]
async fn a_name_is_escaped_for_its_header() {
    let (_server, admin, proxy) = Proxy::start(&[]).await;
    let agent = json!({"name": "Zoë 100%", "identities": ["spiffe://a/zoe"], "capabilities": ["mcp:py"]});
    admin.apply(json!({"agents": [agent]})).await;
    let set = proxy.check(Check::request("ping", json!({})).by("spiffe://a/zoe")).await.allowed();
    assert_eq!(set["x-remit-agent"], "Zo%C3%AB 100%25");
}
