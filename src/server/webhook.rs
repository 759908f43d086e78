//! Announces new approvals, signed as the Standard Webhooks specification says. The arguments are left out:
//! whoever follows up reads them with an API key.

use std::{sync::Arc, time::Duration};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use futures_util::future::join_all;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use super::settings::ServerSettings;
use crate::{
    clock::now,
    control::state::announcements,
    formats::json::write::{self, Style},
    model::{Error, Result, error::Doing, pb},
    storage::files,
    transport::{
        ServerState,
        address::is_loopback_host,
        http_client::{self, HttpClient},
    },
};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(10);
const MIN_SECRET_BYTES: usize = 16;
const SECRET_SETTING: &str = "approval_webhook_secret_file";

pub(crate) struct Webhook {
    /// Never logged: for many services the URL is the secret.
    url: http::Uri,
    signer: Hmac<Sha256>,
    client: HttpClient,
}

impl Webhook {
    pub(crate) fn new(settings: &ServerSettings) -> Result<Option<Self>> {
        let Some(url) = settings.approval_webhook.clone() else { return Ok(None) };
        if url.scheme_str() != Some("https") && !url.host().is_some_and(is_loopback_host) && !settings.allow_plaintext {
            return Err(Error::invalid(
                "approval_webhook",
                "must be https beyond loopback, unless allow_plaintext is set",
            ));
        }
        let path = settings.approval_webhook_secret_file.as_ref();
        let path = path.ok_or_else(|| Error::invalid(SECRET_SETTING, "is required with approval_webhook"))?;
        let signer = Hmac::new_from_slice(&read_secret(&files::read_text(path)?)?).doing("use the webhook's secret")?;
        Ok(Some(Self { url, signer, client: http_client::new() }))
    }

    pub(crate) async fn run(self, state: Arc<ServerState>) {
        loop {
            let due = announcements::take_due(&state.control, TIMEOUT * 2).await.unwrap_or_default();
            if due.is_empty() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
            let deliveries = due.into_iter().map(async |approval| {
                let sent = self.send(&approval).await;
                if let Err(error) = &sent {
                    tracing::warn!(approval = approval.id, %error, "the approval webhook will be tried again");
                }
                announcements::settle(&state.control, approval.id, sent.is_ok()).await
            });
            join_all(deliveries).await;
        }
    }

    async fn send(&self, approval: &pb::Approval) -> Result<()> {
        let body = json!({"type": "approval.opened", "data": write::message(approval, Style::Api)?}).to_string();
        let seconds = now().0 / 1000;
        let signature = self.signer.clone().chain_update(format!("{}.{seconds}.{body}", approval.id)).finalize();
        let request = http::Request::post(&self.url)
            .header("content-type", "application/json")
            .header("webhook-id", &approval.id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes())))
            .body(body.into());
        let response = tokio::time::timeout(TIMEOUT, self.client.request(request.doing("build the request")?)).await;
        let status = response.doing("get an answer")?.doing("reach it")?.status();
        if status.is_success() { Ok(()) } else { Err(Error::unavailable(format!("it answered {status}"))) }
    }
}

/// The specification's libraries read a secret as base64, whether or not it has the prefix.
fn read_secret(text: &str) -> Result<Vec<u8>> {
    // `base64` and `openssl` break a long secret into lines.
    let encoded: String = text.strip_prefix("whsec_").unwrap_or(text).lines().collect();
    match BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')) {
        Ok(secret) if secret.len() >= MIN_SECRET_BYTES => Ok(secret),
        Ok(_) | Err(_) => {
            let advice = format!(
                "must hold {MIN_SECRET_BYTES} bytes or more in base64, with or without whsec_ before it. Make a secret \
                 with `openssl rand -base64 32`, or keep one that is plain text with `printf %s 'THE SECRET' | base64`"
            );
            Err(Error::invalid(SECRET_SETTING, advice))
        }
    }
}
