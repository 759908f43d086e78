//! Serves one connection until it ends or the server drains.

mod handler;
mod http1;
mod http2;
pub(crate) mod impatient;
mod inbox;
mod paced;

use std::{io, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

pub(crate) use self::handler::{Admitted, Entrance, Handler, Serving};

/// For a TLS handshake.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that has said nothing for this long is closed. Clients connect again.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// How HTTP/2's preface begins, and no request for one of our routes.
const HTTP2_START: &[u8] = b"PR";

/// One type for every kind of socket, so that the HTTP stack is compiled once.
pub(crate) trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

pub(crate) async fn serve(mut entrance: Entrance, socket: Box<dyn Socket>, tls: Option<TlsAcceptor>) -> io::Result<()> {
    let socket: Box<dyn Socket> = match tls {
        Some(tls) => {
            let socket = timeout(GREETING_TIMEOUT, tls.accept(socket)).await??;
            let certificate = socket.get_ref().1.peer_certificates().and_then(<[_]>::first);
            if let Some(handler) = certificate.and_then(|certificate| entrance.handler.for_peer(certificate)) {
                entrance.handler = handler;
            }
            Box::new(socket)
        }
        None => socket,
    };
    // Later reads are larger than this buffer, and so go round it.
    let mut socket = BufReader::with_capacity(HTTP2_START.len(), socket);
    let peeking = entrance.state.draining.run_until_cancelled(timeout(SILENCE_TIMEOUT, socket.fill_buf()));
    let Some(start) = peeking.await else { return Ok(()) };
    if start?? == HTTP2_START {
        Box::pin(http2::serve(entrance, socket)).await.map_err(io::Error::other)
    } else {
        Box::pin(http1::serve(entrance, socket)).await.map_err(io::Error::other)
    }
}
