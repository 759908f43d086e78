//! The types that a setting can have, each read from text.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use bytesize::ByteSize;
use jiff::tz::TimeZone;

use crate::{
    model::{
        names::ids::{self, Name},
        text::quoted,
    },
    storage::store::postgres,
    transport::address::Address,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// A type that a setting can have.
pub(crate) trait Setting: Sized {
    const KIND: &'static str;
    /// What the flag means with no value after it, if it may stand alone.
    const BARE: Option<&'static str> = None;

    fn parse(text: &str) -> Result<Self, String>;
}

macro_rules! setting_types {
    ($($type:ty: $kind:literal $(or $bare:literal)?, $wanted:literal, $parse:expr;)*) => {$(
        impl Setting for $type {
            const KIND: &'static str = $kind;
            $(const BARE: Option<&'static str> = Some($bare);)?

            fn parse(text: &str) -> Result<Self, String> {
                let parse: fn(&str) -> Option<Self> = $parse;
                // A URL may hold a secret.
                let given = if $kind == "URL" { String::new() } else { format!(", not {}", quoted(text)) };
                parse(text).ok_or_else(|| format!("must be {}{given}", $wanted))
            }
        }
    )*};
}

setting_types! {
    PathBuf: "PATH", "a path", |it| (!it.is_empty()).then(|| it.into());
    Address: "ADDRESS", "an address such as 127.0.0.1:50051 or unix:PATH", Address::parse;
    TimeZone: "ZONE", "a time zone such as Europe/Paris", |it| TimeZone::get(it).ok();
    NonZeroUsize: "N", "a whole number from 1", |it| it.parse().ok().filter(|it: &NonZeroUsize| it.get() < 1 << 32);
    LogFormat: "FORMAT", "text or json", |it| clap::ValueEnum::from_str(it, true).ok();
    tracing::Level: "LEVEL", "error, warn, info, debug or trace", |it| it.parse().ok();
    bool: "BOOL" or "true", "true or false", |it| config::Value::from(it).into_bool().ok();
    http::Uri: "URL", "an http or https URL", |it| it.parse().ok().filter(|it: &http::Uri| matches!(it.scheme_str(), Some("http" | "https")));
    Vec<String>: "A,B", "a list", |it| Some(it.split(',').map(str::trim).filter(|it| !it.is_empty() && *it != "off").map(String::from).collect());
    Name: "NAME", "a short name", |it| ids::check_name(it).ok();
    ByteSize: "SIZE", "a size such as 4MiB", |it| it.parse().ok();
    Duration: "TIME", "a time such as 10s", |it| humantime::parse_duration(it).ok().filter(|it| !it.is_zero() && it.as_secs() < 1 << 32);
}

/// `None` is sled.
#[derive(Clone, Debug)]
pub(crate) struct StoreSetting(pub Option<postgres::Target>);

impl Setting for StoreSetting {
    const KIND: &'static str = "STORE";

    fn parse(text: &str) -> Result<Self, String> {
        (!text.eq_ignore_ascii_case("sled")).then(|| postgres::Target::parse(text)).transpose().map(Self)
    }
}

impl<T: Setting> Setting for Option<T> {
    const KIND: &'static str = T::KIND;

    fn parse(text: &str) -> Result<Self, String> {
        // YAML 1.1 reads a bare `off` as false.
        let is_unset = ["", "off", "auto", "false"].iter().any(|word| text.eq_ignore_ascii_case(word));
        (!is_unset).then(|| T::parse(text)).transpose()
    }
}
