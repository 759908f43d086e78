//! Connections to PostgreSQL, for threads that block.
//!
//! Every wait has a deadline, since a connection can go silent without closing. A connection that has failed in
//! any way is closed and never used again, which also ends its transaction and frees its locks.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use parking_lot::{Condvar, Mutex};
use tokio::runtime::{self, Handle};
use tokio_postgres::AsyncMessage;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use super::{
    connect::{Connector, Target},
    connection::{Connection, SILENCE, block_on, in_time},
    schema,
};
use crate::model::{Error, ErrorKind, Result, error::Doing};

const RECONNECT_AFTER: Duration = Duration::from_millis(500);
const MAX_IDLE: usize = 4;
pub(crate) const CHANNEL: &str = "remit";

/// `synchronous_commit = off` would acknowledge what a crash can lose; the stricter values are left alone.
/// `lock_timeout` is under [`SILENCE`], so that waiting for a lock is not taken for silence.
/// `idle_in_transaction_session_timeout` does not run during a statement, so only the TCP settings free the lock of a
/// host that vanishes in the middle of one. By default that would take up to two hours.
const SESSION: &str =
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
                       SET lock_timeout = '3s'; SET default_transaction_isolation = 'read committed';
                       SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 5; SET tcp_user_timeout = '30s'";

/// Wakes whoever follows the database.
#[derive(Default)]
pub struct Signal {
    raised: Mutex<bool>,
    changed: Condvar,
}

impl Signal {
    pub fn raise(&self) {
        *self.raised.lock() = true;
        self.changed.notify_all();
    }

    pub fn wait(&self, at_most: Duration) {
        let mut raised = self.raised.lock();
        self.changed.wait_while_for(&mut raised, |raised| !*raised, at_most);
        *raised = false;
    }
}

#[derive(Clone)]
struct Dialer {
    connector: Arc<Connector>,
    runtime: Handle,
    signal: Arc<Signal>,
}

pub struct Database {
    dialer: Dialer,
    idle: Mutex<Vec<Connection>>,
    /// Once the registry or the ledger is found to have gone back, neither is used again.
    gone_back: OnceLock<Error>,
    _stop_runtime: DropGuard,
}

impl Dialer {
    async fn dial(&self) -> Result<Connection> {
        let (client, mut socket) = self.connector.connect().await?;
        let signal = self.signal.clone();
        let socket = self.runtime.spawn(async move {
            let mut messages = stream::poll_fn(move |context| socket.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let AsyncMessage::Notification(_) = message {
                    signal.raise();
                }
            }
        });
        let connection = Connection { client, runtime: self.runtime.clone(), _socket: AbortOnDropHandle::new(socket) };
        in_time(connection.client.batch_execute(SESSION)).await?;
        Ok(connection)
    }

    /// Returns only when the connection has failed.
    async fn listen(&self) -> Result<()> {
        let connection = self.dial().await?;
        in_time(connection.client.batch_execute(&format!("LISTEN {CHANNEL}"))).await?;
        // For whatever was written while nobody listened.
        self.signal.raise();
        loop {
            tokio::time::sleep(SILENCE).await;
            in_time(connection.client.batch_execute("")).await?;
        }
    }
}

impl Database {
    /// Connects, and brings the schema up to date. `password_file` is for a URL that has no password.
    pub fn open(target: &Target, password_file: Option<&Path>) -> Result<Arc<Self>> {
        let runtime =
            runtime::Builder::new_current_thread().enable_all().build().doing("start the database's thread")?;
        let connector = Arc::new(Connector::new(target, password_file));
        let dialer = Dialer { connector, runtime: runtime.handle().clone(), signal: Arc::default() };
        let (stop, listener) = (CancellationToken::new(), dialer.clone());
        let listening = stop.clone().run_until_cancelled_owned(async move {
            loop {
                listener.listen().await.unwrap_or_else(|error| tracing::debug!(%error, "not listening for changes"));
                tokio::time::sleep(RECONNECT_AFTER).await;
            }
        });
        let thread =
            std::thread::Builder::new().name("remit-postgres".into()).spawn(move || runtime.block_on(listening));
        thread.doing("start the database's thread")?;
        let database =
            Self { dialer, idle: Mutex::default(), gone_back: OnceLock::new(), _stop_runtime: stop.drop_guard() };
        database.with(schema::migrate)?;
        Ok(Arc::new(database))
    }

    pub fn signal(&self) -> &Signal {
        &self.dialer.signal
    }

    /// `work` must leave no transaction open unless it fails.
    pub fn with<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        if let Some(error) = self.gone_back.get() {
            return Err(error.clone());
        }
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(|connection| !connection.client.is_closed());
        let connection = idle.map_or_else(|| block_on(&self.dialer.runtime, self.dialer.dial()), Ok)?;
        let result = work(&connection);
        let mut idle = self.idle.lock();
        match &result {
            Ok(_) if idle.len() < MAX_IDLE => idle.push(connection),
            Ok(_) => {}
            Err(error) if error.kind == ErrorKind::Conflict => {
                self.gone_back.get_or_init(|| error.clone());
                self.signal().raise();
            }
            // Whatever silenced this one has probably silenced the others.
            Err(_) => idle.clear(),
        }
        result
    }
}
