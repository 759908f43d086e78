//! The tokens that clients show to the gateway. Without one, any user of the machine could act as the agent.

use std::{
    env,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, header::AUTHORIZATION};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::NamedTempFile;

use crate::{
    gateway::note,
    model::{Error, Result, error::Doing, secret},
    storage::files::{create_private_dir, parent, read_text},
};

/// For a client whose `Authorization` header is for the upstream. No `x-remit-` header is passed on.
const TOKEN_HEADER: &str = "x-remit-token";
const BEARER: &[u8] = b"bearer ";
const MIN_TOKEN_BYTES: usize = 32;
const ESCAPED_IN_FILE_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const READABLE_BY_ALL: u32 = 0o004;

/// One client, or all that share a token. It is the token's hash, which compares in constant time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Holder(pub blake3::Hash);

pub(crate) enum Tokens {
    Required {
        file: PathBuf,
        holders: Vec<Holder>,
    },
    /// The operator has turned them off, so all clients are one.
    NotRequired,
}

impl Tokens {
    /// Reads the file, one token a line. If there is none, it is made, with a new token.
    pub(crate) fn from_file(file: PathBuf) -> Result<Self> {
        let shown = secret::file_in_message(&file);
        if !file.exists() {
            // Otherwise a token that was given in the place of the path would become a file's name.
            if shown != file.display().to_string() {
                return Err(Error::invalid("--token-file", "must be a path, such as ./gateway.token, and not a token"));
            }
            create_private_dir(parent(&file))?;
            create(&file).doing(format_args!("write {shown}"))?;
        }
        if file.metadata().is_ok_and(|it| it.permissions().mode() & READABLE_BY_ALL != 0) {
            note(format_args!("every user can read {shown}, and so act as the agent; `chmod 600` it"));
        }
        let holders = parse(&read_text(&file)?).map_err(|fault| Error::invalid(shown, fault))?;
        Ok(Self::Required { file, holders })
    }

    /// Where the token of the gateway for this agent and server is kept, unless the operator says.
    pub(crate) fn default_file(agent: &str, server: &str) -> Result<PathBuf> {
        let given = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let state = given.or_else(|| Some(env::home_dir()?.join(".local/state")));
        let state = state.ok_or_else(|| Error::invalid("--token-file", "is needed, since there is no home folder"))?;
        let agent = utf8_percent_encode(agent, ESCAPED_IN_FILE_NAMES);
        Ok(state.join("remit/gateway").join(format!("{agent}.{server}.token")))
    }

    /// For the operator, as the gateway starts.
    pub(super) fn usage(&self) -> String {
        match self {
            Self::Required { file, .. } => format!(
                "clients must send the token in {}, as `Authorization: Bearer TOKEN` or `X-Remit-Token: TOKEN`",
                file.display()
            ),
            Self::NotRequired => "clients need no token: whoever can connect acts as the agent".into(),
        }
    }

    /// Who sent a request, if they may. An `Authorization` that holds a token is removed, to keep it from the upstream.
    pub(super) fn admit(&self, headers: &mut HeaderMap) -> Option<Holder> {
        let Self::Required { holders, .. } = self else { return Some(Holder(blake3::hash(b""))) };
        let known = |token: &[u8]| Some(Holder(blake3::hash(token))).filter(|holder| holders.contains(holder));
        let as_bearer = headers.get_all(AUTHORIZATION).iter().find_map(|value| known(bearer_token(value.as_bytes())?));
        if as_bearer.is_some() {
            headers.remove(AUTHORIZATION);
        }
        as_bearer.or_else(|| known(headers.get(TOKEN_HEADER)?.as_bytes()))
    }
}

pub(super) fn bearer_token(authorization: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = authorization.split_at_checked(BEARER.len())?;
    scheme.eq_ignore_ascii_case(BEARER).then(|| token.trim_ascii())
}

/// The file appears whole and private. Of two gateways that start at once, both read the one that came first.
fn create(path: &Path) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(parent(path))?;
    writeln!(file, "{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(fault) if fault.error.kind() != io::ErrorKind::AlreadyExists => Err(fault.error),
        _ => Ok(()),
    }
}

fn parse(text: &str) -> Result<Vec<Holder>, String> {
    let mut holders = Vec::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let number = holders.len() + 1;
        if secret::is_api_key(line) {
            return Err(format!("token {number} is an API key, which no client may hold; name a file of its own"));
        }
        if line.len() < MIN_TOKEN_BYTES || !line.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "token {number} must be {MIN_TOKEN_BYTES} or more ASCII characters with no spaces, as from \
                 `openssl rand -hex 32`"
            ));
        }
        holders.push(Holder(blake3::hash(line.as_bytes())));
    }
    if holders.is_empty() {
        return Err("holds no token; delete it, and the gateway makes one".into());
    }
    Ok(holders)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_may_have_comments_and_windows_line_endings_but_no_weak_token() {
        let token = "a".repeat(MIN_TOKEN_BYTES);
        let holders = parse(&format!("# Ann\r\n{token}\r\n\r\n# Bob\r\n {token}b\r\n")).unwrap();
        assert!(holders.len() == 2 && holders.contains(&Holder(blake3::hash(token.as_bytes()))));
        for text in ["", "# nobody", "hunter2", &format!("{token} {token}")] {
            assert!(parse(text).is_err_and(|fault| !fault.contains("hunter2")), "{text}");
        }
    }
}
