//! Where the secrets are in a URL or a command.
//!
//! A secret is known by its shape, as a URL's password and the tokens of well-known services are, or by the name that
//! it is given, as in `?apiKey=K`, `PGPASSWORD=K` and `--token K`. Places come sorted, and never overlap.

use std::{ops::Range, sync::LazyLock};

use regex_automata::meta::Regex;

use super::names::{Secrecy, secrecy};
use crate::model::text::clip;

const API_KEY_PREFIX: &str = "remit_";
/// 32 bytes in base64.
const API_KEY_RANDOM_BYTES: usize = 43;
/// A value is judged by this much of it, which keeps the search linear.
const JUDGED_BYTES: usize = 256;
const MIN_RANDOM_BYTES: usize = 12;
const QUOTES: [char; 2] = ['"', '\''];
/// What comes before the secret in an `Authorization` header.
const SCHEMES: [&str; 3] = ["bearer ", "basic ", "token "];
const SWITCH_VALUES: [&str; 12] =
    ["0", "1", "auto", "false", "no", "none", "null", "off", "on", "required", "true", "yes"];
const FILE_ENDINGS: [&str; 7] = [".env", ".json", ".key", ".pem", ".txt", ".yaml", ".yml"];

/// In each, the first group is the secret.
const SHAPES: [&str; 14] = [
    // A URL's password, which may hold a `/` or an `@`. Digits before a path are a port.
    r"://[^\s:/?#@\[]*:([0-9]*[^\s@/?#0-9][^\s@]*(?:@[^\s@/?]*)*|[0-9]+)@",
    // The same, after a user's name that is an email address.
    r"://[^\s:/?#@\[]+@[^\s:/?#@\[]+:([^\s@/]+)@",
    // A token in the place of the user's name.
    r"https?://([A-Za-z0-9_-]{24,})@",
    // The same as a URL's, in the form of Go's MySQL driver.
    r"[A-Za-z0-9_]:([^\s:@]+)@(?:tcp|unix)\(",
    // Services whose URLs have the secret in the path.
    r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks|zapier\.com/api/mcp/s)/([A-Za-z0-9/_=+%-]{16,})",
    r"api\.telegram\.org/bot([0-9]+:[A-Za-z0-9_-]{16,})",
    // Tokens that start by saying whose they are.
    r"(?-u:\b)(remit_[A-Za-z0-9_-]{43})(?:$|[^A-Za-z0-9_-])",
    r"(?-u:\b)((?:gh[opsur]|hf|npm|ntn|sbp|whsec|[rs]k_live|[rs]k_test)_[A-Za-z0-9]{20}[A-Za-z0-9+/=]*)",
    r"(?-u:\b)((?:github_pat_|glpat-|xox[abeprs]-|AIza)[A-Za-z0-9_-]{20,})",
    r"(?:^|[^A-Za-z0-9_-])((?:sk|tvly)-[A-Za-z0-9_-]*[A-Za-z0-9_]{20}[A-Za-z0-9_-]*)",
    r"(?-u:\b)(A[KS]IA[A-Z0-9]{16})(?-u:\b)",
    r"(?-u:\b)Bearer +([A-Za-z0-9._~+/=-]{16,})",
    // A JWT.
    r"(?-u:\b)(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+)",
    r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*)",
];

#[expect(clippy::expect_used, reason = "the patterns are constant, and the tests compile them")]
static SHAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new_many(&SHAPES).expect("the patterns are valid"));

pub(crate) fn is_api_key(text: &str) -> bool {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    text.strip_prefix(API_KEY_PREFIX).is_some_and(|it| it.len() == API_KEY_RANDOM_BYTES && it.bytes().all(is_base64))
}

pub(crate) fn by_shape(text: &str) -> Vec<Range<usize>> {
    let mut places = Vec::new();
    for found in SHAPE.captures_iter(text) {
        let Some(place) = found.get_group(1).map(|group| group.range()) else { continue };
        // `docker://image:tag@sha256:...` has the shape of a URL with a password.
        let is_image_tag = after(text, place.end).starts_with("@sha256:");
        if !is_image_tag && !is_placeholder(text.get(place.clone()).unwrap_or_default()) {
            places.push(place);
        }
    }
    places
}

pub(crate) fn in_text(text: &str) -> Vec<Range<usize>> {
    if text.is_empty() {
        return Vec::new();
    }
    merged([by_shape(text), by_name(text)].concat())
}

/// The places in each word.
pub(crate) fn in_command(command: &[String]) -> Vec<Vec<Range<usize>>> {
    let (mut places, mut previous) = (Vec::new(), "");
    for word in command {
        let follows_flag = previous.starts_with('-') && previous.chars().all(is_name_character);
        let start = scheme_bytes(word);
        let is_flags_secret =
            follows_flag && !word.starts_with('-') && is_secret(secrecy(previous), after(word, start));
        let whole = is_flags_secret.then_some(start..word.len());
        places.push(merged(in_text(word).into_iter().chain(whole).collect()));
        previous = word;
    }
    places
}

fn merged(mut places: Vec<Range<usize>>) -> Vec<Range<usize>> {
    places.sort_by_key(|place| place.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for place in places {
        match merged.last_mut() {
            Some(last) if place.start <= last.end => last.end = last.end.max(place.end),
            _ => merged.push(place),
        }
    }
    merged
}

fn after(text: &str, position: usize) -> &str {
    text.get(position..).unwrap_or_default()
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.".contains(character)
}

fn by_name(text: &str) -> Vec<Range<usize>> {
    let (mut places, mut position) = (Vec::new(), 0);
    while let Some(skipped) = after(text, position).find(is_name_character) {
        let (before, rest) = text.split_at(position + skipped);
        let (name, rest) = rest.split_at(rest.find(|it| !is_name_character(it)).unwrap_or(rest.len()));
        position = text.len() - rest.len();
        let secrecy = secrecy(name);
        if secrecy == Secrecy::Harmless {
            continue;
        }
        let Some(value) = Value::after_name(before, name, rest) else { continue };
        if is_secret(secrecy, value.within(JUDGED_BYTES)) {
            let start = text.len() - value.rest.len();
            // In a word that is one assignment, no quotes are needed, so a space does not end the value.
            let is_whole_word = before.is_empty() && value.end == End::Word;
            position = if is_whole_word { text.len() } else { start + value.within(usize::MAX).len() };
            places.push(start..position);
        }
    }
    places
}

/// What a name is set to.
struct Value<'a> {
    /// The text from the value's start on.
    rest: &'a str,
    end: End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Quote(char),
    QueryParameter,
    Word,
}

impl<'a> Value<'a> {
    /// Reads `name=value`, `"name": "value"`, `Name: value` or `--name value`.
    fn after_name(before: &str, name: &str, rest: &'a str) -> Option<Self> {
        let unquoted = rest.trim_start_matches(QUOTES);
        let rest = if let Some(value) = rest.strip_prefix('=') {
            // Two of them pin a package's version.
            Some(value).filter(|value| !value.starts_with('='))?
        } else if let Some(value) = unquoted.strip_prefix(':') {
            // Otherwise it is a host and its port, or an image and its tag.
            let is_field = unquoted.len() < rest.len() || value.starts_with(' ') || is_header(name);
            is_field.then(|| value.trim_start())?
        } else {
            let value = rest.strip_prefix(' ')?.trim_start();
            (name.starts_with('-') && !value.starts_with('-')).then_some(value)?
        };
        let (rest, end) = match rest.chars().next() {
            Some(quote) if QUOTES.contains(&quote) => (after(rest, 1), End::Quote(quote)),
            _ if before.ends_with(['?', '&', '#']) => (rest, End::QueryParameter),
            _ => (rest, End::Word),
        };
        Some(Self { rest: after(rest, scheme_bytes(rest)), end })
    }

    fn within(&self, bytes: usize) -> &'a str {
        let ends = |character: char| match self.end {
            End::Quote(quote) => character == quote,
            End::QueryParameter => character.is_whitespace() || "&#\"'".contains(character),
            End::Word => character.is_whitespace() || ";\"'".contains(character),
        };
        clip(self.rest, bytes).split(ends).next().unwrap_or_default()
    }
}

fn is_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with("x-") || ["authorization", "api-key", "apikey", "cookie"].contains(&name.as_str())
}

fn scheme_bytes(value: &str) -> usize {
    let starts_with = |scheme: &&str| clip(value, scheme.len()).eq_ignore_ascii_case(scheme);
    SCHEMES.into_iter().find(starts_with).map_or(0, str::len)
}

/// Whether a value is a secret, given what its name says.
fn is_secret(secrecy: Secrecy, value: &str) -> bool {
    let is_switch = SWITCH_VALUES.iter().any(|it| it.eq_ignore_ascii_case(value));
    let is_file = is_path(value) || FILE_ENDINGS.iter().any(|ending| value.ends_with(ending));
    // A URL says where the secret is. One that holds a secret is found by itself.
    if value.is_empty() || is_switch || is_file || value.contains("://") || is_placeholder(value) {
        return false;
    }
    match secrecy {
        Secrecy::Secret => true,
        Secrecy::Unsure => looks_random(value),
        Secrecy::Harmless => false,
    }
}

/// Whether Remit, a shell or a template puts something else in its place.
fn is_placeholder(value: &str) -> bool {
    let is_upper_name =
        |name: &str| name.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == b'_');
    let is_between = |open, close| value.starts_with(open) && value.ends_with(close);
    value.contains("${")
        || value.starts_with("$(")
        || value.starts_with("{{")
        || value.strip_prefix('$').is_some_and(is_upper_name)
        || is_between('{', '}')
        || is_between('<', '>')
}

/// Base64 can start with a `/` too, but no folder at the root has a name that looks like it.
pub(crate) fn is_path(value: &str) -> bool {
    let is_folder = |name: &str| !name.bytes().skip(1).any(|it| it.is_ascii_uppercase() || it == b'+');
    let is_absolute = value.strip_prefix('/').and_then(|it| it.split('/').next()).is_some_and(is_folder);
    is_absolute || ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
}

/// Generated text changes between letters and digits more often than a name such as `oauth2-proxy` does.
pub(crate) fn looks_random(value: &str) -> bool {
    let characters = value.bytes().filter(u8::is_ascii_alphanumeric);
    let pairs = characters.clone().zip(characters.skip(1));
    let is_change = |(first, second): &(u8, u8)| {
        first.is_ascii_digit() != second.is_ascii_digit() || (first.is_ascii_lowercase() && second.is_ascii_uppercase())
    };
    value.len() >= MIN_RANDOM_BYTES && pairs.filter(is_change).count() >= 4
}

/// Longer than any word or abbreviation in a variable's name.
const MAX_WORD_BYTES: usize = 19;

/// Whether `text` is the name of an environment variable, and not the value that a shell put in its place.
pub(crate) fn is_variable_name(text: &str) -> bool {
    let is_word = |word: &str| {
        word.bytes().all(|it| it.is_ascii_alphanumeric()) && !(word.len() > MAX_WORD_BYTES && looks_random(word))
    };
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.split('_').all(is_word) && by_shape(text).is_empty()
}

#[cfg(test)]
mod tests {
    use crate::model::secret::redact_command;

    /// Words are parted by two spaces.
    fn redacted(command: &str) -> String {
        redact_command(&command.split("  ").map(Into::into).collect::<Vec<_>>()).join("  ")
    }

    #[test]
    fn secrets_are_found_wherever_people_put_them() {
        let random = "9f86d081884c7d659a2feaa0c55ad015";
        let (github, remit) = (format!("ghp_{random}"), format!("remit_{random}-_abcdefghi"));
        for (command, secret) in [
            ("srv  postgresql://u:%@h/db?to=a@b", "PW"),
            ("srv  --db=mongodb+srv://u:%@h", "p@ss"),
            ("srv  redis://:%@h:6379/0", "1a/b#c"),
            ("srv  mysql://u:%@h", "123456"),
            ("srv  smtp://ann@shop.test:%@h", "PW"),
            ("srv  u:%@tcp(h:3306)/db", "PW"),
            ("https://h/mcp?apiKey=%&profile=a", "K"),
            ("https://h/mcp?a=1&ACCESS_TOKEN=%", "K"),
            ("https://h/mcp?key=%", random),
            ("https://%@h/repo.git", random),
            ("https://mcp.zapier.com/api/mcp/s/%", random),
            ("srv  --password  %  --port  1", "two words"),
            ("srv  --api-key=%", "two words"),
            ("srv  --key  %", random),
            ("env  PGPASSWORD=%  srv", "PW"),
            ("docker  run  -e  DB_PASS=%  image", "pässword"),
            ("docker  run  --env=AWS_SECRET_ACCESS_KEY=%  image", "/K7MDENG+bPxRfiCY"),
            ("mcp-remote  --header  Authorization: Bearer %", "K"),
            ("mcp-remote  --header  X-API-Key:%", "K"),
            ("srv  Server=h;Pwd=%;Database=d", "PW"),
            ("srv  host=h password='%' user=u", "two words"),
            (r#"srv  --config  {"braveApiKey":"%","a":1}"#, "K"),
            ("sh  -c  cd x && srv --token % --fast", "K"),
            ("srv  %", &github),
            ("srv  %", &remit),
        ] {
            let shown = redacted(&command.replace('%', secret));
            assert_eq!(shown, command.replace('%', "${REDACTED}"));
            assert_eq!(redacted(&shown), shown);
        }
    }

    #[test]
    fn ordinary_commands_hold_none() {
        for command in [
            "npx  -y  @modelcontextprotocol/server-filesystem@2026.8.31  /home/me/secret  /srv/token",
            "srv  postgresql://reader@h:5432/db?sslmode=require",
            "srv  http://h:8080/@scope/name  http://[::1]:80/a@b  http://token:8080  http://h:80?to=a@b",
            "uvx  --from  git+ssh://git@github.com:org/repo.git@main  mcp-token==1.0",
            "docker  run  -u  1000:1000  -e  GITHUB_TOKEN  -v  token:/data  ghcr.io/org/secret:latest",
            "srv  docker://image:tag@sha256:9f86d081884c7d659a2feaa0c55ad015",
            "srv  --max-tokens  4096  --token-file  t  --password-stdin  x  --no-password  db  --token  --fast",
            "srv  --auth  oauth2  --key  customer_id  --private-key  ~/.ssh/id  --credentials  sa.json  PWD=/srv",
            "srv  --secret  op://vault/item  --use-token=true  --token=  task-sk-learn-model-runner",
            "srv  postgresql://u:${PW}@h  --token  ${T}  Authorization: Bearer ${T}  https://h?apiKey=${K}&a=1",
            r#"sh  -c  TOKEN=$TOKEN srv --password "$(cat file)""#,
            "https://h/v4/spreadsheets/1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms?key={key}&pageToken=2&sort_key=a",
        ] {
            assert_eq!(redacted(command), command);
        }
    }

    #[test]
    fn a_name_that_starts_like_a_switch_can_still_hold_a_secret() {
        let value = "q7Zr2LmX9vKd4TnB8wYc1HsJ5fGa3PeU";
        for start in ["env  PAGE_ACCESS_TOKEN=", "env  NEXT_AUTH_SECRET=", "srv  --with-token  "] {
            assert!(!redacted(&format!("{start}{value}")).contains(value), "{start}");
        }
    }

    #[test]
    fn a_value_is_not_taken_for_a_variables_name() {
        for name in ["GITHUB_TOKEN", "https_proxy", "S3_BUCKET", "_X"] {
            assert!(super::is_variable_name(name), "{name}");
        }
        for value in ["", "A=b", "Bearer x", "1A", "f986d081884c7d659a2feaa0c55ad015"] {
            assert!(!super::is_variable_name(value), "{value}");
        }
    }
}
