//! Serves one connection until it ends or the server drains.

use std::{
    convert::Infallible,
    future::poll_fn,
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Poll,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use hyper::body::Incoming;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, rustls::pki_types::CertificateDer};
use tokio_util::sync::CancellationToken;
use tonic::body::Body;

use super::{Request, Response};

const MAX_STREAMS: u32 = 1024;
/// What a client may send ahead of what has been read: the memory that one who never reads can hold.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 4 << 20;
const PING_EVERY: Duration = Duration::from_secs(30);
/// For a TLS handshake, and for the headers of an HTTP/1 request.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection that has made no request would otherwise hold its place for ever. Clients connect again.
const UNUSED_TIMEOUT: Duration = Duration::from_secs(30);

/// What answers a listener's requests.
pub trait Handler: Send + Sync + 'static {
    fn handle(&self, request: Request) -> BoxFuture<'static, Result<Response, Infallible>>;

    /// Another handler for a client with this verified certificate, if it makes a difference.
    fn for_peer(&self, _certificate: &CertificateDer<'_>) -> Option<Arc<dyn Handler>> {
        None
    }
}

pub struct Connection {
    pub handler: Arc<dyn Handler>,
    pub draining: CancellationToken,
}

/// One type for every kind of socket, so that the HTTP stack is compiled once.
pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

struct Service {
    handler: Arc<dyn Handler>,
    is_used: Arc<AtomicBool>,
}

impl hyper::service::Service<http::Request<Incoming>> for Service {
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn call(&self, request: http::Request<Incoming>) -> Self::Future {
        self.is_used.store(true, Ordering::Relaxed);
        self.handler.handle(request.map(Body::new))
    }
}

impl Connection {
    pub async fn serve(mut self, socket: Box<dyn Socket>, tls: Option<TlsAcceptor>) -> io::Result<()> {
        let socket: Box<dyn Socket> = match tls {
            Some(tls) => {
                let socket = tokio::time::timeout(GREETING_TIMEOUT, tls.accept(socket)).await??;
                let certificate = socket.get_ref().1.peer_certificates().and_then(<[_]>::first);
                self.handler = certificate.and_then(|it| self.handler.for_peer(it)).unwrap_or(self.handler);
                Box::new(socket)
            }
            None => socket,
        };
        let mut builder = auto::Builder::new(TokioExecutor::new());
        // Answers are small, so one plain write costs less than a vectored one.
        builder.http1().writev(false).timer(TokioTimer::new()).header_read_timeout(GREETING_TIMEOUT);
        builder
            .http2()
            .timer(TokioTimer::new())
            .auto_date_header(false)
            .max_concurrent_streams(MAX_STREAMS)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .keep_alive_interval(PING_EVERY);
        let is_used = Arc::new(AtomicBool::new(false));
        let service = Service { handler: self.handler, is_used: is_used.clone() };
        let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
        let mut unused_for_long = pin!(tokio::time::sleep(UNUSED_TIMEOUT));
        let mut draining = pin!(self.draining.cancelled().fuse());
        poll_fn(|context| {
            if !is_used.load(Ordering::Relaxed) && unused_for_long.poll_unpin(context).is_ready() {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            if draining.poll_unpin(context).is_ready() {
                connection.as_mut().graceful_shutdown();
            }
            connection.poll_unpin(context).map_err(io::Error::other)
        })
        .await
    }
}
