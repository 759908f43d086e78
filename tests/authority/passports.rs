//! Challenges, passports and the keys that sign them.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ed25519_dalek::Signer;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::JwkSet};
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    fixtures::{agent_key, bundle, public_key, shop, with},
    http::Http,
    support::{Api, Server, assert_has, assert_refused, column, eventually},
};

async fn code(api: &Api, passport: &str) -> String {
    api.refund(json!({"passport": passport})).await
}

/// The claims, if a stock library accepts the passport under the published keys.
async fn verified_elsewhere(server: &Server, passport: &str) -> Option<Value> {
    let published = Http::keyless(server).get("/.well-known/jwks.json").await;
    let keys: JwkSet = serde_json::from_value(published).unwrap();
    let key = DecodingKey::from_jwk(keys.find(&jsonwebtoken::decode_header(passport).ok()?.kid?)?).unwrap();
    let mut validation = Validation::new(Algorithm::EdDSA);
    validation.set_issuer(&["remit"]);
    jsonwebtoken::decode(passport, &key, &validation).ok().map(|token| token.claims)
}

#[tokio::test]
async fn a_stock_library_verifies_a_passport_by_the_published_keys() {
    let (server, admin) = shop().await;
    let claims = verified_elsewhere(&server, &admin.passport(1).await).await.unwrap();
    let id = admin.ok("GetAgent", json!({"id": "finance"})).await["id"].clone();
    assert_has(&claims, json!({"sub": id, "name": "finance", "capabilities": ["order.read", "refund.create"]}));
    assert_eq!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(), 15 * 60);
}

#[tokio::test]
async fn a_challenge_earns_one_passport_even_across_a_crash() {
    let (mut server, admin) = shop().await;
    let (recorded, unused) = (admin.signed_handshake(1).await, admin.signed_handshake(1).await);
    let tries = futures_util::future::join_all((0..8).map(|_| admin.call("Handshake", recorded.clone()))).await;
    assert_eq!(tries.iter().flatten().count(), 1);
    server.kill();
    server.resume();
    let admin = server.admin();
    assert_refused(admin.call("Handshake", recorded).await, Code::PermissionDenied, &["been used"]);
    // So the refusal above is for the use, and not for the restart.
    assert!(admin.ok("Handshake", unused).await["passport"].is_string());
}

#[tokio::test]
async fn a_challenge_needs_its_own_agent_and_that_agents_signature() {
    let (_server, admin) = shop().await;
    assert_refused(admin.call("Challenge", json!({"agent": "lead"})).await, Code::FailedPrecondition, &["public_key"]);
    admin.edit_agent("lead", json!({"public_key": public_key(2)})).await;
    let (good, by_lead) = (admin.signed_handshake(1).await, admin.signed_handshake(2).await);
    for (request, place) in [
        (by_lead.clone(), "signature"),
        (with(by_lead, json!({"agent": "lead"})), "challenge"),
        (with(good.clone(), json!({"signature": ""})), "signature"),
        (with(good.clone(), json!({"challenge": "remit-challenge-v1.made.up"})), "challenge"),
    ] {
        assert_refused(admin.call("Handshake", request).await, Code::PermissionDenied, &["IDENTITY_INVALID", place]);
    }
    assert!(admin.ok("Handshake", good).await["passport"].is_string());
}

#[tokio::test]
async fn a_passport_proves_identity_and_nothing_more() {
    let (_server, admin) = shop().await;
    admin.edit_agent("finance", json!({"require_passport": true})).await;
    assert_eq!(code(&admin, "").await, "IDENTITY_INVALID");
    assert_refused(admin.call("Handshake", json!({"agent": "finance"})).await, Code::PermissionDenied, &["passport"]);
    let passport = admin.passport(1).await;
    assert_eq!(code(&admin, &passport).await, "ALLOWED");
    assert_eq!(admin.refund(json!({"agent": "", "passport": passport})).await, "ALLOWED");
    assert_eq!(admin.refund(json!({"agent": "lead", "passport": passport})).await, "IDENTITY_INVALID");
    admin.ok("RevokeCapability", json!({"agent": "finance", "capability": "refund.create"})).await;
    assert_eq!(code(&admin, &passport).await, "CAPABILITY_NOT_GRANTED");
}

#[tokio::test]
async fn suspension_a_new_key_and_deletion_each_end_passports_for_good() {
    let (mut server, admin) = shop().await;
    let mut ended = Vec::new();
    for (change, undo, meanwhile) in [
        (json!({"status": "SUSPENDED"}), json!({"status": "ACTIVE"}), "AGENT_SUSPENDED"),
        (json!({"public_key": public_key(2)}), json!({"public_key": public_key(1)}), "IDENTITY_INVALID"),
    ] {
        let (passport, unused) = (admin.passport(1).await, admin.signed_handshake(1).await);
        assert_eq!(code(&admin, &passport).await, "ALLOWED");
        admin.edit_agent("finance", change).await;
        assert_eq!(code(&admin, &passport).await, meanwhile);
        admin.edit_agent("finance", undo).await;
        assert_eq!(code(&admin, &passport).await, "IDENTITY_INVALID");
        assert_refused(admin.call("Handshake", unused).await, Code::PermissionDenied, &["challenge"]);
        ended.push(passport);
    }
    let live = admin.passport(1).await;
    server.restart().await;
    let admin = server.admin();
    for passport in ended {
        assert_eq!(code(&admin, &passport).await, "IDENTITY_INVALID");
    }
    assert_eq!(code(&admin, &live).await, "ALLOWED");
    admin.ok("DeleteAgent", json!({"id": "finance"})).await;
    admin.ok("CreateAgent", json!({"agent": {"name": "finance", "public_key": public_key(1)}})).await;
    assert_eq!(code(&admin, &live).await, "IDENTITY_INVALID");
}

#[tokio::test]
async fn an_altered_passport_is_refused_even_where_none_is_required() {
    let (server, admin) = shop().await;
    let passport = admin.passport(1).await;
    assert_eq!(code(&admin, &passport).await, "ALLOWED");
    let [header, claims, signature] = passport.split('.').collect::<Vec<_>>()[..] else { panic!("{passport}") };
    let edit = |part: &str, changes| {
        BASE64.encode(with(serde_json::from_slice(&BASE64.decode(part).unwrap()).unwrap(), changes).to_string())
    };
    let self_signed = BASE64.encode(agent_key(1).sign(format!("{header}.{claims}").as_bytes()).to_bytes());
    for altered in [
        format!("{header}.{}.{signature}", edit(claims, json!({"exp": 9_999_999_999_u64}))),
        format!("{}.{claims}.", edit(header, json!({"alg": "none"}))),
        format!("{}.{claims}.{signature}", edit(header, json!({"alg": "none"}))),
        format!("{}.{claims}.{signature}", edit(header, json!({"alg": "HS256"}))),
        format!("{header}.{claims}.{self_signed}"),
        format!("{header}.{claims}."),
        format!("{header}.{claims}"),
        format!("{passport}."),
        "€".into(),
    ] {
        assert_eq!(code(&admin, &altered).await, "IDENTITY_INVALID", "{altered}");
        assert_eq!(verified_elsewhere(&server, &altered).await, None, "{altered}");
    }
}

#[tokio::test]
async fn rotation_keeps_passports_unless_told_to_void_them() {
    let (server, admin) = shop().await;
    let old = admin.passport(1).await;
    admin.ok("RotateSigningKey", json!({})).await;
    let new = admin.passport(1).await;
    let signer = |passport| jsonwebtoken::decode_header(passport).unwrap().kid;
    assert_ne!(signer(&old), signer(&new));
    for passport in [&old, &new] {
        assert_eq!(code(&admin, passport).await, "ALLOWED");
        assert!(verified_elsewhere(&server, passport).await.is_some());
    }
    admin.ok("RotateSigningKey", json!({"revoke_passports": true})).await;
    for passport in [&old, &new] {
        assert_eq!(code(&admin, passport).await, "IDENTITY_INVALID");
        assert_eq!(verified_elsewhere(&server, passport).await, None);
    }
    assert_eq!(code(&admin, &admin.passport(1).await).await, "ALLOWED");
}

#[tokio::test]
async fn a_passport_runs_out_and_a_signing_key_is_replaced_when_old() {
    let mut server = Server::with_flags(&["--passport-lifetime", "2s"]);
    let admin = server.admin();
    admin.apply(bundle()).await;
    let passport = admin.passport(1).await;
    eventually("the passport expires", async || code(&admin, &passport).await == "IDENTITY_INVALID").await;
    assert_refused(admin.call("Handshake", json!({"passport": passport})).await, Code::PermissionDenied, &["expired"]);

    server.launch.flags.extend(["--signing-key-lifetime".into(), "1s".into()]);
    server.restart().await;
    let first = jsonwebtoken::decode_header(&passport).unwrap().kid.unwrap();
    let http = Http::keyless(&server);
    eventually("the first key is withdrawn", async || {
        !http.get("/.well-known/jwks.json").await.to_string().contains(&first)
    })
    .await;
}

async fn published(server: &Server) -> Vec<Value> {
    column(&Http::keyless(server).get("/.well-known/jwks.json").await["keys"], "kid")
}

#[tokio::test]
async fn a_key_is_published_a_rotation_before_it_signs_and_revoking_keeps_none() {
    let (mut server, _) = shop().await;
    for _ in 0..3 {
        let before = published(&server).await;
        server.admin().ok("RotateSigningKey", json!({})).await;
        server.restart().await;
        let signer = jsonwebtoken::decode_header(&server.admin().passport(1).await).unwrap().kid.unwrap();
        assert!(before.contains(&signer.into()));
    }
    let before = published(&server).await;
    server.admin().ok("RotateSigningKey", json!({"revoke_passports": true})).await;
    let after = published(&server).await;
    assert!(after.len() == 2 && !after.iter().any(|key| before.contains(key)));
}

/// `.ci/run standards interop` runs these.
mod interop {
    use std::process::Stdio;

    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

    use super::*;

    #[tokio::test]
    #[ignore = "needs jose"]
    async fn jose_verifies_a_passport_just_after_a_rotation() {
        let (server, admin) = shop().await;
        let mut node = tokio::process::Command::new("node");
        node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/standards/passports.mjs"));
        node.arg(format!("http://{}/.well-known/jwks.json", server.http()));
        let mut jose = node.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let (mut passports, mut answers) =
            (jose.stdin.take().unwrap(), BufReader::new(jose.stdout.take().unwrap()).lines());
        for _ in 0..2 {
            passports.write_all(format!("{}\n", admin.passport(1).await).as_bytes()).await.unwrap();
            assert_eq!(answers.next_line().await.unwrap().unwrap(), "finance");
            admin.ok("RotateSigningKey", json!({})).await;
        }
    }
}
