//! Parsers for the values of flags.

use std::{ffi::OsStr, path::Path, time::Duration};

use clap::parser::ValueSource;
use ed25519_dalek::{SigningKey, pkcs8::DecodePrivateKey};
use serde_json::Value;

pub(crate) use crate::storage::files::read_text;
use crate::{
    clock::now,
    formats::bundle_file::parse,
    model::{Error, Result, text::quoted, time::Millis},
};

/// Flags whose value is prose, or JSON that is checked, where nothing is as good as leaving the flag out.
const MAY_BE_EMPTY: [&str; 4] = ["note", "name", "description", "arguments"];

/// Refuses an empty value for any flag of a client command, from the command line or the environment. The API reads an
/// empty value as one left out, so `--delegation "$UNSET"` would act with full authority, and `--mark ""` clear all.
pub(crate) fn refuse_empty(command: &clap::Command, matches: &clap::ArgMatches) -> Result<()> {
    for argument in command.get_arguments() {
        let Some(flag) = argument.get_long().filter(|flag| !MAY_BE_EMPTY.contains(flag)) else { continue };
        let id = argument.get_id().as_str();
        let is_given = matches.value_source(id) != Some(ValueSource::DefaultValue);
        if !is_given || !matches.get_raw(id).into_iter().flatten().any(OsStr::is_empty) {
            continue;
        }
        return Err(match (matches.value_source(id), argument.get_env()) {
            (Some(ValueSource::EnvVariable), Some(variable)) => {
                Error::invalid(variable.to_string_lossy(), "is empty; give it a value, or unset it")
            }
            _ => Error::invalid(format!("--{flag}"), "is empty; give it a value, or leave the flag out"),
        });
    }
    match matches.subcommand() {
        // A server's settings are checked where they are read, and there an empty value can turn something off.
        None | Some(("serve", _)) => Ok(()),
        Some((name, matches)) => command.find_subcommand(name).map_or(Ok(()), |command| refuse_empty(command, matches)),
    }
}

pub(crate) fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or_else(|| "expected KEY=VALUE".into())
}

pub(crate) fn json_or_yaml(text: &str) -> Result<Value, String> {
    let documents = parse::documents(Path::new("value"), text).map_err(|problem| problem.message)?;
    Ok(documents.into_iter().next().unwrap_or_default())
}

/// A time such as `2030-01-31T09:00:00Z`, or a span such as `8h` that `from_now` turns into one.
fn time(text: &str, from_now: fn(Duration) -> Millis) -> Result<String, String> {
    let time = match humantime::parse_duration(text) {
        Ok(span) => Ok(from_now(span).to_jiff()),
        Err(_) => text.parse::<jiff::Timestamp>(),
    };
    time.map(|time| time.to_string())
        .map_err(|_| format!("{} is neither a span such as 8h nor a time such as 2030-01-31T09:00:00Z", quoted(text)))
}

pub(crate) fn future_time(text: &str) -> Result<String, String> {
    time(text, |span| now() + span)
}

pub(crate) fn past_time(text: &str) -> Result<String, String> {
    time(text, |span| Millis(now().0.saturating_sub((Millis(0) + span).0).max(0)))
}

/// An agent's private key, as `remit init` writes it.
pub(crate) fn read_agent_key(path: &Path) -> Result<SigningKey> {
    SigningKey::from_pkcs8_pem(&read_text(path)?)
        .map_err(|_| Error::invalid(path.display().to_string(), "holds no Ed25519 private key in PKCS#8 PEM"))
}
