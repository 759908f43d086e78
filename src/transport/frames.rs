//! gRPC's message framing, for deciding. tonic hands over one message at a time, each in a buffer of its own;
//! reading and writing whole batches in place takes less CPU.

use bytes::{Buf, Bytes, BytesMut};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http::{HeaderMap, HeaderValue, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tonic::{Code, Status, body::Body, metadata::GRPC_CONTENT_TYPE};

use super::Response;

/// A flag for compression, and a length.
const HEADER_BYTES: usize = 5;
/// The most that is gathered for one batch, and so decided without giving other connections a turn.
const BATCH_BYTES: usize = 64 << 10;

/// Appends one message, which `encode` writes.
#[inline]
pub fn push(out: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER_BYTES]);
    encode(out);
    let length = (out.len() - start - HEADER_BYTES) as u32;
    out.get_mut(start + 1..start + HEADER_BYTES).into_iter().for_each(|it| it.copy_from_slice(&length.to_be_bytes()));
}

/// A piece of a response: some framed messages, or its end.
pub type Piece = Result<Vec<u8>, Status>;

/// `pieces` must end with a status.
pub fn response(pieces: impl Stream<Item = Piece> + Send + 'static) -> Response {
    let frames = pieces.map(|piece| match piece {
        Ok(messages) => Ok(Frame::data(Bytes::from(messages))),
        Err(status) if status.code() == Code::Ok => {
            Ok(Frame::trailers(HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))])))
        }
        Err(status) => {
            let mut trailers = HeaderMap::new();
            status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))
        }
    });
    let mut response = Response::new(Body::new(StreamBody::new(frames)));
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}

pub fn single(framed: Vec<u8>) -> Response {
    response(stream::iter([Ok(framed), Err(Status::ok(""))]))
}

/// The messages of a request.
pub struct Messages {
    body: Option<Body>,
    buffer: BytesMut,
    max_bytes: usize,
}

impl Messages {
    pub fn new(body: Body, max_bytes: usize) -> Self {
        Self { body: Some(body), buffer: BytesMut::new(), max_bytes }
    }

    /// The next message, if all of it has arrived.
    #[inline]
    pub fn peek(&self) -> Option<&[u8]> {
        let ([0, length @ ..], rest) = self.buffer.split_first_chunk::<HEADER_BYTES>()? else { return None };
        rest.get(..u32::from_be_bytes(*length) as usize).filter(|message| message.len() <= self.max_bytes)
    }

    /// Moves past a message of this size, which [`Self::peek`] has just given.
    #[inline]
    pub fn skip(&mut self, size: usize) {
        self.buffer.advance(HEADER_BYTES + size);
    }

    pub fn buffered_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Waits for a message, and gathers those that have come with it. False at the end of the request.
    /// Nothing is lost if this is cancelled.
    pub async fn fill(&mut self) -> Result<bool, Status> {
        if self.buffer.is_empty() {
            // Lets go of the room that a large message took.
            self.buffer = BytesMut::new();
        }
        while self.peek().is_none() {
            self.check_header()?;
            if !self.read().await? {
                return if self.buffer.is_empty() {
                    Ok(false)
                } else {
                    Err(Status::internal("the last message is cut short"))
                };
            }
        }
        while self.buffer.len() < BATCH_BYTES && self.read().now_or_never().transpose()? == Some(true) {}
        Ok(true)
    }

    /// The message of a unary call.
    pub async fn only(&mut self) -> Result<&[u8], Status> {
        let size = self.fill().await?.then(|| self.peek().map(<[u8]>::len)).flatten().map(|size| HEADER_BYTES + size);
        while size == Some(self.buffer.len()) && self.read().await? {}
        self.peek()
            .filter(|_| size == Some(self.buffer.len()))
            .ok_or_else(|| Status::internal("a unary call takes one message"))
    }

    async fn read(&mut self) -> Result<bool, Status> {
        let Some(body) = &mut self.body else { return Ok(false) };
        match body.frame().await.transpose()?.map(Frame::into_data) {
            Some(Ok(data)) => self.buffer.extend_from_slice(&data),
            _ => self.body = None,
        }
        Ok(self.body.is_some())
    }

    fn check_header(&self) -> Result<(), Status> {
        match self.buffer.first_chunk::<HEADER_BYTES>() {
            Some([1..=255, ..]) => Err(Status::unimplemented("messages must not be compressed")),
            Some([_, length @ ..]) if u32::from_be_bytes(*length) as usize > self.max_bytes => {
                Err(Status::out_of_range(format!("the message is larger than the limit of {} bytes", self.max_bytes)))
            }
            _ => Ok(()),
        }
    }
}
