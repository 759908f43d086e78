//! The server's settings: defaults, then a file, then `REMIT_*` variables, then flags.
//!
//! One table defines each setting's name, type, default and help, for all four layers.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
};

use bytesize::ByteSize;
use config::{Config, Environment, File, FileFormat, Source};
use jiff::tz::TimeZone;

use crate::{
    edges::address::Address,
    engine,
    model::{
        Error, Report, Result,
        ids::{self, Name},
        text::{self, quoted},
    },
    store::postgres,
};

macro_rules! settings {
    ($($(#[doc = $help:literal])+ $name:ident: $type:ty = $default:literal,)*) => {
        #[derive(Clone, Debug)]
        pub struct ServerSettings {
            $($(#[doc = $help])+ pub $name: $type,)*
        }

        #[derive(Clone, Debug, Default, clap::Args)]
        pub struct Flags {
            /// A TOML, YAML or JSON file of these settings, with `_` for `-` in their names
            #[arg(long, env = "REMIT_CONFIG", value_name = "FILE")]
            pub config: Option<PathBuf>,
            $(
                #[arg(long, value_name = <$type>::KIND, help = help(concat!($($help),+), $default))]
                #[arg(num_args = usize::from(<$type>::BARE.is_none())..=1, default_missing_value = <$type>::BARE)]
                pub $name: Option<String>,
            )*
        }

        /// Each setting's name and default.
        pub const DEFAULTS: &[(&str, &str)] = &[$((stringify!($name), $default)),*];

        impl Flags {
            fn given(&self) -> Vec<(&str, Option<&str>)> {
                vec![$((stringify!($name), self.$name.as_deref())),*]
            }
        }

        fn parse_all(layers: &Config, report: &mut Report) -> Option<ServerSettings> {
            $(let $name = report.check(stringify!($name), parse(layers, stringify!($name)));)*
            Some(ServerSettings { $($name: $name?),* })
        }
    };
}

settings! {
    /// Where the store, the decision log and admin.key are kept
    data_dir: PathBuf = "remit-data",
    /// sled, in the data directory; or a postgres:// URL that any number of replicas share
    store: StoreSetting = "sled",
    /// A file with the database's password, if it is in neither the URL nor PGPASSWORD
    store_password_file: Option<PathBuf> = "off",
    /// How long a replica goes on deciding while it cannot confirm that it is current
    max_staleness: Duration = "30s",
    /// What queries call this replica; auto is the host's name and a suffix for the data directory
    replica_name: Option<Name> = "auto",
    /// A file with the secret for an empty store's first API key, which may instead be in REMIT_ADMIN_KEY
    admin_key_file: Option<PathBuf> = "off",
    /// The gRPC address: host:port or unix:PATH
    listen: Address = "127.0.0.1:50051",
    /// The address for REST, or off
    http_listen: Option<Address> = "127.0.0.1:50052",
    /// The address for Envoy's ext_authz
    mesh_listen: Option<Address> = "off",
    /// Admit proxies there with no API key if their client certificate has one of these URI or DNS names
    mesh_peers: Vec<String> = "off",
    /// Admit anyone there with no API key, because the mesh lets only its proxies connect
    mesh_trust_network: bool = "false",
    /// A PEM certificate chain, to serve TLS on every TCP listener. It is read again when it changes
    tls_cert: Option<PathBuf> = "off",
    /// That certificate's PEM key
    tls_key: Option<PathBuf> = "off",
    /// PEM certificates, one of which must have signed every client's certificate (mTLS)
    tls_client_ca: Option<PathBuf> = "off",
    /// Serve without TLS on addresses other than loopback, as behind a mesh that adds its own
    allow_plaintext: bool = "false",
    /// A bundle to apply at start-up, if it differs from the last one given this way
    bundle: Option<PathBuf> = "off",
    /// The zone of time.hour and time.weekday in rules, such as Europe/Paris
    time_zone: TimeZone = "UTC",
    /// How long a passport lasts
    passport_lifetime: Duration = "15m",
    /// How often the key that signs passports is replaced
    signing_key_lifetime: Duration = "30d",
    /// How long an approval waits for a person, and how long the answer stands
    approval_lifetime: Duration = "1h",
    /// How many approvals one agent may have pending
    max_pending_approvals: NonZeroUsize = "100",
    /// A URL to POST each new approval to
    approval_webhook: Option<http::Uri> = "off",
    /// A file with the secret that signs those requests
    approval_webhook_secret_file: Option<PathBuf> = "off",
    /// How long a mark left outside any session lasts
    mark_lifetime: Duration = "24h",
    /// How many budgets one limit may keep; calls that need another are blocked
    max_limit_keys: NonZeroUsize = "100000",
    /// How many threads decide; auto is one for each core
    workers: Option<NonZeroUsize> = "auto",
    /// The format of Remit's own log, on stderr: text or json
    log_format: LogFormat = "text",
    /// What that log shows: error, warn, info, debug or trace
    log_level: tracing::Level = "info",
    /// An OTLP/gRPC collector to send traces to, such as http://localhost:4317
    otlp_endpoint: Option<http::Uri> = "off",
    /// Whether every decision is recorded
    decision_log: bool = "true",
    /// Also write each decision to stdout, as a line of JSON
    decision_log_stdout: bool = "false",
    /// The decision log's oldest segments are deleted to stay within this
    decision_log_size: ByteSize = "4GiB",
    /// The largest arguments, and the largest context, of a call
    max_argument_size: ByteSize = "4MiB",
    /// How deeply arguments may nest
    max_argument_depth: NonZeroUsize = "64",
    /// How deeply a condition may nest
    max_condition_depth: NonZeroUsize = "32",
    /// The largest bundle
    max_bundle_size: ByteSize = "256MiB",
    /// Connections past this many are closed at once
    max_connections: NonZeroUsize = "10000",
    /// Unary decisions past this many are refused at once
    max_in_flight: NonZeroUsize = "10000",
    /// How long a unary decision may take
    decide_timeout: Duration = "10s",
    /// How long an admin call may take
    admin_timeout: Duration = "5m",
    /// How long SIGTERM waits for calls in flight
    drain_timeout: Duration = "10s",
}

/// Parsing and evaluation recurse, and protobuf stops at 100 levels.
const DEEPEST_ARGUMENTS: usize = 512;
const DEEPEST_CONDITION: usize = 48;
const SMALLEST_LOG: ByteSize = ByteSize::kib(64);
/// A secret that no flag or file may carry, and the client commands' variables, which may be set in the same shell.
const NOT_SETTINGS: [&str; 10] = [
    "admin_key",
    "config",
    "addr",
    "api_key",
    "api_key_file",
    "ca_file",
    "client_cert_file",
    "client_key_file",
    "session_id",
    "delegation_id",
];

fn help(text: &str, default: &str) -> String {
    format!("{} [default: {default}]", text.trim())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// A type that a setting can have.
trait Setting: Sized {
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
pub struct StoreSetting(pub Option<postgres::Target>);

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

fn parse<T: Setting>(layers: &Config, name: &str) -> Result<T, String> {
    let value = layers.cache.clone().into_table().ok().and_then(|mut table| table.remove(name)).unwrap_or_default();
    let origin = value.origin().map(|origin| format!(" (set in {origin})")).unwrap_or_default();
    let texts = value.clone().try_deserialize::<Vec<String>>().ok().filter(|_| T::KIND.contains(','));
    let text = texts.map_or_else(|| value.into_string(), |texts| Ok(texts.join(",")));
    let text = text.map_err(|_| format!("must be a single value{origin}"))?;
    T::parse(text.trim()).map_err(|fault| format!("{fault}{origin}"))
}

fn format_of(path: &Path) -> Result<FileFormat> {
    match path.extension().map(|it| it.to_ascii_lowercase()).as_ref().and_then(|it| it.to_str()) {
        Some("toml") => Ok(FileFormat::Toml),
        Some("yaml" | "yml") => Ok(FileFormat::Yaml),
        Some("json") => Ok(FileFormat::Json),
        _ => Err(Error::invalid(path.display().to_string(), "must end in .toml, .yaml, .yml or .json")),
    }
}

/// Kubernetes gives every pod variables such as `REMIT_PORT` for a Service whose name starts with `remit`.
fn is_service_link(name: &str) -> bool {
    name.split('_').any(|word| word == "port") || name.ends_with("service_host")
}

impl ServerSettings {
    pub fn load(flags: &Flags) -> Result<Self> {
        let unreadable = |error: config::ConfigError| {
            let place = flags.config.as_ref().map_or("settings".into(), |path| path.display().to_string());
            // TOML draws the faulty line in its message.
            let message = error.to_string();
            let lines = message
                .lines()
                .filter(|line| !line.trim_start_matches(|it: char| it.is_ascii_digit() || it == ' ').starts_with('|'));
            Error::invalid(place, lines.collect::<Vec<_>>().join(": "))
        };
        let file = flags
            .config
            .as_deref()
            .map(|path| Ok::<_, Error>(File::from(path).format(format_of(path)?)))
            .transpose()?;
        let environment = Environment::with_prefix("REMIT");
        let mut report = Report::default();
        let names = || DEFAULTS.iter().map(|(name, _)| *name);
        for (path, file) in flags.config.iter().zip(&file) {
            let unknown =
                file.collect().map_err(unreadable)?.into_keys().filter(|key| !names().any(|name| name == key));
            unknown.for_each(|key| report.error(&path.display().to_string(), text::unknown("setting", &key, names())));
        }
        for key in environment.collect().map_err(unreadable)?.into_keys() {
            if !names().chain(NOT_SETTINGS).any(|name| name == key) && !is_service_link(&key) {
                report.error(&format!("REMIT_{}", key.to_uppercase()), text::unknown("setting", &key, names()));
            }
        }

        let mut layers = Config::builder().add_source(Vec::from_iter(file)).add_source(environment);
        for ((name, default), (_, flag)) in DEFAULTS.iter().zip(flags.given()) {
            layers = layers
                .set_default(name, *default)
                .and_then(|it| it.set_override_option(name, flag))
                .map_err(unreadable)?;
        }
        let settings = parse_all(&layers.build().map_err(unreadable)?, &mut report);
        settings.iter().for_each(|settings| settings.check(&mut report));
        report.outcome(settings)
    }

    fn check(&self, report: &mut Report) {
        if self.max_argument_depth.get() > DEEPEST_ARGUMENTS {
            report.error("max_argument_depth", format!("can be at most {DEEPEST_ARGUMENTS}"));
        }
        if self.max_condition_depth.get() > DEEPEST_CONDITION {
            report.error("max_condition_depth", format!("can be at most {DEEPEST_CONDITION}"));
        }
        if self.decision_log_stdout && !self.decision_log {
            report.error("decision_log_stdout", "needs decision_log, whose records it copies");
        }
        if self.decision_log_size < SMALLEST_LOG {
            report.error("decision_log_size", format!("must be at least {SMALLEST_LOG}"));
        }
    }

    /// What matters only to a server that is about to listen.
    pub fn check_listeners(&self) -> Result<()> {
        let mut report = Report::default();
        if self.tls_cert.is_some() != self.tls_key.is_some()
            || (self.tls_client_ca.is_some() && self.tls_cert.is_none())
        {
            report.error("tls_cert", "TLS needs both tls_cert and tls_key");
        }
        if !self.mesh_peers.is_empty() && self.tls_client_ca.is_none() {
            report.error("mesh_peers", "needs tls_client_ca, to check the proxies' certificates against");
        }
        for (name, address) in [
            ("listen", Some(&self.listen)),
            ("http_listen", self.http_listen.as_ref()),
            ("mesh_listen", self.mesh_listen.as_ref()),
        ] {
            if let Some(address) =
                address.filter(|it| !it.is_local() && self.tls_cert.is_none() && !self.allow_plaintext)
            {
                let advice = "set --tls-cert and --tls-key, or --allow-plaintext if the network is encrypted already";
                report.error(
                    name,
                    format!("{address} is not loopback, so API keys would cross the network in plaintext; {advice}"),
                );
            }
        }
        report.result()
    }

    pub fn engine(&self) -> engine::Settings {
        engine::Settings {
            time_zone: self.time_zone.clone(),
            max_argument_bytes: self.max_argument_size.0 as usize,
            max_argument_depth: self.max_argument_depth.get(),
            max_condition_depth: self.max_condition_depth.get(),
            passport_lifetime: self.passport_lifetime,
            approval_lifetime: self.approval_lifetime,
            max_pending_approvals: self.max_pending_approvals.get(),
            announce_approvals: self.approval_webhook.is_some(),
            mark_lifetime: self.mark_lifetime,
            max_limit_keys: self.max_limit_keys.get(),
        }
    }

    /// The transport's limit on one request: see `grpc::Limits`.
    pub fn max_request_bytes(&self) -> usize {
        (self.max_argument_size.0 as usize).saturating_mul(4).max(16 << 20)
    }
}
