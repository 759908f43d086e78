//! libpq's connection parameters, as text. The URL comes first, then the service file, then the environment.

use std::{collections::BTreeMap, fs, path::PathBuf};

use percent_encoding::percent_decode_str;

use crate::model::text::BOM;

/// Gives the value of an environment variable.
pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

const UNREADABLE: &str = "must be sled, or postgres://user:password@host:port/database, with any @ : / ? % in the \
                          password percent-encoded";

/// Each parameter that libpq knows, and the variable that gives its default. `PGPASSWORD` is apart, since Remit's own
/// password file comes before it.
const KNOWN: &[(&str, Option<&str>)] = &[
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("port", Some("PGPORT")),
    ("dbname", Some("PGDATABASE")),
    ("user", Some("PGUSER")),
    ("password", None),
    ("passfile", Some("PGPASSFILE")),
    ("service", Some("PGSERVICE")),
    ("options", Some("PGOPTIONS")),
    ("application_name", Some("PGAPPNAME")),
    ("fallback_application_name", None),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("keepalives", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("keepalives_count", None),
    ("tcp_user_timeout", None),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslcertmode", Some("PGSSLCERTMODE")),
    ("sslsni", Some("PGSSLSNI")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION")),
    ("gssencmode", Some("PGGSSENCMODE")),
    // These ask for what Remit cannot do, and are refused.
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcrldir", Some("PGSSLCRLDIR")),
    ("requirepeer", Some("PGREQUIREPEER")),
    ("require_auth", Some("PGREQUIREAUTH")),
    ("replication", None),
    // These change nothing here: Remit speaks UTF-8 to the one primary, with no Kerberos and no encrypted key.
    ("client_encoding", None),
    ("load_balance_hosts", None),
    ("sslcompression", None),
    ("sslpassword", None),
    ("krbsrvname", None),
    ("gsslib", None),
    ("gssdelegation", None),
];

pub(crate) struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    pub(crate) fn gather(url: &str, environment: Environment<'_>) -> Result<Self, String> {
        let mut parameters = Self::from_url(url)?;
        if let Some(service) = parameters.get("service").map(str::to_owned).or_else(|| environment("PGSERVICE")) {
            parameters.add_service(&service, environment)?;
        }
        for &(name, variable) in KNOWN {
            if let Some(value) = variable.and_then(environment) {
                parameters.0.entry(name).or_insert(value);
            }
        }
        Ok(parameters)
    }

    /// An empty value asks for the built-in default.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The items of a parameter that has one for each host.
    pub(crate) fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map(|items| items.split(',').collect()).unwrap_or_default()
    }

    pub(crate) fn number(&self, name: &str) -> Result<Option<i32>, String> {
        self.get(name).map(|text| text.trim().parse().map_err(|_| format!("{name} must be a whole number"))).transpose()
    }

    /// What the parameter's value means, if it has one.
    pub(crate) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(given) = self.get(name) else { return Ok(None) };
        match choices.iter().find(|(word, _)| *word == given) {
            Some((_, meaning)) => Ok(Some(*meaning)),
            None => {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                Err(format!("{name} must be {}", words.join(" or ")))
            }
        }
    }

    /// `postgres://[user[:password]@][host[:port][,...]][/dbname][?name=value[&...]]`
    fn from_url(url: &str) -> Result<Self, String> {
        let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://")).ok_or(UNREADABLE)?;
        let (credentials, rest) =
            rest.split_once('@').filter(|(before, _)| !before.contains('/')).unwrap_or(("", rest));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        // Either would send part of a password to a resolver, or take an `sslmode` for part of a password.
        let has_swallowed_query = credentials.split_once('?').is_some_and(|(_, after)| after.contains('='));
        if hosts.contains('@') || has_swallowed_query {
            return Err(UNREADABLE.into());
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (names, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(name_and_port).collect::<Result<_, _>>()?;
        let (names, ports) = (names.join(","), ports.join(","));

        let mut parameters = Self(BTreeMap::new());
        let parts = [("user", user), ("password", password), ("host", &names), ("port", &ports), ("dbname", dbname)];
        for (name, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
            parameters.0.insert(name, decoded(value)?);
        }
        for (number, pair) in (1..).zip(query.split_terminator('&')) {
            let unknown = || format!("number {number} of the URL's options is not a name=value that libpq would know");
            let (name, value) = pair.split_once('=').ok_or_else(unknown)?;
            let (name, value) = match (decoded(name)?.as_str(), decoded(value)?) {
                ("ssl", value) if value == "true" => ("sslmode", "require".into()),
                ("requiressl", value) => ("sslmode", if value.starts_with('1') { "require" } else { "prefer" }.into()),
                (name, value) => (known(name).ok_or_else(unknown)?, value),
            };
            // The last of a name wins.
            parameters.0.insert(name, value);
        }
        Ok(parameters)
    }

    /// Adds what the section `[service]` says, from the first service file that has one.
    fn add_service(&mut self, service: &str, environment: Environment<'_>) -> Result<(), String> {
        let own = environment("PGSERVICEFILE").map(PathBuf::from).or(in_home(".pg_service.conf", environment));
        let shared = environment("PGSYSCONFDIR").map(|folder| PathBuf::from(folder).join("pg_service.conf"));
        let heading = format!("[{service}]");
        for path in own.into_iter().chain(shared).filter(|path| path.exists()) {
            let text = fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            let lines = (1..).zip(text.trim_start_matches(BOM).lines().map(str::trim));
            let mut from_heading = lines.skip_while(|(_, line)| !line.starts_with(&heading));
            if from_heading.next().is_none() {
                continue;
            }
            for (number, line) in from_heading.take_while(|(_, line)| !line.starts_with('[')) {
                if line.is_empty() || line.starts_with('#') {
                    continue;
                }
                let unknown = || format!("{}:{number} is not a name=value that libpq would know", path.display());
                let (name, value) = line.split_once('=').ok_or_else(unknown)?;
                self.0.entry(known(name).ok_or_else(unknown)?).or_insert(value.into());
            }
            return Ok(());
        }
        Err("its service is in no service file; set PGSERVICEFILE".into())
    }
}

pub(crate) fn in_home(name: &str, environment: Environment<'_>) -> Option<PathBuf> {
    environment("HOME").map(|home| PathBuf::from(home).join(name))
}

fn known(name: &str) -> Option<&'static str> {
    KNOWN.iter().map(|(known, _)| *known).find(|known| *known == name)
}

fn name_and_port(host: &str) -> Result<(&str, &str), &'static str> {
    let Some(bracketed) = host.strip_prefix('[') else { return Ok(host.split_once(':').unwrap_or((host, ""))) };
    match bracketed.split_once(']') {
        Some((address, "")) => Ok((address, "")),
        Some((address, rest)) => Ok((address, rest.strip_prefix(':').ok_or(UNREADABLE)?)),
        None => Err(UNREADABLE),
    }
}

fn decoded(text: &str) -> Result<String, &'static str> {
    let is_escape = |after: &str| after.get(..2).is_some_and(|digits| hex::decode(digits).is_ok_and(|it| it != [0]));
    if !text.split('%').skip(1).all(is_escape) {
        return Err(UNREADABLE);
    }
    percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| UNREADABLE)
}

#[cfg(test)]
mod tests {
    use super::Parameters;

    fn read(url: &str) -> Result<String, String> {
        let environment = |name: &str| (name == "PGPORT").then(|| "6543".to_owned());
        let found = Parameters::gather(url, &environment)?.0;
        Ok(found.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_url_is_read_as_libpq_reads_it() {
        for (url, parameters) in [
            ("postgresql://", "port=6543"),
            ("postgres://u:p%40:?@h:1/d", "dbname=d host=h password=p@:? port=1 user=u"),
            ("postgres://[::1]:1,b,[::2]/", "host=::1,b,::2 port=1,,"),
            ("postgres://%2Frun%2Fdb/d", "dbname=d host=/run/db port=6543"),
            ("postgres://a:1/d?host=b&user=me@b&", "dbname=d host=b port=1 user=me@b"),
            ("postgres://?sslmode=disable&ssl%6Dode=require", "port=6543 sslmode=require"),
            ("postgres://?sslmode=disable&ssl=true&options=a+b", "options=a+b port=6543 sslmode=require"),
        ] {
            assert_eq!(read(url).as_deref(), Ok(parameters), "{url}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for rest in ["u:a@b@h", "h?sslmode=require&user=a@b", "u:100%@h", "u:%00@h", "[::1", "[::1]1", "h?sslmode"] {
            assert!(read(&format!("postgres://{rest}")).is_err(), "{rest}");
        }
    }
}
