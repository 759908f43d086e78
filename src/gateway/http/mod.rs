//! The gateway over Streamable HTTP: a reverse proxy for one URL.

mod exchange;
mod respond;

use std::{convert::Infallible, net::SocketAddr, process::ExitCode, sync::Arc, time::Duration};

use http::{HeaderMap, header::AUTHORIZATION};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use quick_cache::sync::Cache;
use tokio::{net::TcpListener, sync::Semaphore};

use super::{Gate, Guard, cancel::Undecided, live::Live, note};
use crate::{
    formats::mcp::http::SESSION_HEADER,
    model::{Result, error::Doing},
    upstream::endpoint::Endpoint,
};

const MAX_CONNECTIONS: usize = 512;
/// Of all requests together.
const MAX_BUFFERED_BYTES: usize = 64 << 20;
/// One that is forgotten costs its next call a listing.
const REMEMBERED_SESSIONS: usize = 1024;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

struct Proxy {
    gate: Gate,
    guard: Guard,
    upstream: Endpoint,
    sessions: Cache<blake3::Hash, Arc<Session>>,
    /// A permit for each byte of a request that may still be buffered.
    room: Semaphore,
}

/// What is kept of one client. A server may show each session, and each holder of a token, other tools.
#[derive(Default)]
struct Session {
    live: Live,
    undecided: Undecided,
}

impl Proxy {
    fn session(&self, headers: &HeaderMap) -> Arc<Session> {
        let mut key = blake3::Hasher::new();
        for name in [SESSION_HEADER, AUTHORIZATION.as_str(), "mcp-protocol-version"] {
            key.update(headers.get(name).map_or(&[], |value| value.as_bytes())).update(b"\n");
        }
        let Ok(session) = self.sessions.get_or_insert_with(&key.finalize(), || Ok::<_, Infallible>(Arc::default()));
        session
    }
}

/// Runs until `stop` ends.
pub async fn run(
    gate: Gate,
    (listen, guard): (SocketAddr, Guard),
    upstream: Endpoint,
    stop: impl Future<Output = ()>,
) -> Result<ExitCode> {
    let listener = TcpListener::bind(listen).await.doing(format_args!("listen on {listen}"))?;
    let (sessions, room) = (Cache::new(REMEMBERED_SESSIONS), Semaphore::new(MAX_BUFFERED_BYTES));
    let proxy = Arc::new(Proxy { gate, guard, upstream, sessions, room });
    note(format_args!("listening on http://{}/mcp", listener.local_addr().doing("listen")?));
    tokio::select! {
        () = stop => {}
        () = proxy.gate.watch() => {}
        () = accept(listener, &proxy) => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn accept(listener: TcpListener, proxy: &Arc<Proxy>) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        let proxy = proxy.clone();
        let service = service_fn(move |request| {
            let proxy = proxy.clone();
            async move { Ok::<_, Infallible>(exchange::answer(proxy, request).await) }
        });
        tokio::spawn(async move {
            // A client that hangs up drops its request, which is how the 2026 revision cancels one.
            let _ =
                http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service).await;
            drop(place);
        });
    }
}
