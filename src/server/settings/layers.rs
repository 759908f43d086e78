//! Merges the layers of settings, and refuses a name that is no setting.

use std::path::Path;

use config::{Config, Environment, File, FileFormat, Source};

use super::{DEFAULTS, Flags, ServerSettings, parse_all, value::Setting};
use crate::model::{Error, Report, Result, text};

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

pub(crate) fn parse<T: Setting>(layers: &Config, name: &str) -> Result<T, String> {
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
    pub(crate) fn load(flags: &Flags) -> Result<Self> {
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
}
