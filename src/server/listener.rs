//! Accepts connections, and hands each to a worker.

use std::{fs, io, os::unix::fs::FileTypeExt, path::Path, sync::Arc, time::Duration};

use futures_util::future::{AbortHandle, Abortable};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, task::TaskTracker};

use super::{tls::Tls, workers::Workers};
use crate::{
    model::{Result, error::Doing},
    transport::{
        ServerState,
        address::Address,
        connection::{self, Entrance, Handler},
    },
};

const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// A socket that belongs to no runtime yet, so that it can go to a worker's.
type Accepted = Either<std::net::TcpStream, std::os::unix::net::UnixStream>;

pub(crate) struct Listener {
    socket: Either<TcpListener, UnixListener>,
    /// With the port that was really bound.
    pub address: Address,
}

impl Listener {
    pub(crate) async fn bind(name: &str, address: &Address) -> Result<Self> {
        let bound = match address {
            Address::Tcp(address) => TcpListener::bind(address).await.and_then(|socket| {
                Ok(Self { address: Address::Tcp(socket.local_addr()?), socket: Either::Left(socket) })
            }),
            Address::Unix(path) => {
                bind_unix(path).map(|it| Self { socket: Either::Right(it), address: address.clone() })
            }
        };
        bound.doing(format_args!("listen on {address}, for --{name}"))
    }

    async fn accept(&self) -> io::Result<Accepted> {
        match &self.socket {
            Either::Left(listener) => {
                let (socket, _) = listener.accept().await?;
                // Without this, small replies wait up to 40 ms for an acknowledgement.
                socket.set_nodelay(true)?;
                socket.into_std().map(Either::Left)
            }
            Either::Right(listener) => listener.accept().await?.0.into_std().map(Either::Right),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address {
            let _ = fs::remove_file(path);
        }
    }
}

/// Takes the place of a socket that a killed server left behind, but of nothing else.
fn bind_unix(path: &Path) -> io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_type().is_socket());
    let is_dead = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(is_dead) {
        fs::remove_file(path)?;
    }
    UnixListener::bind(path)
}

/// What all listeners share.
pub(crate) struct Connections<'a> {
    pub state: &'a Arc<ServerState>,
    pub workers: &'a Workers,
    pub open: TaskTracker,
    pub tls: Option<Tls>,
}

impl Connections<'_> {
    /// Accepts connections until the server drains.
    pub(crate) async fn accept(&self, listener: Option<Listener>, handler: Arc<dyn Handler>) {
        let Some(listener) = listener else { return };
        let accepting = async {
            loop {
                match listener.accept().await {
                    Ok(socket) => self.hand_over(socket, handler.clone()).await,
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_RETRY).await;
                    }
                }
            }
        };
        self.state.draining.run_until_cancelled(accepting).await;
    }

    async fn hand_over(&self, socket: Accepted, handler: Arc<dyn Handler>) {
        let (close, closing) = AbortHandle::new_pair();
        let seat = Arc::new(self.state.admission.seats.take(close).await);
        let entrance = Entrance { state: self.state.clone(), handler, seat };
        let serving = Abortable::new(serve(entrance, socket, self.tls.as_ref().map(Tls::acceptor)), closing);
        self.workers.spawn(self.open.track_future(async {
            if let Ok(Err(error)) = serving.await {
                tracing::debug!(%error, "a connection ended badly");
            }
        }));
    }
}

async fn serve(entrance: Entrance, socket: Accepted, tls: Option<TlsAcceptor>) -> io::Result<()> {
    match socket {
        Either::Left(socket) => connection::serve(entrance, Box::new(TcpStream::from_std(socket)?), tls).await,
        Either::Right(socket) => connection::serve(entrance, Box::new(UnixStream::from_std(socket)?), None).await,
    }
}
