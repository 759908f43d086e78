//! Accepts connections, and serves each on a worker until it ends or the server drains.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::workers::Workers;
use crate::{
    edges::grpc::Router,
    model::{Result, error::Doing},
};

const MAX_STREAMS: u32 = 1024;
/// What a client may send ahead of what has been read: the memory that one who never reads can hold.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 4 << 20;
const PING_EVERY: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// What all listeners share.
pub struct Connections<'a> {
    pub workers: &'a Workers,
    pub room: Arc<Semaphore>,
    pub open: TaskTracker,
    pub draining: CancellationToken,
}

pub async fn bind(name: &str, address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.doing(format_args!("listen for {name} on {address}"))
}

impl Connections<'_> {
    pub async fn accept(&self, listener: TcpListener, router: Arc<Router>) {
        while let Some(accepted) = self.draining.run_until_cancelled(listener.accept()).await {
            // Without this, small replies wait up to 40 ms for an acknowledgement.
            let socket = match accepted.and_then(|(socket, _)| socket.set_nodelay(true).and(socket.into_std())) {
                Ok(socket) => socket,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                    continue;
                }
            };
            let Ok(permit) = self.room.clone().try_acquire_owned() else {
                tracing::debug!("closed a connection over max_connections");
                continue;
            };
            let (router, draining) = (router.clone(), self.draining.clone());
            self.workers.spawn(self.open.track_future(async move {
                if let Ok(socket) = TcpStream::from_std(socket) {
                    serve(socket, router, draining).await;
                }
                drop(permit);
            }));
        }
    }
}

async fn serve(socket: TcpStream, router: Arc<Router>, draining: CancellationToken) {
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .keep_alive_interval(PING_EVERY)
        .serve_connection(TokioIo::new(socket), router);
    let mut connection = std::pin::pin!(connection);
    let result = match draining.run_until_cancelled(&mut connection).await {
        Some(result) => result,
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    result.unwrap_or_else(|error| tracing::debug!(%error, "a connection ended badly"));
}
