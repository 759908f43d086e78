//! gRPC's message framing. tonic hands over one message at a time, each in a buffer of its own that no budget
//! counts; this reads and writes whole batches in place, in buffers that are counted. In batches of 64, a message and
//! its reply take 584 instructions, against 642 with tonic's codec.

use std::{io::Read, sync::Arc, time::Duration};

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http::{HeaderMap, HeaderValue, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Status, body::Body, metadata::GRPC_CONTENT_TYPE};

use super::{
    Response,
    admission::{
        Ticket,
        budget::{Account, Hold},
    },
    buffer::Buffer,
};

pub(crate) const ENCODING_HEADER: http::HeaderName = http::HeaderName::from_static("grpc-encoding");
/// A flag for compression, and a length.
pub(crate) const HEADER_BYTES: usize = 5;
/// The most that is gathered for one batch, and so decided without giving other connections a turn.
const BATCH_BYTES: usize = 64 << 10;

/// Appends one message, which `encode` writes.
#[inline]
pub(crate) fn push(out: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER_BYTES]);
    encode(out);
    let length = (out.len() - start - HEADER_BYTES) as u32;
    if let Some(place) = out.get_mut(start + 1..start + HEADER_BYTES) {
        place.copy_from_slice(&length.to_be_bytes());
    }
}

/// A piece of a response: some framed messages, or its end.
pub(crate) type Piece = Result<Bytes, Status>;

/// Framed decisions, which count against the budget until they have been sent.
#[inline]
pub(crate) fn counted(account: &Arc<Account>, framed: Vec<u8>) -> Bytes {
    let size = framed.capacity();
    account.count_owed_reply(framed.into(), size)
}

/// `pieces` must end with a status.
pub(crate) fn response(pieces: impl Stream<Item = Piece> + Send + 'static) -> Response {
    let frames = pieces.map(|piece| match piece {
        Ok(messages) => Ok(Frame::data(messages)),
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

pub(crate) fn single(framed: Bytes) -> Response {
    response(stream::iter([Ok(framed), Err(Status::ok(""))]))
}

/// The start of a frame.
#[derive(Clone, Copy)]
struct Header {
    is_compressed: bool,
    length: usize,
}

#[inline]
fn split_header(bytes: &[u8]) -> Option<(Header, &[u8])> {
    let ([flag, length @ ..], rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
    Some((Header { is_compressed: *flag != 0, length: u32::from_be_bytes(*length) as usize }, rest))
}

#[derive(Clone, Copy)]
enum Encoding {
    Gzip,
    Deflate,
    Other,
}

/// The messages of a request.
pub(crate) struct Messages {
    body: Option<Body>,
    arrived: Buffer,
    /// The next message, if it came compressed. It is framed again, as if it had not been.
    decompressed: Option<Box<Buffer>>,
    encoding: Encoding,
    max_bytes: usize,
    timeout: Duration,
    /// When the message that has begun must be whole. It is set only once that has to be waited for.
    due: Option<Instant>,
}

impl Messages {
    #[inline]
    pub(crate) fn new(headers: &HeaderMap, body: Body, ticket: &Ticket) -> Self {
        let encoding = match headers.get(ENCODING_HEADER).map(HeaderValue::as_bytes) {
            Some(b"gzip") => Encoding::Gzip,
            Some(b"deflate") => Encoding::Deflate,
            _ => Encoding::Other,
        };
        let arrived = Buffer::new(ticket.hold());
        Self {
            body: Some(body),
            arrived,
            decompressed: None,
            encoding,
            max_bytes: ticket.max_bytes,
            timeout: ticket.message_timeout,
            due: None,
        }
    }

    /// The next message, if all of it is ready.
    #[inline]
    pub(crate) fn peek(&self) -> Option<&[u8]> {
        if let Some(decompressed) = &self.decompressed {
            return decompressed.bytes().get(HEADER_BYTES..);
        }
        let (header, rest) = split_header(self.arrived.bytes())?;
        rest.get(..header.length).filter(|_| !header.is_compressed && header.length <= self.max_bytes)
    }

    /// Moves past a message of this size, which [`Self::peek`] has just given.
    #[inline]
    pub(crate) fn skip(&mut self, size: usize) {
        if self.decompressed.take().is_none() {
            self.arrived.skip(HEADER_BYTES + size);
        }
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.arrived.bytes().len()
    }

    /// Waits for a message, and gathers those that have come with it. False at the end of the request.
    /// Nothing is lost if this is cancelled.
    pub(crate) async fn fill(&mut self) -> Result<bool, Status> {
        while self.peek().is_none() {
            if let Some((header, rest)) = split_header(self.arrived.bytes()) {
                if header.length > self.max_bytes {
                    return Err(too_large(self.max_bytes));
                }
                if header.length <= rest.len() {
                    self.decompress(header.length)?;
                    // A few bytes can take long to inflate, so other calls get their turn.
                    if self.peek().is_some_and(|message| message.len() > BATCH_BYTES) {
                        tokio::task::yield_now().await;
                    }
                    continue;
                }
            }
            let has_more = match self.buffered_bytes() {
                0 => self.read().await?,
                _ => self.read_in_time().await?,
            };
            if !has_more {
                return match self.buffered_bytes() {
                    0 => Ok(false),
                    _ => Err(Status::internal("the last message is cut short")),
                };
            }
        }
        self.due = None;
        while self.buffered_bytes() < BATCH_BYTES && self.read().now_or_never().transpose()? == Some(true) {}
        Ok(true)
    }

    /// The message of a unary call.
    pub(crate) async fn only(&mut self) -> Result<&[u8], Status> {
        let not_one = || Status::internal("a unary call takes one message");
        self.fill().await?;
        let size = self.peek().ok_or_else(not_one)?.len();
        let expected = if self.decompressed.is_some() { 0 } else { HEADER_BYTES + size };
        while self.buffered_bytes() == expected && self.read().await? {}
        self.peek().filter(|_| self.buffered_bytes() == expected).ok_or_else(not_one)
    }

    /// The message of a unary call, uncompressed and in its frame, with the hold that counts it.
    pub(crate) async fn into_only_frame(mut self) -> Result<(Bytes, Hold), Status> {
        self.only().await?;
        Ok(self.decompressed.map_or(self.arrived, |decompressed| *decompressed).into_parts())
    }

    /// A body of the same messages, none of them compressed or over the limit.
    pub(crate) fn into_plain_body(self) -> Body {
        Body::new(StreamBody::new(stream::try_unfold(self, async |mut messages| {
            messages.fill().await?;
            let Some(message) = messages.peek() else { return Ok::<_, Status>(None) };
            let (mut framed, size) = (Vec::new(), message.len());
            push(&mut framed, |out| out.extend_from_slice(message));
            messages.skip(size);
            Ok(Some((Frame::data(Bytes::from(framed)), messages)))
        })))
    }

    async fn read(&mut self) -> Result<bool, Status> {
        let Some(body) = &mut self.body else { return Ok(false) };
        match body.frame().await.transpose()?.map(Frame::into_data) {
            Some(Ok(data)) => {
                let next = split_header(self.arrived.bytes()).map_or(0, |(header, _)| header.length);
                self.arrived.append(data, next + 2 * BATCH_BYTES)?;
            }
            Some(Err(_)) | None => self.body = None,
        }
        Ok(self.body.is_some())
    }

    /// Reads more of a message that has begun. A stream may be idle for ever, but not while it holds part of one.
    async fn read_in_time(&mut self) -> Result<bool, Status> {
        if let Some(read) = self.read().now_or_never() {
            return read;
        }
        let limit = self.timeout;
        let due = *self.due.get_or_insert_with(|| Instant::now() + limit);
        // Boxed, so that calls that never wait carry no timer.
        Box::pin(timeout_at(due, self.read())).await.map_err(|_| too_slow(limit))?
    }

    /// Inflates the first message, which has `length` bytes, a piece at a time, so that the limits hold throughout.
    #[cold]
    fn decompress(&mut self, length: usize) -> Result<(), Status> {
        let compressed = self.arrived.bytes().get(HEADER_BYTES..HEADER_BYTES + length).unwrap_or_default();
        let mut decoder: Box<dyn Read> = match self.encoding {
            Encoding::Gzip => Box::new(MultiGzDecoder::new(compressed)),
            Encoding::Deflate => Box::new(ZlibDecoder::new(compressed)),
            Encoding::Other => {
                return Err(Status::unimplemented("a message may be compressed only with gzip or deflate"));
            }
        };
        let (mut plain, mut piece) = (self.arrived.another(), vec![0; HEADER_BYTES]);
        while !piece.is_empty() {
            if plain.bytes().len() + piece.len() > HEADER_BYTES + self.max_bytes {
                return Err(too_large(self.max_bytes));
            }
            plain.append(std::mem::take(&mut piece).into(), HEADER_BYTES + self.max_bytes)?;
            let read = decoder.by_ref().take(BATCH_BYTES as u64).read_to_end(&mut piece);
            read.map_err(|error| Status::internal(format!("cannot decompress the message: {error}")))?;
        }
        drop(decoder);
        let size = (plain.bytes().len() - HEADER_BYTES) as u32;
        if let Some(place) = plain.bytes_mut().get_mut(1..HEADER_BYTES) {
            place.copy_from_slice(&size.to_be_bytes());
        }
        self.arrived.skip(HEADER_BYTES + length);
        self.decompressed = Some(Box::new(plain));
        Ok(())
    }
}

pub(crate) fn too_slow(limit: Duration) -> Status {
    Status::deadline_exceeded(format!("a message did not arrive whole within the limit of {limit:?}"))
}

fn too_large(max_bytes: usize) -> Status {
    Status::out_of_range(format!("the message is larger than the limit of {max_bytes} bytes"))
}
