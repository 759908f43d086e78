//! Agents' Ed25519 keys and signatures, as text.

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{
    Signature, Signer, SigningKey, VerifyingKey,
    pkcs8::{DecodePublicKey, EncodePublicKey},
};

/// Starts every challenge, so that an agent's signature of one means nothing anywhere else.
pub const CHALLENGE_PREFIX: &str = "remit-challenge-v1.";

/// Reads base64 SPKI, with or without the PEM lines around it.
pub fn parse_public_key(text: &str) -> Result<VerifyingKey, String> {
    let base64: String = text.lines().map(str::trim).filter(|line| !line.starts_with("-----")).collect();
    let key = BASE64_STANDARD.decode(base64).ok().and_then(|der| VerifyingKey::from_public_key_der(&der).ok());
    // The text is not echoed: it may be a private key, pasted by mistake.
    key.filter(|key| !key.is_weak())
        .ok_or_else(|| "must be an Ed25519 public key in base64 SPKI, which starts with MCowBQYDK2VwAyEA".into())
}

pub fn public_key_text(key: &VerifyingKey) -> String {
    key.to_public_key_der().map(|der| BASE64_STANDARD.encode(der.as_bytes())).unwrap_or_default()
}

/// `None` for text that is no challenge, which an agent must never be tricked into signing.
pub fn sign_challenge(key: &SigningKey, challenge: &str) -> Option<String> {
    challenge.starts_with(CHALLENGE_PREFIX).then(|| BASE64_STANDARD.encode(key.sign(challenge.as_bytes()).to_bytes()))
}

pub fn has_signed(key: &VerifyingKey, challenge: &str, signature: &str) -> bool {
    let signature = BASE64_STANDARD.decode(signature.trim()).ok().and_then(|bytes| Signature::from_slice(&bytes).ok());
    signature.is_some_and(|signature| key.verify_strict(challenge.as_bytes(), &signature).is_ok())
}
