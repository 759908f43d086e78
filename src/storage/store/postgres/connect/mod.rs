//! Reaching the database as libpq does.
//!
//! [`parameters`] gathers what the URL and the environment say, [`target`] checks it and gives it meaning, and
//! [`Connector`] tries each host in turn. Passwords and certificates are read for each connection, so they can be
//! replaced under a running server.
//!
//! No message here repeats any part of the URL, since a password with a stray character in it can end up in any.

mod certificate;
mod parameters;
mod password;
mod target;
mod tls;

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use tokio::{net::lookup_host, time::timeout};
use tokio_postgres::{Client, Config, Socket, config::SslMode, error::SqlState, tls::MakeTlsConnect};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::target::Target;
use self::target::{Host, Place};
use crate::model::{Error, Result};

type TlsStream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
pub(crate) type Connected = (Client, tokio_postgres::Connection<Socket, TlsStream>);

pub(crate) struct Connector {
    target: Target,
    password_file: Option<PathBuf>,
    /// The host that last let us in. Trying it first spares each new connection the wait for one that hangs.
    preferred: AtomicUsize,
}

/// Why one host gave no connection.
#[derive(Default)]
struct Failure {
    causes: Vec<String>,
    /// A server that is up turned us away, as for a wrong password. libpq then tries no other host.
    is_refusal: bool,
}

/// The driver's own message is only a category, such as "db error".
pub(crate) fn cause(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(error), _) => error.message().to_owned(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

impl Connector {
    pub(crate) fn new(target: &Target, password_file: Option<&Path>) -> Self {
        Self { target: target.clone(), password_file: password_file.map(Path::to_owned), preferred: 0.into() }
    }

    /// A connection to the first host that takes writes.
    pub(crate) async fn connect(&self) -> Result<Connected> {
        let (hosts, tls) = (&self.target.hosts, self.target.tls.connector()?);
        let mut in_order: Vec<_> = hosts.iter().enumerate().collect();
        in_order.rotate_left(self.preferred.load(Ordering::Relaxed));
        let mut faults = Vec::new();
        for (position, host) in in_order {
            let mut config = self.target.session.clone();
            if let Some(password) = self.target.password(self.password_file.as_deref(), host)? {
                config.password(password);
            }
            let failure = match self.try_host(host, config, &tls).await {
                Ok(connected) => {
                    self.preferred.store(position, Ordering::Relaxed);
                    return Ok(connected);
                }
                Err(failure) => failure,
            };
            let which = if hosts.len() > 1 { format!("host {}: ", position + 1) } else { String::new() };
            faults.push(which + &failure.causes.join("; "));
            if failure.is_refusal {
                break;
            }
        }
        Err(Error::unavailable(format!("cannot use the database: {}", faults.join("; "))))
    }

    async fn try_host(&self, host: &Host, mut config: Config, tls: &MakeRustlsConnect) -> Result<Connected, Failure> {
        config.port(host.port);
        let (name, addresses) = match &host.place {
            Place::Socket(folder) => return self.try_address(config.host_path(folder), &[SslMode::Disable], tls).await,
            Place::Network { name, address: Some(address) } => (name, vec![*address]),
            Place::Network { name, address: None } => (name, self.resolve(name).await?),
        };
        config.host(name);
        let mut all = Failure::default();
        for address in addresses {
            match self.try_address(config.clone().hostaddr(address), self.target.tls.mode.attempts(), tls).await {
                Ok(connected) => return Ok(connected),
                Err(failure) if failure.is_refusal => return Err(failure),
                Err(failure) => all.causes.extend(failure.causes),
            }
        }
        all.causes.dedup();
        Err(all)
    }

    /// Done here, and not by the driver, so that each address has a deadline of its own.
    async fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, Failure> {
        let cause = match timeout(self.target.connect_timeout, lookup_host((name, 0))).await {
            Ok(Ok(addresses)) => return Ok(addresses.map(|address| address.ip()).collect()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the host's name was not resolved in time".into(),
        };
        Err(Failure { causes: vec![cause], is_refusal: false })
    }

    /// Tries with TLS, without it, or both, as `attempts` says.
    async fn try_address(
        &self,
        config: &mut Config,
        attempts: &[SslMode],
        tls: &MakeRustlsConnect,
    ) -> Result<Connected, Failure> {
        let (mut failure, patience) = (Failure::default(), self.target.connect_timeout);
        for &mode in attempts {
            match timeout(patience, config.ssl_mode(mode).connect(tls.clone())).await {
                Ok(Ok(connected)) => return Ok(connected),
                Ok(Err(error)) => {
                    failure.causes.push(cause(&error));
                    failure.is_refusal = error.code().is_some_and(|code| *code != SqlState::CANNOT_CONNECT_NOW);
                }
                Err(_) => {
                    failure.causes.push(format!("it has said nothing for {patience:?}"));
                    break;
                }
            }
        }
        // Where plaintext would have done, that the server has no TLS is not the cause.
        if failure.causes.len() > 1 {
            failure.causes.retain(|cause| !cause.ends_with("server does not support TLS"));
        }
        failure.causes.dedup();
        Err(failure)
    }
}
