//! A store in PostgreSQL, which any number of replicas share.
//!
//! Writers take turns under an advisory lock. Each record carries the revision that last wrote it, so a replica
//! catches up by asking for those above its own; a notification only tells it when to ask.

mod connect;
pub(crate) mod connection;
mod database;
mod schema;

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use tokio_postgres::{Row, types::Type};

pub use self::{connect::Target, database::Database};
use self::{
    connection::{Connection, Parameters},
    database::CHANNEL,
};
use super::{Build, Commit, Delta, Head, Store};
use crate::model::{Error, ErrorKind, Result};

/// A replica further behind than this loads everything again.
const KEPT_REVISIONS: u64 = 100_000;
const TRIM_EVERY: u64 = 500;
/// A statement's deadline is fixed, so its size must be bounded.
const STATEMENT_ROWS: usize = 2000;
const STATEMENT_BYTES: usize = 4 << 20;

pub struct PostgresStore {
    database: Arc<Database>,
    space: &'static str,
    /// How long a writer may hold the lock and say nothing, before it is taken for dead.
    patience: Duration,
    notifies: bool,
}

/// Where a space stands, and whether the asker's head is part of its past.
struct Standing {
    head: Head,
    oldest_kept: u64,
    stamp_at_known: Option<u64>,
}

impl PostgresStore {
    /// A large bundle is compiled under the lock.
    pub fn registry(database: &Arc<Database>) -> Self {
        Self { database: database.clone(), space: "registry", patience: Duration::from_secs(30), notifies: true }
    }

    /// Nobody follows the ledger: whoever needs it takes the lock.
    pub fn ledger(database: &Arc<Database>) -> Self {
        Self { database: database.clone(), space: "ledger", patience: Duration::from_secs(5), notifies: false }
    }

    fn standing(&self, connection: &Connection, known: Head) -> Result<Standing> {
        let statement = format!(
            "SELECT ({}), head.revision, head.stamp, head.events, head.hash,
                    (SELECT min(revision) FROM remit_revisions WHERE space = $1),
                    (SELECT stamp FROM remit_revisions WHERE space = $1 AND revision = $2)
             FROM (SELECT) one LEFT JOIN (SELECT * FROM remit_revisions WHERE space = $1 ORDER BY revision DESC LIMIT 1) head ON true",
            schema::VERSION_QUERY
        );
        let read = |row: &Row| {
            let number = |column| Ok(row.try_get::<_, Option<i64>>(column)?.map(i64::cast_unsigned));
            let [revision, stamp, events, oldest_kept] =
                [number(1)?, number(2)?, number(3)?, number(5)?].map(Option::unwrap_or_default);
            let hash = row.try_get::<_, Option<&[u8]>>(4)?.and_then(|hash| hash.try_into().ok()).unwrap_or_default();
            Ok((
                row.try_get(0)?,
                Standing { head: Head { revision, events, hash, stamp }, oldest_kept, stamp_at_known: number(6)? },
            ))
        };
        let found = connection
            .query(&statement, &[(&self.space, Type::TEXT), (&known.revision.cast_signed(), Type::INT8)], read)?
            .pop();
        let (version, standing) = found.ok_or_else(|| Error::unavailable("the database gave no head"))?;
        // A newer replica may have migrated it since this one started.
        schema::check_version(version).map(|()| standing)
    }

    /// Within a transaction in which the space does not change.
    fn delta(&self, connection: &Connection, known: Option<Head>) -> Result<Option<Delta>> {
        let Standing { head, oldest_kept, stamp_at_known } = self.standing(connection, known.unwrap_or_default())?;
        let after = match known {
            Some(known) if known == head => return Ok(None),
            Some(known) if stamp_at_known == Some(known.stamp) && known.revision > 0 => Some(known.revision),
            Some(known)
                if known.revision > 0
                    && (known.revision >= oldest_kept || oldest_kept + KEPT_REVISIONS > head.revision) =>
            {
                let message = format!(
                    "the database's {} no longer holds revision {}, and is at {}: it was restored, or has lost writes. \
                     Revoked grants and spent budgets may be back; run `remit accept-loss` for each replica, \
                     restart it, and repeat the lost changes",
                    self.space, known.revision, head.revision
                );
                return Err(Error::new(ErrorKind::Conflict, "", message));
            }
            _ => None,
        };
        let records = connection.query(
            "SELECT key, value FROM remit_records WHERE space = $1 AND revision > $2 AND (value IS NOT NULL OR $2 >= 0)",
            &[(&self.space, Type::TEXT), (&after.map_or(-1, u64::cast_signed), Type::INT8)],
            |row| Ok((row.try_get(0)?, row.try_get(1)?)),
        )?;
        Ok(Some(Delta { head, whole: after.is_none(), records }))
    }

    fn read(&self, connection: &Connection, known: Option<Head>) -> Result<Option<Delta>> {
        connection.run(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = '30s'",
        )?;
        let delta = self.delta(connection, known)?;
        connection.run("COMMIT").map(|()| delta)
    }

    fn insert(&self, connection: &Connection, commit: &Commit) -> Result<()> {
        let (space, head) = ((&self.space as _, Type::TEXT), commit.head);
        let [revision, stamp, events] = [head.revision, head.stamp, head.events].map(u64::cast_signed);
        for records in statements(&commit.records, |(_, value)| value.as_ref().map_or(0, Vec::len)) {
            let (keys, values): (Vec<_>, Vec<_>) = records.iter().map(|(key, value)| (key, value)).unzip();
            connection.execute(
                "INSERT INTO remit_records SELECT $1, key, value, $2 FROM unnest($3, $4) AS given (key, value)
                 ON CONFLICT (space, key) DO UPDATE SET value = excluded.value, revision = excluded.revision",
                &[space.clone(), (&revision, Type::INT8), (&keys, Type::TEXT_ARRAY), (&values, Type::BYTEA_ARRAY)],
            )?;
        }
        for events in statements(&commit.numbered_events().collect::<Vec<_>>(), |(_, event)| event.len()) {
            let (numbers, events): (Vec<_>, Vec<_>) =
                events.iter().map(|(number, event)| (number.cast_signed(), *event)).unzip();
            // Only a restore that starts over meets a number again.
            connection.execute(
                "INSERT INTO remit_events SELECT * FROM unnest($1, $2) ON CONFLICT (sequence) DO UPDATE SET event = excluded.event",
                &[(&numbers, Type::INT8_ARRAY), (&events, Type::BYTEA_ARRAY)],
            )?;
        }
        connection.execute(
            "INSERT INTO remit_revisions VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (space, revision) DO UPDATE SET stamp = excluded.stamp, events = excluded.events, hash = excluded.hash",
            &[space, (&revision, Type::INT8), (&stamp, Type::INT8), (&events, Type::INT8), (&head.hash.as_slice(), Type::BYTEA)],
        )
    }

    fn events_where(&self, condition: &str, parameters: Parameters<'_>) -> Result<Vec<(u64, Vec<u8>)>> {
        let statement = format!("SELECT sequence, event FROM remit_events WHERE {condition} ORDER BY sequence");
        let read = |row: &Row| Ok((row.try_get::<_, i64>(0)?.cast_unsigned(), row.try_get(1)?));
        self.database.with(|connection| connection.query(&statement, parameters, read))
    }

    /// Forgets old heads and the deletions before them. The newest of the old stays, so that the oldest head kept is
    /// always at least [`KEPT_REVISIONS`] back once any has gone: that tells a trimmed past from a restored one.
    fn trim(&self, connection: &Connection, through: u64) -> Result<()> {
        connection.execute(
            "WITH old AS (SELECT max(revision) AS newest FROM remit_revisions WHERE space = $1 AND revision <= $2),
                  heads AS (DELETE FROM remit_revisions USING old WHERE space = $1 AND revision < newest)
             DELETE FROM remit_records USING old WHERE space = $1 AND value IS NULL AND revision <= newest",
            &[(&self.space, Type::TEXT), (&through.cast_signed(), Type::INT8)],
        )
    }
}

/// `rows` in runs that each make a statement of moderate size.
fn statements<T>(mut rows: &[T], size: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = rows.iter().take(STATEMENT_ROWS).take_while(|row| {
            bytes += size(row);
            bytes <= STATEMENT_BYTES
        });
        rows.split_off(..fitting.count().max(1))
    })
}

impl Store for PostgresStore {
    fn load(&self) -> Result<Delta> {
        self.database.with(|connection| Ok(self.read(connection, None)?.unwrap_or_default()))
    }

    fn write(&self, known: Head, build: Build<'_>) -> Result<()> {
        self.database.with(|connection| {
            connection.begin_locked(self.space, self.patience)?;
            let missed = self.delta(connection, Some(known))?;
            let before = missed.as_ref().map_or(known, |delta| delta.head).revision;
            let Some(commit) = build(missed)? else { return connection.run("ROLLBACK") };
            self.insert(connection, &commit)?;
            if let Some(through) = commit.head.revision.checked_sub(KEPT_REVISIONS)
                && commit.head.revision / TRIM_EVERY > before / TRIM_EVERY
            {
                self.trim(connection, through)?;
            }
            connection.run(&if self.notifies { format!("NOTIFY {CHANNEL}; COMMIT") } else { "COMMIT".into() })
        })
    }

    /// Hosted databases turn read-only when their disks fill. One that cannot be reached is for the follower to notice.
    fn check_room(&self) -> Result<()> {
        let ask = "SELECT current_setting('transaction_read_only') = 'on'";
        // The refusal is made outside `with`, which would close the connections that reads can still use.
        let answer = self.database.with(|connection| connection.query(ask, &[], |row| row.try_get::<_, bool>(0)));
        match answer.as_deref() {
            Ok([true]) => Err(Error::unavailable("the database is read-only")),
            Ok(_) | Err(_) => Ok(()),
        }
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn changes(&self, known: Head) -> Result<Option<Delta>> {
        self.database.with(|connection| match self.standing(connection, known)?.head == known {
            true => Ok(None),
            false => self.read(connection, Some(known)),
        })
    }

    fn wait_for_change(&self, at_most: Duration) {
        self.database.signal().wait(at_most);
    }

    fn hurry(&self) {
        self.database.signal().raise();
    }

    fn events(&self, numbers: RangeInclusive<u64>) -> Result<Vec<(u64, Vec<u8>)>> {
        let [first, last] = [numbers.start(), numbers.end()].map(|number| i64::try_from(*number).unwrap_or(i64::MAX));
        self.events_where("sequence BETWEEN $1 AND $2", &[(&first, Type::INT8), (&last, Type::INT8)])
    }

    fn events_among(&self, numbers: &[u64]) -> Result<Vec<(u64, Vec<u8>)>> {
        let numbers: Vec<_> = numbers.iter().map(|number| number.cast_signed()).collect();
        self.events_where("sequence = ANY($1)", &[(&numbers, Type::INT8_ARRAY)])
    }
}
