//! What the connection parameters mean: which hosts to try, and what to ask of them.

use std::{
    env, fmt,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio_postgres::config::{ChannelBinding, Config, SslNegotiation, TargetSessionAttrs};

use super::{
    parameters::{Environment, Parameters},
    password::Passwords,
    tls::{Mode, Tls},
};
use crate::model::Result;

const DEFAULT_PORT: u16 = 5432;
/// libpq's default is to wait for ever, which would never reach a second host.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Ignoring one of these would give less protection than was asked for.
const UNSUPPORTED: [&str; 5] = ["sslcrl", "sslcrldir", "requirepeer", "require_auth", "replication"];

#[derive(Clone)]
pub struct Target {
    /// Never empty.
    pub(super) hosts: Vec<Host>,
    /// All that the driver needs but the host, the password and whether to use TLS.
    pub(super) session: Config,
    passwords: Passwords,
    pub(super) tls: Tls,
    /// For each address.
    pub(super) connect_timeout: Duration,
}

#[derive(Clone)]
pub(crate) struct Host {
    pub place: Place,
    pub port: u16,
}

#[derive(Clone)]
pub(crate) enum Place {
    /// The folder of a Unix socket.
    Socket(PathBuf),
    /// With an `address`, the name serves only for the certificate and the password file.
    Network { name: String, address: Option<IpAddr> },
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://...")
    }
}

impl Target {
    /// Reads a `postgres://` URL. What it leaves out comes from the `PG*` variables, as with libpq.
    pub fn parse(url: &str) -> Result<Self, String> {
        Self::parse_in(url, &|name| env::var(name).ok().filter(|value| !value.is_empty()))
    }

    fn parse_in(url: &str, environment: Environment<'_>) -> Result<Self, String> {
        let parameters = Parameters::gather(url, environment)?;
        if let Some(name) = UNSUPPORTED.into_iter().find(|name| parameters.get(name).is_some()) {
            return Err(format!("Remit does not support {name}; take it out of the URL and the PG* variables"));
        }
        parameters.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        let hosts = hosts(&parameters)?;
        // libpq's default is `prefer` everywhere, which anyone on the path can turn into plaintext.
        let is_local = hosts.iter().all(|host| host.place.is_local());
        let default_mode =
            if is_local && parameters.get("sslrootcert").is_none() { Mode::Prefer } else { Mode::VerifyFull };
        let connect_timeout = positive(&parameters, "connect_timeout")?.map(Duration::from_secs);
        let (tls, session) = (Tls::new(&parameters, default_mode, environment)?, session(&parameters, environment)?);
        if session.get_ssl_negotiation() == SslNegotiation::Direct && tls.mode.attempts().len() > 1 {
            return Err("sslnegotiation=direct needs sslmode=require or stricter".into());
        }
        Ok(Self {
            hosts,
            session,
            passwords: Passwords::new(&parameters, environment),
            tls,
            connect_timeout: connect_timeout.unwrap_or(DEFAULT_CONNECT_TIMEOUT).max(MIN_CONNECT_TIMEOUT),
        })
    }

    /// The password for `host`, as the files have it now.
    pub(super) fn password(&self, own_file: Option<&Path>, host: &Host) -> Result<Option<String>> {
        let name = match &host.place {
            Place::Socket(folder) if folder == default_socket_folder() => "localhost".into(),
            Place::Socket(folder) => folder.to_string_lossy(),
            Place::Network { name, .. } => name.into(),
        };
        let user = self.session.get_user().unwrap_or_default();
        self.passwords.find(own_file, [&name, &host.port.to_string(), self.session.get_dbname().unwrap_or(user), user])
    }
}

impl Place {
    fn new(name: &str, address: &str) -> Result<Self, String> {
        if !address.is_empty() {
            let parsed = address.parse().map_err(|_| "hostaddr must be an IP address")?;
            let name = if name.is_empty() || name.starts_with('/') { address } else { name };
            return Ok(Self::Network { name: name.into(), address: Some(parsed) });
        }
        Ok(match name {
            "" => Self::Socket(default_socket_folder().into()),
            folder if folder.starts_with('/') => Self::Socket(folder.into()),
            name => Self::Network { name: name.into(), address: name.parse().ok() },
        })
    }

    fn is_local(&self) -> bool {
        match self {
            Self::Socket(_) => true,
            Self::Network { address: Some(address), .. } => address.is_loopback(),
            Self::Network { name, address: None } => name.eq_ignore_ascii_case("localhost"),
        }
    }
}

/// libpq has this compiled in: the first by Linux distributions, and the second by PostgreSQL itself.
fn default_socket_folder() -> &'static Path {
    Path::new(if cfg!(target_os = "linux") { "/var/run/postgresql" } else { "/tmp" })
}

fn hosts(parameters: &Parameters) -> Result<Vec<Host>, String> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|name| parameters.list(name));
    let count = names.len().max(addresses.len()).max(1);
    if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
        return Err("hostaddr must have one address for each host".into());
    }
    if ports.len() > 1 && ports.len() != count {
        return Err("there must be one port, or one for each host".into());
    }
    let host = |position: usize| {
        let [name, address] = [&names, &addresses].map(|list| list.get(position).copied().unwrap_or_default());
        let port = match ports.get(position).or(ports.first()).map(|port| port.trim()) {
            None | Some("") => DEFAULT_PORT,
            Some(port) => port.parse().map_err(|_| "a port must be a number, and a / in a password percent-encoded")?,
        };
        Ok(Host { place: Place::new(name, address)?, port })
    };
    (0..count).map(host).collect()
}

/// Zero or less asks for the default.
fn positive(parameters: &Parameters, name: &str) -> Result<Option<u64>, String> {
    Ok(parameters.number(name)?.and_then(|number| u64::try_from(number).ok()).filter(|number| *number > 0))
}

fn session(parameters: &Parameters, environment: Environment<'_>) -> Result<Config, String> {
    let mut config = Config::new();
    // With neither, the driver asks the system.
    if let Some(user) = parameters.get("user").map(String::from).or(environment("USER")) {
        config.user(user);
    }
    if let Some(dbname) = parameters.get("dbname") {
        config.dbname(dbname);
    }
    if let Some(options) = parameters.get("options") {
        config.options(options);
    }
    let application = parameters.get("application_name").or(parameters.get("fallback_application_name"));
    config.application_name(application.unwrap_or("remit"));

    // Always the primary: a standby could confirm that we are current while it is behind itself.
    parameters
        .choice("target_session_attrs", &["read-write", "primary", "any", "prefer-standby"].map(|it| (it, ())))?;
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);

    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    config.channel_binding(parameters.choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer));
    let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    config.ssl_negotiation(parameters.choice("sslnegotiation", &negotiations)?.unwrap_or(SslNegotiation::Postgres));

    config.keepalives(parameters.number("keepalives")? != Some(0));
    if let Some(seconds) = positive(parameters, "keepalives_idle")? {
        config.keepalives_idle(Duration::from_secs(seconds));
    }
    if let Some(seconds) = positive(parameters, "keepalives_interval")? {
        config.keepalives_interval(Duration::from_secs(seconds));
    }
    if let Some(count) = positive(parameters, "keepalives_count")? {
        config.keepalives_retries(count as u32);
    }
    if let Some(milliseconds) = positive(parameters, "tcp_user_timeout")? {
        config.tcp_user_timeout(Duration::from_millis(milliseconds));
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::{Mode, Target};

    #[test]
    fn tls_is_verified_by_default_unless_every_host_is_this_machine() {
        for (rest, mode) in [
            ("", Mode::Prefer),
            ("localhost,127.0.0.1,[::1],%2Frun", Mode::Prefer),
            ("db.test?hostaddr=127.0.0.1", Mode::Prefer),
            ("db.test", Mode::VerifyFull),
            ("localhost,db.test", Mode::VerifyFull),
            ("localhost?host=db.test", Mode::VerifyFull),
            ("localhost?hostaddr=192.0.2.1", Mode::VerifyFull),
            ("localhost?sslrootcert=ca.pem", Mode::VerifyFull),
            ("db.test?sslmode=disable&sslmode=", Mode::VerifyFull),
        ] {
            let target = Target::parse_in(&format!("postgres://{rest}"), &|_| None);
            assert_eq!(target.map(|target| target.tls.mode), Ok(mode), "{rest}");
        }
    }
}
