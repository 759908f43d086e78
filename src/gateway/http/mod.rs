//! The gateway over Streamable HTTP: a reverse proxy for one URL.

mod budget;
mod exchange;
mod guard;
mod proxy;
mod respond;
mod sessions;
mod socket;
mod tokens;

use std::{convert::Infallible, net::SocketAddr, process::ExitCode, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{net::TcpListener, sync::Semaphore};

pub(crate) use self::{guard::Guard, proxy::Access, sessions::Seals, tokens::Tokens};
use self::{proxy::Proxy, socket::Socket};
use super::{Gate, note};
use crate::{
    model::{Result, error::Doing},
    upstream::endpoint::Endpoint,
};

const MAX_CONNECTIONS: usize = 512;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// Runs until `stop` ends.
pub(crate) async fn run(
    gate: Gate,
    listen: SocketAddr,
    access: Access,
    upstream: Endpoint,
    stop: impl Future<Output = ()>,
) -> Result<ExitCode> {
    let listener = TcpListener::bind(listen).await.doing(format_args!("listen on {listen}"))?;
    let proxy = Arc::new(Proxy::new(gate, access, upstream));
    note(format_args!("listening on http://{}/mcp", listener.local_addr().doing("listen")?));
    note(proxy.access.tokens.usage());
    tokio::select! {
        () = stop => {}
        fault = proxy.gate.key_refused() => return Err(fault),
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
        let (socket, proxy) = (Socket::new(socket), proxy.clone());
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
