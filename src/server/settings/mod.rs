//! The server's settings: defaults, then a file, then `REMIT_*` variables, then flags.
//!
//! One table defines each setting's name, type, default and help, for all four layers.

mod layers;
mod value;

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use bytesize::ByteSize;
use config::Config;
use jiff::tz::TimeZone;

pub(crate) use self::value::{LogFormat, StoreSetting};
use self::{layers::parse, value::Setting};
use crate::{
    engine,
    model::{Report, Result, names::ids::Name},
    transport::{address::Address, admission::Limits},
};

macro_rules! settings {
    ($($(#[doc = $help:literal])+ $name:ident: $type:ty = $default:literal,)*) => {
        #[derive(Clone, Debug)]
        pub(crate) struct ServerSettings {
            $($(#[doc = $help])+ pub $name: $type,)*
        }

        #[derive(Clone, Debug, Default, clap::Args)]
        pub(crate) struct Flags {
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
    /// Serve, and call the approval webhook, without TLS beyond loopback, as in a mesh that adds its own
    allow_plaintext: bool = "false",
    /// A bundle to apply at start-up, if it differs from the last one given this way
    bundle: Option<PathBuf> = "off",
    /// The zone of time.hour and time.weekday in rules, such as Europe/Paris or UTC. Such rules need one
    time_zone: Option<TimeZone> = "off",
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
    /// The largest bundle, as it is sent and once it is decoded
    max_bundle_size: ByteSize = "256MiB",
    /// How many connections may be open; a new one takes the place of the oldest that has shown no key
    max_connections: NonZeroUsize = "10000",
    /// One API key's unary decisions past this many are refused at once
    max_in_flight: NonZeroUsize = "10000",
    /// The memory for requests and replies in flight, of which each API key gets a share
    max_in_flight_size: ByteSize = "192MiB",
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

fn help(text: &str, default: &str) -> String {
    format!("{} [default: {default}]", text.trim())
}

impl ServerSettings {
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
    pub(crate) fn check_listeners(&self) -> Result<()> {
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

    pub(crate) fn engine(&self) -> engine::Settings {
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

    /// See [`Limits::max_request_bytes`].
    pub(crate) fn max_request_bytes(&self) -> usize {
        (self.max_argument_size.0 as usize).saturating_mul(4).max(16 << 20)
    }

    pub(crate) fn limits(&self) -> Limits {
        let max_request_bytes = self.max_request_bytes();
        Limits {
            max_connections: self.max_connections.get(),
            max_in_flight: self.max_in_flight.get(),
            // The largest request must fit in a key's share.
            budget_bytes: (self.max_in_flight_size.0 as usize)
                .max(max_request_bytes.saturating_mul(4))
                .min(usize::MAX / 4),
            decide_timeout: self.decide_timeout,
            admin_timeout: self.admin_timeout,
            max_bundle_bytes: self.max_bundle_size.0 as usize,
            max_request_bytes,
        }
    }
}
