//! HTTP/1, where a connection has one request at a time and reads its body only as that is asked for.

use std::{convert::Infallible, future::poll_fn, pin::pin, time::Duration};

use futures_util::{FutureExt, future::Either};
use hyper::{body::Incoming, server::conn::http1::Builder, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::body::Body;

use super::{
    handler::{Admitted, Entrance, Entry},
    impatient::Impatient,
};

const HEADERS_TIMEOUT: Duration = Duration::from_secs(10);
/// For each direction. It is also the limit on a request's headers.
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) async fn serve(entrance: Entrance, socket: impl AsyncRead + AsyncWrite + Unpin) -> hyper::Result<()> {
    let service = service_fn(|request: http::Request<Incoming>| {
        let (head, body) = request.into_parts();
        let response = match entrance.admit(&head) {
            Entry::Admitted(ticket, mut place) => {
                let serving = entrance.handler.clone().serve(Admitted { head, body: Body::new(body), ticket });
                Either::Left(async move { place.answer(serving).await })
            }
            Entry::Refused(response) => Either::Right(std::future::ready(response)),
        };
        response.map(Ok::<_, Infallible>)
    });
    let mut builder = Builder::new();
    // Answers are small, so one plain write costs less than a vectored one.
    builder.writev(false).max_buf_size(BUFFER_BYTES).timer(TokioTimer::new()).header_read_timeout(HEADERS_TIMEOUT);
    let socket = Impatient::new(socket, entrance.state.admission.stall_timeout);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
    let mut draining = pin!(entrance.state.draining.cancelled().fuse());
    poll_fn(|context| {
        if draining.poll_unpin(context).is_ready() {
            connection.as_mut().graceful_shutdown();
        }
        connection.poll_unpin(context)
    })
    .await
}
