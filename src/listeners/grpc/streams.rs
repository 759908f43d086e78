//! The admin calls that answer with a stream.

use std::{
    io::{self, BufWriter, Write},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::{
    control::{
        Caller, Control,
        audit::history::{Recorded, Search},
        lifecycle::backup,
        review::{self, report::Progress},
        state::approvals,
    },
    model::{Result, pb},
    transport::ServerState,
};

pub(crate) type Stream<T> = stream::BoxStream<'static, Result<T, Status>>;

const TAIL_EVERY: Duration = Duration::from_millis(100);
/// A look that finds more than this is followed by the next at once.
const BEHIND: usize = 100;
const CHUNK_BYTES: usize = 256 << 10;
/// A reader that stalls for this long gives its thread back.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) async fn tail<T: Recorded>(
    state: Arc<ServerState>,
    caller: Caller,
    query: pb::AuditQuery,
) -> Result<Stream<T>> {
    let look = move |mut next: Option<u64>| {
        let (state, caller, query) = (state.clone(), caller.clone(), query.clone());
        async move {
            let look =
                move |control: &_| Ok((Search::new(control, &caller, query)?.follow::<T>(control, &mut next)?, next));
            state.blocking(look).await
        }
    };
    // The first look comes before the reply's headers, so nothing written after those is missed.
    let (first, next) = look(None).await?;
    let later = stream::try_unfold((look, next, true), |(look, next, is_behind)| async move {
        tokio::time::sleep(if is_behind { Duration::ZERO } else { TAIL_EVERY }).await;
        let (records, next) = look(next).await?;
        let is_behind = records.len() > BEHIND;
        Ok::<_, Status>(Some((stream::iter(records).map(Ok), (look, next, is_behind))))
    });
    Ok(stream::iter(first).map(Ok).chain(later.try_flatten()).boxed())
}

pub(crate) async fn watch_approvals(
    state: Arc<ServerState>,
    caller: Caller,
    query: pb::ApprovalQuery,
) -> Result<Stream<pb::Approval>> {
    let (first, watch) = approvals::Watch::new(caller, query).look(&state.control).await?;
    let later = stream::try_unfold((state, watch), |(state, watch)| async move {
        tokio::time::sleep(TAIL_EVERY).await;
        let (changed, watch) = watch.look(&state.control).await?;
        Ok::<_, Status>(Some((stream::iter(changed).map(Ok), (state, watch))))
    });
    Ok(stream::iter(first).map(Ok).chain(later.try_flatten()).boxed())
}

pub(crate) async fn replay(
    state: Arc<ServerState>,
    caller: Caller,
    request: pb::ReplayRequest,
) -> Result<Stream<pb::LogReport>> {
    reports(state, move |control, progress| review::replay::replay(control, &caller, request, progress)).await
}

pub(crate) async fn shadow_report(
    state: Arc<ServerState>,
    caller: Caller,
    query: pb::AuditQuery,
) -> Result<Stream<pb::LogReport>> {
    reports(state, move |control, progress| review::report::shadow_rules(control, &caller, query, progress)).await
}

/// The first report is waited for, so that a refusal is the call's own status and not the end of a stream.
async fn reports(
    state: Arc<ServerState>,
    run: impl FnOnce(&Control, Progress<'_>) -> Result<()> + Send + 'static,
) -> Result<Stream<pb::LogReport>> {
    let mut reports = from_blocking(state, |control, sender| run(control, &mut |report| sender.send(report).is_ok()));
    let first = reports.next().await.transpose()?;
    Ok(stream::iter(first).map(Ok).chain(reports).boxed())
}

/// What a blocking thread sends a stream's items with.
struct Sender<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Sender<T> {
    fn send(&self, item: T) -> io::Result<()> {
        let sent = tokio::runtime::Handle::current().block_on(self.0.send_timeout(Ok(item), STALL_TIMEOUT));
        sent.map_err(|_| io::Error::other("the caller has stopped reading"))
    }
}

fn from_blocking<T: Send + 'static>(
    state: Arc<ServerState>,
    run: impl FnOnce(&Control, Sender<T>) -> Result<()> + Send + 'static,
) -> Stream<T> {
    let (items, receiver) = mpsc::channel(4);
    let sender = Sender(items.clone());
    tokio::spawn(async move {
        if let Err(error) = state.blocking(|control| run(control, sender)).await {
            let _ = items.send(Err(error.into())).await;
        }
    });
    ReceiverStream::new(receiver).boxed()
}

pub(crate) async fn backup(
    state: Arc<ServerState>,
    caller: Caller,
    request: pb::BackupRequest,
) -> Result<Stream<pb::BackupChunk>> {
    let started = backup::start(&state.control, &caller, request).await?;
    Ok(from_blocking(state, |control, sender| {
        backup::write(control, started, BufWriter::with_capacity(CHUNK_BYTES, sender))
    }))
}

impl Write for Sender<pb::BackupChunk> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let data = bytes.get(..CHUNK_BYTES).unwrap_or(bytes);
        self.send(pb::BackupChunk { data: data.to_vec() }).map(|()| data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
