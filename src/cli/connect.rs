//! How client commands reach a server.

use std::{env, error::Error as _, path::PathBuf};

use tonic::Status;

use super::values::read_text;
use crate::{
    client::{Client, Tls},
    model::{Error, ErrorKind, Result},
};

/// There is no flag for the key itself, which other users could read in the list of processes.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Client commands")]
pub struct Connect {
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
    pub fn client(&self) -> Result<Client> {
        let pem =
            |path: &Option<PathBuf>| path.as_deref().map(|path| read_text(path).map(String::into_bytes)).transpose();
        let tls =
            Tls { ca: pem(&self.ca_file)?, identity: pem(&self.client_cert_file)?.zip(pem(&self.client_key_file)?) };
        Client::with_tls(&self.addr, &self.api_key()?, tls)
    }

    fn api_key(&self) -> Result<String> {
        let from_file = self.api_key_file.as_deref().map(read_text);
        // The file's flag is the most explicit, then the key's variable, then the file's.
        let is_flag = self.api_key_file.as_deref().map(AsRef::as_ref) != env::var_os("REMIT_API_KEY_FILE").as_deref();
        let from_variable = env::var("REMIT_API_KEY").ok().filter(|key| !key.is_empty() && !is_flag);
        from_variable.map(Ok).or(from_file).unwrap_or_else(|| {
            let advice = "set REMIT_API_KEY, or REMIT_API_KEY_FILE to a file such as remit-data/admin.key";
            Err(Error::new(ErrorKind::Unauthenticated, "no API key", advice))
        })
    }

    /// A failed call as an error that says what to do next.
    pub fn explain(&self, status: Status) -> Error {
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
