//! How client commands reach a server, and keeping its key out of what they print.

use std::{env, error::Error as _, path::PathBuf, process, sync::OnceLock};

use clap::{ArgMatches, Command, error::ErrorKind as UsageKind};
use tonic::Status;

use super::values::read_text;
use crate::{
    client::{Client, Tls},
    model::{Error, ErrorKind, Result, secret},
};

/// The variables that are meant to hold a key.
const KEY_VARIABLES: [&str; 2] = ["REMIT_API_KEY", "REMIT_ADMIN_KEY"];

/// As `get_matches`, but neither the help nor an error shows a secret that was put in the wrong place.
pub(crate) fn read_arguments(command: Command) -> ArgMatches {
    let mut command = hiding_variables_values(command);
    if let Some(place) = misplaced_key() {
        let advice = "put it in REMIT_API_KEY, or in a file whose path is in REMIT_API_KEY_FILE";
        command.error(UsageKind::InvalidValue, format!("{place} is the secret of an API key; {advice}")).exit();
    }
    command.try_get_matches().unwrap_or_else(|error| {
        let message = error.to_string();
        let hidden = secret::hide_in_message(&message);
        if hidden == message {
            error.exit();
        }
        eprint!("{hidden}");
        process::exit(error.exit_code())
    })
}

fn hiding_variables_values(command: Command) -> Command {
    let command = command.mut_args(|argument| {
        let has_variable = argument.get_env().is_some();
        argument.hide_env_values(has_variable)
    });
    command.mut_subcommands(hiding_variables_values)
}

/// Where a key stands for a path, a name or an id. From there it could be echoed, logged or stored.
fn misplaced_key() -> Option<String> {
    for (name, value) in env::vars_os() {
        let name = name.to_string_lossy();
        let is_setting = secret::reference::is_remits_own(&name) && !KEY_VARIABLES.contains(&&*name);
        if is_setting && secret::is_api_key(&value.to_string_lossy()) {
            return Some(format!("the value of {name}"));
        }
    }
    let is_key = |argument: &str| secret::is_api_key(argument.rsplit('=').next().unwrap_or_default());
    let position = env::args_os().position(|argument| is_key(&argument.to_string_lossy()))?;
    Some(format!("argument {position}"))
}

/// There is no flag for the key itself, which other users could read in the list of processes.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Client commands")]
pub(crate) struct Connect {
    /// The server's host:port or unix:PATH. Beyond loopback TLS is used, unless this starts with http://
    #[arg(long, global = true, env = "REMIT_ADDR", default_value = "127.0.0.1:50051")]
    pub addr: String,
    /// A file that holds the API key, which may instead be in REMIT_API_KEY
    #[arg(long, global = true, env = "REMIT_API_KEY_FILE", value_name = "FILE")]
    pub api_key_file: Option<PathBuf>,
    /// Use TLS, and trust these certificates instead of the system's
    #[arg(long, global = true, env = "REMIT_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The certificate to present, for mTLS
    #[arg(long, global = true, env = "REMIT_CLIENT_CERT_FILE", value_name = "FILE", requires = "client_key_file")]
    client_cert_file: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, global = true, env = "REMIT_CLIENT_KEY_FILE", value_name = "FILE", requires = "client_cert_file")]
    client_key_file: Option<PathBuf>,
}

impl Connect {
    pub(crate) fn client(&self) -> Result<Client> {
        let pem =
            |path: &Option<PathBuf>| path.as_deref().map(|path| read_text(path).map(String::into_bytes)).transpose();
        let tls =
            Tls { ca: pem(&self.ca_file)?, identity: pem(&self.client_cert_file)?.zip(pem(&self.client_key_file)?) };
        Client::with_tls(&self.addr, &self.api_key()?, tls)
    }

    /// It is read once, since the file may be a pipe.
    pub(crate) fn api_key(&self) -> Result<String> {
        static KEY: OnceLock<Result<String>> = OnceLock::new();
        KEY.get_or_init(|| self.read_api_key()).clone()
    }

    fn read_api_key(&self) -> Result<String> {
        // The file's flag is the most explicit, then the key's variable, then the file's.
        let is_flag = self.api_key_file.as_deref().map(AsRef::as_ref) != env::var_os("REMIT_API_KEY_FILE").as_deref();
        let from_variable = env::var("REMIT_API_KEY").ok().filter(|key| !key.is_empty() && !is_flag);
        let key = match (from_variable, &self.api_key_file) {
            (Some(key), _) => key.trim().to_owned(),
            (None, Some(file)) => read_text(file)?,
            (None, None) => String::new(),
        };
        if key.is_empty() {
            let advice = "set REMIT_API_KEY, or REMIT_API_KEY_FILE to a file such as remit-data/admin.key";
            return Err(Error::new(ErrorKind::Unauthenticated, "no API key", advice));
        }
        Ok(key)
    }

    /// A failed call as an error that says what to do next.
    pub(crate) fn explain(&self, status: Status) -> Error {
        // Only a fault on this side has a source; a server's answer has none.
        let Some(cause) = std::iter::successors(status.source(), |&cause| cause.source()).last() else {
            return status.into();
        };
        Error::unavailable(format!(
            "cannot reach Remit at {}: {cause}. Check that it runs, REMIT_ADDR, and for TLS, REMIT_CA_FILE",
            self.addr
        ))
    }
}
