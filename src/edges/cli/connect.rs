//! How client commands reach a server.

use std::{env, error::Error as _, fs, path::PathBuf};

use tonic::Status;

use crate::{
    edges::client::Client,
    model::{Error, ErrorKind, Result, error::Doing},
};

/// There is no flag for the key itself, which other users could read in the list of processes.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection (the API key may also be in REMIT_API_KEY)")]
pub struct Connect {
    /// The server's host:port
    #[arg(long, global = true, env = "REMIT_ADDR", default_value = "127.0.0.1:50051")]
    pub addr: String,
    /// A file that holds the API key
    #[arg(long, global = true, env = "REMIT_API_KEY_FILE", value_name = "FILE")]
    pub api_key_file: Option<PathBuf>,
}

impl Connect {
    pub fn client(&self) -> Result<Client> {
        Client::new(&self.addr, &self.api_key()?)
    }

    fn api_key(&self) -> Result<String> {
        let from_file = self.api_key_file.as_ref().map(|path| {
            let text = fs::read_to_string(path).doing(format_args!("read the API key from {}", path.display()))?;
            Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
        });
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
            "cannot reach Remit at {}: {cause}. Start `remit serve`, or set REMIT_ADDR",
            self.addr
        ))
    }
}
