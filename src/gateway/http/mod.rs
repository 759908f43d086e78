//! The gateway over Streamable HTTP: a reverse proxy for one URL.

mod budget;
mod exchange;
mod guard;
mod proxy;
mod respond;
mod sessions;
mod tokens;

use std::{convert::Infallible, net::SocketAddr, process::ExitCode, sync::Arc, time::Duration};

use futures_util::future::{AbortHandle, Abortable};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use self::proxy::Proxy;
pub(crate) use self::{guard::Guard, proxy::Access, sessions::Seals, tokens::Tokens};
use super::{Gate, note};
use crate::{
    model::{Result, error::Doing},
    transport::{admission::seats::Seats, connection::impatient::Impatient},
    upstream::endpoint::Endpoint,
};

const MAX_CONNECTIONS: usize = 512;
const MAX_STALL: Duration = Duration::from_secs(30);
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
    let seats = Arc::new(Seats::new(MAX_CONNECTIONS));
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        let (close, closing) = AbortHandle::new_pair();
        let (seat, proxy) = (Arc::new(seats.take(close).await), proxy.clone());
        let service = service_fn(move |request| {
            let (proxy, seat) = (proxy.clone(), seat.clone());
            async move { Ok::<_, Infallible>(exchange::answer(proxy, &seat, request).await) }
        });
        let socket = TokioIo::new(Impatient::new(socket, MAX_STALL));
        // A client that hangs up drops its request, which is how the 2026 revision cancels one.
        let serving = http1::Builder::new().timer(TokioTimer::new()).serve_connection(socket, service);
        tokio::spawn(Abortable::new(serving, closing));
    }
}
