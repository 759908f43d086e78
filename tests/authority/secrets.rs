//! No secret in any log, export, list or audit event.

use std::fs;

use base64::{
    Engine,
    prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD},
};
use prost::Message;
use remit::{
    internals::{control::format, listeners::ROUTES},
    pb,
};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    fixtures::{bundle, text},
    http::Http,
    support::{Api, Server},
};

/// Only a backup holds these.
fn signing_seeds(server: &Server) -> Vec<Vec<u8>> {
    let (file, mut seeds) = (server.file("backup", ""), Vec::new());
    server.cli(&["backup", &file]).ok();
    format::read(fs::File::open(file).unwrap(), |part, name, value| {
        if part == format::Part::Record && name.starts_with("signing") {
            seeds.push(pb::SigningKey::decode(value.as_slice()).unwrap().private_key);
        }
        Ok(())
    })
    .unwrap();
    seeds
}

fn spellings(secret: &[u8]) -> [Vec<u8>; 4] {
    let (standard, url) = (BASE64_STANDARD_NO_PAD.encode(secret), BASE64_URL_SAFE_NO_PAD.encode(secret));
    [secret.into(), hex::encode(secret).into(), standard.into(), url.into()]
}

#[tokio::test]
async fn nothing_that_remit_shows_or_logs_holds_a_secret() {
    let mut server = Server::with_flags(&["--log-level", "trace"]);
    let admin = server.admin();
    admin.apply(bundle()).await;
    let once = Http::admin(&server).header("idempotency-key", "once");
    let new_key = json!({"name": "gateway", "scopes": ["decide"]});
    let made = once.expect(201, "POST /v1/keys", &new_key).await;
    let replayed = once.expect(201, "POST /v1/keys", &new_key).await;
    let gateway = Api::new(server.grpc(), &text(&made["secret"]));
    let passport = gateway.passport(1).await;
    let arguments = json!({"amount": 1, "card": "an-unrecorded-argument"}).to_string();
    let destination = "https://user:a-password@pay.test/?token=a-token";
    gateway.refund(json!({"passport": passport, "arguments_json": arguments, "destination": destination})).await;
    gateway.refund(json!({"passport": passport, "agent": "lead"})).await;
    let mistyped = format!("{}x", admin.secret);
    let refusal = Http::new(&server, &mistyped).expect(401, "GET /v1/agents", "").await;
    let renamed = admin.ok("UpdateApiKey", json!({"id": made["id"], "api_key": {"name": "renamed"}})).await;
    admin.ok("RotateSigningKey", json!({})).await;

    let mut secrets = signing_seeds(&server);
    assert_eq!(secrets.len(), 3);
    for key in [&admin.secret, &gateway.secret] {
        secrets.extend([key.as_bytes().into(), Sha256::digest(key).to_vec()]);
    }
    let signature = passport.rsplit('.').next().unwrap();
    secrets.extend([signature, "an-unrecorded-argument", "a-password", "a-token"].map(Vec::from));

    let mut shown = vec![("replies".to_owned(), json!([replayed, refusal, renamed]).to_string().into_bytes())];
    let reads =
        ROUTES.iter().filter(|it| it.verb == "GET" && it.variables().count() == 0 && !it.method.is_server_streaming());
    for path in reads.map(|route| route.path.as_str()).chain(["/.well-known/jwks.json"]) {
        shown.push((path.into(), Http::admin(&server).get(path).await.to_string().into()));
    }
    server.stop().await;
    shown.push(("stderr".into(), server.stderr().into()));
    for segment in fs::read_dir(server.data_dir().join("decisions")).unwrap() {
        shown.push(("the decision log".into(), fs::read(segment.unwrap().path()).unwrap()));
    }
    for (place, bytes) in shown {
        for spelling in secrets.iter().flat_map(|secret| spellings(secret)) {
            let is_there = bytes.windows(spelling.len()).any(|it| it == spelling);
            assert!(!is_there, "{place} holds {}", String::from_utf8_lossy(&spelling));
        }
    }
}
