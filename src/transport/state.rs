//! What every listener of a running server shares.

use std::{sync::Arc, time::Duration};

use tokio::{runtime::Handle, sync::Semaphore};
use tokio_util::sync::CancellationToken;

use super::{
    admission::{Admission, Limits},
    traces::Traces,
};
use crate::{
    control::{Control, decide::watchers::Watchers},
    model::{Result, error::Doing},
};

/// Requests that were on their way when draining began still get their answers.
const DRAIN_GRACE: Duration = Duration::from_millis(250);
/// The admin runtime's threads for work that blocks.
pub(crate) const BLOCKING_THREADS: usize = 16;
/// Reads leave some of those threads free, since a write may need one.
const READING_THREADS: usize = BLOCKING_THREADS - 4;

pub(crate) struct ServerState {
    pub control: Control,
    pub admission: Admission,
    pub watchers: Arc<Watchers>,
    /// Runs everything but decisions, so that no decision waits behind admin work.
    pub admin_runtime: Handle,
    pub draining: CancellationToken,
    pub traces: Option<Traces>,
    readers: Arc<Semaphore>,
}

impl ServerState {
    /// Call this on the admin runtime.
    pub(crate) fn new(control: Control, limits: Limits, traces: Option<Traces>) -> Self {
        Self {
            control,
            admission: Admission::new(limits),
            watchers: Arc::default(),
            admin_runtime: Handle::current(),
            draining: CancellationToken::new(),
            traces,
            readers: Arc::new(Semaphore::new(READING_THREADS)),
        }
    }

    /// Finishes when open streams should end.
    pub(crate) async fn drained(self: Arc<Self>) {
        self.draining.cancelled().await;
        tokio::time::sleep(DRAIN_GRACE).await;
    }

    /// Runs a read where it may take its time.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Control) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.readers.clone().acquire_owned().await.doing("start the call")?;
        let state = self.clone();
        let reading = self.admin_runtime.spawn_blocking(move || {
            let _turn = turn;
            read(&state.control)
        });
        reading.await.doing("finish the call")?
    }
}
