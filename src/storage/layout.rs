//! The names in a data directory, and keeping what they hold from other users and from git.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::{files, log::segment};

pub(crate) const REGISTRY: &str = "store";
pub(crate) const LEDGER: &str = "ledger";
pub(crate) const DECISIONS: &str = "decisions";
pub(crate) const AUDIT_INDEX: &str = "audit-index";
pub(crate) const ADMIN_KEY: &str = "admin.key";
/// An empty file that marks a replica's directory.
pub(crate) const REPLICA: &str = "replica";

/// Everything that Remit makes in a data directory, as git's patterns.
const OWN_NAMES: &[&str] = &[
    ADMIN_KEY,
    AUDIT_INDEX,
    REPLICA,
    DECISIONS,
    "decisions.lock",
    "decisions.reserve",
    REGISTRY,
    "store.lock",
    "witness.store",
    "store.new",
    "store.trial",
    "store.salvage",
    "store.damaged-*",
    LEDGER,
    "ledger.lock",
    "witness.ledger",
    "ledger.new",
    "ledger.trial",
    "ledger.salvage",
    "ledger.damaged-*",
];
const GITIGNORE: &str = ".gitignore";
const IGNORE_ALL: &str = "*";
/// The mode bit of a directory that all users are meant to share, such as `/tmp`.
const STICKY: u32 = 0o1000;

fn is_own(name: &str) -> bool {
    OWN_NAMES.iter().any(|own| own.strip_suffix('*').map_or(name == *own, |prefix| name.starts_with(prefix)))
}

/// What a new volume or an interrupted write leaves says nothing about whose directory it is.
fn is_neutral(name: &str) -> bool {
    [GITIGNORE, "lost+found"].contains(&name) || name.starts_with(".tmp")
}

/// Closes Remit's files to other users, and has git ignore them. The directory itself is closed only if it holds
/// nothing else. What cannot be done is logged, since a full disk or a volume's owner must not stop a start.
pub(crate) fn protect(data_dir: &Path) {
    if let Err(error) = try_to_protect(data_dir) {
        let path = &*data_dir.to_string_lossy();
        tracing::warn!(path, %error, "cannot keep the data directory from other users and from git");
    }
}

fn try_to_protect(data_dir: &Path) -> io::Result<()> {
    let mut is_only_remits = fs::metadata(data_dir)?.permissions().mode() & STICKY == 0;
    let mut closed = Ok(());
    for entry in fs::read_dir(data_dir)? {
        let name = entry?.file_name();
        let name = name.to_string_lossy();
        if is_own(&name) {
            closed = closed.and(files::make_private(&data_dir.join(&*name)));
        } else if !is_neutral(&name) {
            is_only_remits = false;
        }
    }
    let log_dir = data_dir.join(DECISIONS);
    // A log that is turned off has no folder.
    for first in segment::list(&log_dir).unwrap_or_default() {
        closed = closed.and(files::make_private(&segment::path(&log_dir, first)));
    }
    let patterns = if is_only_remits {
        // The root of a volume may be another user's. All that is in it is closed anyway.
        let _ = files::make_private(data_dir);
        vec![IGNORE_ALL.to_owned()]
    } else {
        OWN_NAMES.iter().map(|name| format!("/{name}")).collect()
    };
    closed.and(ignore_in_git(&data_dir.join(GITIGNORE), &patterns, is_only_remits))
}

/// Adds the patterns that the file lacks, and keeps all that it has.
fn ignore_in_git(path: &Path, patterns: &[String], is_only_remits: bool) -> io::Result<()> {
    let content = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        content => content?,
    };
    let content = String::from_utf8_lossy(&content);
    let is_covered = |pattern: &str| content.lines().any(|line| line == pattern || line == IGNORE_ALL);
    let missing: Vec<&str> = patterns.iter().map(String::as_str).filter(|pattern| !is_covered(pattern)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let gap = if content.is_empty() { "" } else { "\n" };
    let lines = format!("{gap}# Remit's data, which holds keys.\n{}\n", missing.join("\n"));
    File::options().append(true).create(true).open(path)?.write_all(lines.as_bytes())?;
    if is_only_remits { files::make_private(path) } else { Ok(()) }
}

/// Its name does not start as the store's does, so that `cp backup/store* .` cannot put back both.
pub(crate) fn witness_of(store_dir: &Path) -> PathBuf {
    let mut name = std::ffi::OsString::from("witness.");
    name.push(store_dir.file_name().unwrap_or_default());
    store_dir.with_file_name(name)
}
