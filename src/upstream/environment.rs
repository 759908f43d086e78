//! What an MCP server gets of our environment: a minimal set of variables, those that are named for it, and the
//! values that its command or URL refers to. It never gets Remit's own key.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
};

use crate::model::{
    Error, Result,
    secret::{self, reference},
};

/// What programs need to find their files, to reach a package registry and to print text.
const MINIMAL: [&str; 21] = [
    "ALL_PROXY",
    "HOME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "LANG",
    "LOGNAME",
    "NO_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_REGISTRY",
    "PATH",
    "PIP_INDEX_URL",
    "REQUESTS_CA_BUNDLE",
    "SHELL",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
];
const MINIMAL_PREFIXES: [&str; 2] = ["LC_", "XDG_"];
/// A shorter value would be found in messages by chance.
const MIN_HIDDEN_BYTES: usize = 4;
/// A shorter password may be a word, such as `postgres`, that a tool's description has anyway.
const MIN_UNMISTAKABLE_BYTES: usize = 12;

/// Which variables a command gets beside the minimal ones.
#[derive(Clone, Copy)]
pub(crate) enum Passed<'a> {
    Named(&'a [String]),
    /// These, and every other that holds no secret. A client's `READ_ONLY=true` must not get lost on its way.
    SettingsAnd(&'a [String]),
    All,
}

/// A command that is ready to run.
pub(crate) struct Launch {
    /// The program as it was written, for messages.
    pub label: String,
    pub program: String,
    pub arguments: Vec<String>,
    pub variables: BTreeMap<OsString, OsString>,
    /// The names of the variables that it does not get, other than Remit's own.
    pub withheld: Vec<String>,
}

pub(crate) struct Environment {
    api_key: String,
    handed_out: HandedOut,
}

/// The values that a server has been given, by their variables. What it says may quote them.
#[derive(Clone, Default)]
pub(crate) struct HandedOut(BTreeMap<String, String>);

impl HandedOut {
    /// `text` with a reference in the place of each value.
    pub(crate) fn hide(&self, text: &str) -> String {
        let mut hidden = text.to_owned();
        for (name, value) in self.0.iter().filter(|(_, value)| value.len() >= MIN_HIDDEN_BYTES) {
            hidden = hidden.replace(value, &format!("${{{name}}}"));
        }
        hidden
    }

    /// The name of a variable that holds a secret, and whose value `text` quotes.
    pub(crate) fn secret_in(&self, text: &str) -> Option<&str> {
        let is_quoted = |(name, value): &(&String, &String)| {
            value.len() >= MIN_UNMISTAKABLE_BYTES && text.contains(*value) && secret::is_in(&format!("{name}={value}"))
        };
        self.0.iter().find(is_quoted).map(|(name, _)| name.as_str())
    }
}

/// Proxies and registries are set in either letter case. One with a password in its URL must be named.
fn is_minimal(name: &str, value: &OsStr) -> bool {
    let is_listed = MINIMAL.iter().any(|it| it.eq_ignore_ascii_case(name))
        || MINIMAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    is_listed && !secret::is_in(&value.to_string_lossy())
}

fn is_setting(name: &str, value: &OsStr) -> bool {
    let value = value.to_string_lossy();
    !secret::is_in(&format!("{name}={value}")) && !secret::is_in(&value)
}

impl Environment {
    /// `api_key` is the secret of the key that this process calls Remit with.
    pub(crate) fn new(api_key: String) -> Self {
        Self { api_key, handed_out: HandedOut::default() }
    }

    /// The value of a variable that the flag or field `place` names.
    pub(crate) fn value(&mut self, place: &str, name: &str) -> Result<String> {
        let fault = |message: String| Error::invalid(place, message);
        reference::check_name(name).map_err(fault)?;
        let value = env::var(name).map_err(|_| fault(format!("the environment variable {name} is not set")))?;
        if value.contains(&self.api_key) {
            return Err(fault(format!("{name} holds Remit's API key, which no MCP server is given")));
        }
        self.handed_out.0.insert(name.into(), value.clone());
        Ok(value)
    }

    /// `text` with the value of each `${NAME}` in its place.
    pub(crate) fn expand(&mut self, place: &str, text: &str) -> Result<String> {
        reference::expand(text, |name| self.value(place, name))
    }

    pub(crate) fn launch(&mut self, command: &[String], passed: Passed<'_>) -> Result<Launch> {
        let (label, arguments) = command.split_first().ok_or_else(|| Error::invalid("command", "is empty"))?;
        let program = self.expand("command", label)?;
        let arguments = arguments.iter().map(|word| self.expand("command", word)).collect::<Result<_>>()?;
        let mut variables = BTreeMap::new();
        if let Passed::Named(names) | Passed::SettingsAnd(names) = passed {
            for name in names {
                variables.insert(OsString::from(name), OsString::from(self.value("--env", name)?));
            }
        }
        let mut withheld = Vec::new();
        for (name, value) in env::vars_os() {
            let text = name.to_string_lossy();
            let is_own = reference::is_remits_own(&text) || value.to_string_lossy().contains(&self.api_key);
            if is_own || variables.contains_key(&name) {
                continue;
            }
            let is_passed = match passed {
                Passed::Named(_) => is_minimal(&text, &value),
                Passed::SettingsAnd(_) => is_minimal(&text, &value) || is_setting(&text, &value),
                Passed::All => true,
            };
            if is_passed {
                variables.insert(name, value);
            } else {
                withheld.push(text.into_owned());
            }
        }
        withheld.sort_unstable();
        Ok(Launch { label: label.clone(), program, arguments, variables, withheld })
    }

    pub(crate) fn handed_out(&self) -> &HandedOut {
        &self.handed_out
    }
}
