//! The deciding threads: one single-threaded runtime each, which takes half the CPU per call of a shared
//! one. A connection stays on the thread that it was given to.

use std::{
    num::NonZeroUsize,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use tokio::runtime::{self, Handle};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::model::{Result, error::Doing};

pub(crate) struct Workers {
    handles: Vec<Handle>,
    next: AtomicUsize,
    stop: DropGuard,
    threads: Vec<thread::JoinHandle<()>>,
}

impl Workers {
    pub(crate) fn start(count: Option<NonZeroUsize>) -> Result<Self> {
        let count = count.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let (stop, mut handles, mut threads) = (CancellationToken::new(), Vec::new(), Vec::new());
        for index in 0..count {
            let runtime = runtime::Builder::new_current_thread().enable_all().build().doing("start a worker")?;
            handles.push(runtime.handle().clone());
            let stopped = stop.clone().cancelled_owned();
            let thread = thread::Builder::new().name(format!("remit-decide-{index}"));
            threads.push(thread.spawn(move || runtime.block_on(stopped)).doing("start a worker")?);
        }
        Ok(Self { handles, next: AtomicUsize::new(0), stop: stop.drop_guard(), threads })
    }

    pub(crate) fn spawn(&self, connection: impl Future<Output = ()> + Send + 'static) {
        let turn = self.next.fetch_add(1, Ordering::Relaxed) % self.handles.len();
        self.handles.get(turn).map(|handle| handle.spawn(connection));
    }

    /// Drops whatever is still running. Afterwards nothing more is decided.
    pub(crate) fn stop(self) {
        drop(self.stop);
        self.threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}
