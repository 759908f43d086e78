//! Where the password comes from: the URL, else `store_password_file`, else `PGPASSWORD`, else libpq's password file.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::parameters::{Environment, Parameters, in_home};
use crate::{
    model::{Result, error::Doing, text::BOM},
    storage::files,
};

/// The host, port, database and user that a line of libpq's password file is for.
pub(crate) type Login<'a> = [&'a str; 4];

#[derive(Clone)]
pub(crate) struct Passwords {
    in_url: Option<String>,
    in_environment: Option<String>,
    passfile: Option<PathBuf>,
}

impl Passwords {
    pub(crate) fn new(parameters: &Parameters, environment: Environment<'_>) -> Self {
        Self {
            in_url: parameters.get("password").map(String::from),
            in_environment: environment("PGPASSWORD"),
            passfile: parameters.get("passfile").map(PathBuf::from).or(in_home(".pgpass", environment)),
        }
    }

    pub(crate) fn find(&self, own_file: Option<&Path>, login: Login<'_>) -> Result<Option<String>> {
        if self.in_url.is_some() {
            return Ok(self.in_url.clone());
        }
        if let Some(path) = own_file {
            return files::read_text(path).map(Some);
        }
        if self.in_environment.is_some() {
            return Ok(self.in_environment.clone());
        }
        match &self.passfile {
            Some(path) if path.exists() => from_passfile(path, login),
            Some(_) | None => Ok(None),
        }
    }
}

fn from_passfile(path: &Path, login: Login<'_>) -> Result<Option<String>> {
    let reading = format!("read {}", path.display());
    if fs::metadata(path).doing(&reading)?.permissions().mode() & 0o077 != 0 {
        tracing::warn!("{0} is ignored, since others can use it; run `chmod 600 {0}`", path.display());
        return Ok(None);
    }
    Ok(look_up(&fs::read_to_string(path).doing(&reading)?, login))
}

/// The password on the first line `host:port:database:user:password` that fits. `*` fits anything.
fn look_up(text: &str, login: Login<'_>) -> Option<String> {
    for line in text.trim_start_matches(BOM).lines().filter(|line| !line.starts_with('#')) {
        let fields = fields(line);
        let fits = fields.iter().zip(login).all(|(field, wanted)| field == "*" || field == wanted);
        if fits && let Some(password) = fields.into_iter().nth(login.len()) {
            return Some(password);
        }
    }
    None
}

/// Splits at each colon that has no backslash before it.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::look_up;

    #[test]
    fn the_first_line_that_fits_gives_the_password() {
        let text =
            "\u{feff}# db:*:*:*:comment\r\n\r\ndb:*\r\ndb:1:*:ann:a\\:b\\\\ \r\n\\:\\:1:*:*:*:six\r\n*:*:*:ann:any";
        assert_eq!(look_up(text, ["db", "1", "shop", "ann"]).as_deref(), Some("a:b\\ "));
        assert_eq!(look_up(text, ["::1", "1", "shop", "bob"]).as_deref(), Some("six"));
        assert_eq!(look_up(text, ["db", "2", "shop", "ann"]).as_deref(), Some("any"));
        assert_eq!(look_up(text, ["db", "1", "shop", "bob"]), None);
    }
}
