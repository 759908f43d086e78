//! What the name of a flag, a variable, a header or a query's parameter says of its value.

/// A name that ends in one of these names a secret, as `PGPASSWORD` and `--access-token` do.
const SECRET_ENDINGS: [&str; 17] = [
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "secret",
    "token",
    "authorization",
    "apikey",
    "accesskey",
    "accountkey",
    "authkey",
    "licensekey",
    "masterkey",
    "privatekey",
    "secretkey",
    "signingkey",
    "subscriptionkey",
];
/// As a last word, `pass` names a secret only after another, as in `DB_PASS`. These may as well name a mode or an id.
const UNSURE_WORDS: [&str; 12] =
    ["auth", "bearer", "code", "cookie", "credential", "credentials", "key", "pass", "pat", "pw", "sig", "signature"];
/// A name that starts with one of these may be a switch or a count, as `--no-password` and `MAX_TOKEN` are.
const HARMLESS_STARTS: [&str; 15] = [
    "allow", "ask", "disable", "enable", "max", "min", "next", "no", "page", "prompt", "require", "skip", "use",
    "with", "without",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Secrecy {
    Secret,
    /// It depends on how the value looks.
    Unsure,
    Harmless,
}

/// The words of `--api-key`, `API_KEY` or `apiKey`, in lower case.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower) = (String::new(), false);
    for character in name.chars() {
        if follows_lower && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_ascii_alphanumeric() { character.to_ascii_lowercase() } else { ' ' });
        follows_lower = character.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(Into::into).collect()
}

pub(crate) fn secrecy(name: &str) -> Secrecy {
    let words = words(name);
    let (Some(first), Some(last)) = (words.first(), words.last()) else { return Secrecy::Harmless };
    let joined = words.concat();
    let is_pass_of_something = words.len() > 1 && last == "pass";
    let ends_as_a_secret = is_pass_of_something || SECRET_ENDINGS.iter().any(|ending| joined.ends_with(ending));
    let starts_as_a_switch = HARMLESS_STARTS.contains(&first.as_str());
    if words.iter().any(|word| word == "public") {
        Secrecy::Harmless
    } else if ends_as_a_secret && starts_as_a_switch {
        // `--no-password` is a switch, and `PAGE_ACCESS_TOKEN` is not.
        Secrecy::Unsure
    } else if ends_as_a_secret {
        Secrecy::Secret
    } else if UNSURE_WORDS.contains(&last.as_str()) && !starts_as_a_switch {
        Secrecy::Unsure
    } else {
        Secrecy::Harmless
    }
}
