//! The load driver: a fixed number of requests in flight, all encoded beforehand, and every answer checked.

mod grpc;
mod http;

use std::{
    cell::{Cell, RefCell},
    net::SocketAddr,
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use remit::pb::Code;
use tokio::net::TcpStream;

pub use self::{
    grpc::{Connection, Method},
    http::post,
};

const CHECK_IN_FLIGHT: usize = 32;
const HANG_LIMIT: Duration = Duration::from_secs(900);

pub enum Transport {
    /// One gRPC stream, answered in order.
    Stream(Method),
    /// gRPC calls on one connection.
    Unary(Method),
    /// Either of those on each of these connections, which stay open. They share what is in flight equally.
    Spread(Box<Transport>, Vec<Connection>),
    /// HTTP/1.1, on one kept-alive connection for each request in flight.
    Http,
}

/// Requests for one server, and how to judge its replies.
pub struct Load {
    pub engine: &'static str,
    pub address: SocketAddr,
    pub transport: Transport,
    pub requests: Requests,
    pub expected: Vec<Code>,
    /// Whether a reply's body agrees with the expected code.
    pub agrees: fn(&[u8], Code) -> bool,
}

#[derive(Clone, Copy)]
pub enum Until {
    Sent(usize),
    Elapsed(Duration),
}

impl Load {
    /// Sends every request once, which also warms the server.
    pub async fn check(&self) -> Result<()> {
        self.send(CHECK_IN_FLIGHT, Until::Sent(self.expected.len())).await.map(drop)
    }

    pub async fn spread(self, count: usize) -> Result<Self> {
        let mut connections = Vec::new();
        for _ in 0..count {
            connections.push(Connection::open(self.address).await?);
        }
        Ok(Self { transport: Transport::Spread(Box::new(self.transport), connections), ..self })
    }

    /// Goes round the requests, and gives the number answered.
    pub async fn send(&self, in_flight: usize, until: Until) -> Result<usize> {
        self.send_timed(in_flight, until, |_| {}).await
    }

    pub async fn send_timed(&self, in_flight: usize, until: Until, mut timed: impl FnMut(Duration)) -> Result<usize> {
        let run =
            Run { load: self, until, started: Instant::now(), sent: Cell::new(0), timed: RefCell::new(&mut timed) };
        let sending = async {
            match &self.transport {
                Transport::Http => http::keep_alive(&run, in_flight).await,
                Transport::Spread(each, connections) => {
                    let share = in_flight.div_ceil(connections.len());
                    try_join_all(connections.iter().map(|it| run.over(it.clone(), each, share))).await.map(drop)
                }
                single => run.over(Connection::open(self.address).await?, single, in_flight).await,
            }
        };
        let sent = tokio::time::timeout(HANG_LIMIT, sending).await.context("no answer").flatten();
        sent.with_context(|| format!("asking {}", self.engine))?;
        Ok(run.sent.get())
    }
}

/// Encoded requests, end to end, so that neighbours can be sent together without a copy.
pub struct Requests {
    bytes: Bytes,
    starts: Vec<usize>,
}

impl Requests {
    pub fn grpc(messages: impl Iterator<Item = Vec<u8>>) -> Self {
        messages.map(grpc::frame).collect()
    }

    fn slice(&self, range: Range<usize>) -> Bytes {
        self.bytes.slice(self.starts[range.start]..self.starts[range.end])
    }
}

impl FromIterator<Vec<u8>> for Requests {
    fn from_iter<I: IntoIterator<Item = Vec<u8>>>(requests: I) -> Self {
        let (mut bytes, mut starts) = (Vec::new(), vec![0]);
        for request in requests {
            bytes.extend(request);
            starts.push(bytes.len());
        }
        Self { bytes: bytes.into(), starts }
    }
}

/// One sending of a load, shared by all that is in flight.
struct Run<'a> {
    load: &'a Load,
    until: Until,
    started: Instant,
    sent: Cell<usize>,
    timed: RefCell<&'a mut dyn FnMut(Duration)>,
}

/// Requests that are sent together.
struct Batch {
    indexes: Range<usize>,
    bytes: Bytes,
    sent_at: Instant,
}

impl Run<'_> {
    async fn over(&self, connection: Connection, transport: &Transport, in_flight: usize) -> Result<()> {
        match transport {
            Transport::Stream(method) => grpc::stream(self, connection, method, in_flight).await,
            Transport::Unary(method) => grpc::unary(self, connection, method, in_flight).await,
            Transport::Spread(..) | Transport::Http => bail!("only gRPC calls and streams can be spread"),
        }
    }

    /// Up to `most` further requests, unless the run is over.
    fn take(&self, most: usize) -> Option<Batch> {
        let (sent, total, now) = (self.sent.get(), self.load.expected.len(), Instant::now());
        let left = match self.until {
            Until::Sent(limit) => limit - sent,
            Until::Elapsed(limit) if sent > 0 && now - self.started >= limit => 0,
            Until::Elapsed(_) => most,
        };
        let first = sent % total;
        let indexes = first..total.min(first + most.min(left));
        self.sent.set(sent + indexes.len());
        (!indexes.is_empty()).then(|| Batch { bytes: self.load.requests.slice(indexes.clone()), indexes, sent_at: now })
    }

    fn answered(&self, index: usize, reply: &[u8], round_trip: Duration) -> Result<()> {
        self.timed.borrow_mut()(round_trip);
        let expected = self.load.expected[index];
        ensure!(
            (self.load.agrees)(reply, expected),
            "request {} should get {}, but the reply was \"{}\"",
            index + 1,
            expected.as_str_name(),
            reply.escape_ascii()
        );
        Ok(())
    }
}

async fn connect(address: SocketAddr) -> Result<TcpStream> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}
