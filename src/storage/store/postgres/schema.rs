//! The tables, and the migrations that lead to them.

use std::time::Duration;

use tokio_postgres::types::Type;

use super::connection::Connection;
use crate::{model::Result, storage::format::check_format};

/// Migration `n` leads to version `n + 1`. One that has been released never changes.
const MIGRATIONS: &[&str] = &[TABLES, EXCEPTIONS_NAME_WHAT_THEY_LIFT];

const TABLES: &str = "
    -- The recent heads of each space: the registry's, and the ledger's.
    CREATE TABLE remit_revisions (
        space text NOT NULL, revision bigint NOT NULL, stamp bigint NOT NULL, events bigint NOT NULL, hash bytea NOT NULL,
        PRIMARY KEY (space, revision)
    );
    -- A null value marks a deletion, for as long as its revision is among the recent ones.
    CREATE TABLE remit_records (
        space text NOT NULL, key text COLLATE \"C\" NOT NULL, value bytea, revision bigint NOT NULL,
        PRIMARY KEY (space, key)
    );
    CREATE INDEX remit_records_by_revision ON remit_records (space, revision);
    CREATE TABLE remit_events (sequence bigint PRIMARY KEY, event bytea NOT NULL);
";

/// No table changes, but records mean something else, so a replica that knows only version 1 must stop. It checks the
/// version in every read, and under the lock of every write. The records themselves are rewritten afterwards, by an
/// ordinary write that any later start repeats if it did not happen.
const EXCEPTIONS_NAME_WHAT_THEY_LIFT: &str = "";

pub(crate) const VERSION_QUERY: &str = "SELECT coalesce(max(version), 0) FROM remit_schema";

pub(crate) fn check_version(found: i32) -> Result<()> {
    check_format("the database", found.unsigned_abs(), MIGRATIONS.len() as u32)
}

/// Under a lock and in one transaction, so that replicas may start together, and one that is killed changes nothing.
pub(crate) fn migrate(connection: &Connection) -> Result<()> {
    connection.begin_locked("schema", Duration::from_secs(30))?;
    // Asked first, since even `IF NOT EXISTS` needs the right to create, which a role may have only for upgrades.
    if connection.query("SELECT 1 WHERE to_regclass('remit_schema') IS NULL", &[], |_| Ok(()))?.len() == 1 {
        connection.run("CREATE TABLE remit_schema (version integer PRIMARY KEY)")?;
    }
    let found: i32 = connection.query(VERSION_QUERY, &[], |row| row.try_get(0))?.pop().unwrap_or(0);
    check_version(found)?;
    for (version, migration) in (1i32..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
        connection.run(migration)?;
        connection.execute("INSERT INTO remit_schema VALUES ($1)", &[(&version, Type::INT4)])?;
    }
    connection.run("COMMIT")
}
