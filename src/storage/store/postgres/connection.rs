//! One connection to PostgreSQL, for a thread that blocks. Every wait has a deadline.

use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt};
use tokio::runtime::Handle;
use tokio_postgres::{
    Client, Row,
    error::SqlState,
    types::{ToSql, Type},
};
use tokio_util::task::AbortOnDropHandle;

use super::connect::cause;
use crate::model::{Error, Result};

/// The longest that the database may say nothing.
pub(crate) const SILENCE: Duration = Duration::from_secs(5);

pub(crate) type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

pub struct Connection {
    pub client: Client,
    pub runtime: Handle,
    pub _socket: AbortOnDropHandle<()>,
}

pub(crate) fn failure(error: &tokio_postgres::Error) -> Error {
    Error::unavailable(format!("cannot use the database: {}", cause(error)))
}

pub(crate) async fn in_time<T>(step: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
    let silent = |_| Error::unavailable(format!("the database has said nothing for {SILENCE:?}"));
    tokio::time::timeout(SILENCE, step).await.map_err(silent)?.map_err(|error| failure(&error))
}

/// Unlike tokio's own `block_on`, this may be called from any thread.
pub(crate) fn block_on<T>(runtime: &Handle, future: impl Future<Output = T>) -> T {
    let _timers_and_sockets = runtime.enter();
    futures_executor::block_on(tokio::task::unconstrained(future))
}

impl Connection {
    pub fn run(&self, statements: &str) -> Result<()> {
        block_on(&self.runtime, in_time(self.client.batch_execute(statements)))
    }

    /// The deadline is for each row, so a large result may take as long as it needs.
    pub fn query<T>(
        &self,
        statement: &str,
        parameters: Parameters<'_>,
        read: impl Fn(&Row) -> Result<T, tokio_postgres::Error>,
    ) -> Result<Vec<T>> {
        block_on(&self.runtime, async {
            let mut rows =
                std::pin::pin!(in_time(self.client.query_typed_raw(statement, parameters.iter().cloned())).await?);
            let mut found = Vec::new();
            while let Some(row) = in_time(async { rows.next().await.transpose() }).await? {
                found.push(read(&row).map_err(|error| failure(&error))?);
            }
            Ok(found)
        })
    }

    pub fn execute(&self, statement: &str, parameters: Parameters<'_>) -> Result<()> {
        self.query(statement, parameters, |_| Ok(())).map(drop)
    }

    /// Begins a transaction that holds the lock `name` of this schema. If its holder goes silent for `patience`, the
    /// database ends its transaction, so that is also about the longest that this waits for one holder.
    pub fn begin_locked(&self, name: &str, patience: Duration) -> Result<()> {
        let begin = format!(
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = {};
             SELECT pg_advisory_xact_lock(hashtext('remit ' || current_schema()), hashtext('{name}'))",
            patience.as_millis()
        );
        let give_up = Instant::now() + patience * 2;
        loop {
            // The inner result is the statement's, so that a busy lock can be told from silence.
            match block_on(&self.runtime, in_time(self.client.batch_execute(&begin).map(Ok)))? {
                Ok(()) => return Ok(()),
                Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) && Instant::now() < give_up => {
                    self.run("ROLLBACK")?;
                }
                Err(error) => return Err(failure(&error)),
            }
        }
    }
}
