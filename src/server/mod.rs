//! `remit serve`: start-up, serving, and the drain.

pub(crate) mod data_dir;
mod listener;
pub(crate) mod settings;
pub(crate) mod tls;
mod webhook;
mod workers;

use std::{io::IsTerminal, sync::Arc};

use futures_util::future::OptionFuture;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    runtime,
    signal::unix::{SignalKind, signal},
};
use tokio_util::task::TaskTracker;

use self::{
    listener::{Connections, Listener},
    settings::{LogFormat, ServerSettings},
    tls::Tls,
    webhook::Webhook,
    workers::Workers,
};
use crate::{
    control::{Control, decide::observe::Observer, lifecycle::upkeep},
    formats::bundle_file::{BundleFiles, source_of},
    listeners::{envoy::Mesh, grpc::Router, health::Health, rest::Rest},
    model::{Result, error::Doing},
    storage::priority::give_way_to_decisions,
    transport::{ServerState, address::Address, state::BLOCKING_THREADS, traces::Traces},
};

const ADMIN_THREADS: usize = 2;
const MAX_LOGGED_WARNINGS: usize = 50;

/// Serves until SIGTERM or SIGINT.
pub(crate) fn run(settings: &ServerSettings) -> Result<()> {
    settings.check_listeners()?;
    start_logging(settings);
    allow_all_descriptors();
    let runtime = runtime::Builder::new_multi_thread()
        .worker_threads(ADMIN_THREADS)
        .max_blocking_threads(BLOCKING_THREADS)
        .thread_name("remit-admin")
        .on_thread_start(give_way_to_decisions)
        .enable_all()
        .build()
        .doing("start the admin runtime")?;
    let result = runtime.block_on(serve(settings));
    runtime.shutdown_background();
    result
}

/// The usual soft limit of 1,024 open files is far below `max_connections`, and the store needs its share.
fn allow_all_descriptors() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}

fn start_logging(settings: &ServerSettings) {
    use tracing_subscriber::{
        filter::{LevelFilter, Targets},
        prelude::*,
    };
    // sled logs its errors in debug form; Remit reports each of them in words.
    let filter = Targets::new()
        .with_target("remit", settings.log_level)
        .with_target("sled", LevelFilter::OFF)
        .with_default(tracing::Level::ERROR);
    let layer =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let layer = match settings.log_format {
        LogFormat::Text => layer.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    // A program that embeds the server may have a subscriber of its own.
    let _ = tracing_subscriber::registry().with(layer).with(filter).try_init();
}

async fn serve(settings: &ServerSettings) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate()).doing("handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).doing("handle SIGINT")?;
    let bundle =
        settings.bundle.as_ref().map(|path| BundleFiles::read(path, settings.max_bundle_size.0)).transpose()?;
    let (tls, webhook) = (Tls::start(settings)?, Webhook::new(settings)?);
    let traces = Traces::configured(settings.otlp_endpoint.as_ref())?;
    let control = data_dir::open(settings, Observer::new(traces.clone().map(|traces| Box::new(traces) as _)))?;
    prepare(&control, settings, bundle).await?;

    // Loading leaves much behind that will not be needed again.
    mimalloc::collect(true);

    let state = Arc::new(ServerState::new(control, settings.limits(), traces));
    start_background_work(&state, settings, webhook);
    let health = Health::start(state.clone());
    let router = Arc::new(Router::new(state.clone(), health.clone())?);
    let rest = Arc::new(Rest::new(state.clone()));
    let hook = Arc::new(Mesh::new(state.clone(), health, settings.mesh_peers.clone(), settings.mesh_trust_network));

    let workers = Workers::start(settings.workers)?;
    let connections = Connections { state: &state, workers: &workers, open: TaskTracker::new(), tls };
    let grpc = bind("listen", Some(&settings.listen)).await?;
    let http = bind("http-listen", settings.http_listen.as_ref()).await?;
    let mesh = bind("mesh-listen", settings.mesh_listen.as_ref()).await?;
    let shown = |listener: &Option<Listener>| listener.as_ref().map(|it| it.address.to_string());
    let revision = state.control.revision();
    tracing::info!(grpc = shown(&grpc), http = shown(&http), mesh = shown(&mesh), revision, "ready");

    let signalled = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("draining");
        state.draining.cancel();
    };
    tokio::join!(
        signalled,
        connections.accept(grpc, router),
        connections.accept(http, rest),
        connections.accept(mesh, hook)
    );
    connections.open.close();
    if tokio::time::timeout(settings.drain_timeout, connections.open.wait()).await.is_err() {
        tracing::warn!(connections = connections.open.len(), "closing connections that outlasted drain_timeout");
    }
    workers.stop();
    state.control.close()?;
    if let Some(traces) = &state.traces {
        traces.flush();
    }
    tracing::info!("stopped");
    Ok(())
}

fn start_background_work(state: &Arc<ServerState>, settings: &ServerSettings, webhook: Option<Webhook>) {
    let (for_upkeep, for_watchers, key_lifetime) = (state.clone(), state.clone(), settings.signing_key_lifetime);
    tokio::spawn(async move { upkeep::run(&for_upkeep.control, key_lifetime).await });
    tokio::spawn(async move { for_watchers.watchers.follow(&for_watchers.control).await });
    if let Some(webhook) = webhook {
        tokio::spawn(webhook.run(state.clone()));
    }
}

async fn bind(flag: &str, address: Option<&Address>) -> Result<Option<Listener>> {
    OptionFuture::from(address.map(|address| Listener::bind(flag, address))).await.transpose()
}

async fn prepare(control: &Control, settings: &ServerSettings, bundle: Option<BundleFiles>) -> Result<()> {
    let (data_dir, given) = (settings.data_dir.clone(), data_dir::given_admin_key(settings)?);
    let path = given.is_none().then(|| data_dir::admin_key(&data_dir).to_string_lossy().into_owned());
    if control.ensure_first_key(move || given.map_or_else(|| data_dir::write_first_admin_key(&data_dir), Ok)).await? {
        match path {
            Some(path) => tracing::info!(path, "wrote an API key with every scope"),
            None => tracing::info!("the given admin key has every scope"),
        }
    }
    control.upgrade().await?;
    control.ensure_signing_key(settings.signing_key_lifetime).await?;
    let Some(mut files) = bundle else { return Ok(()) };
    let (_, default_name) = settings.bundle.as_deref().and_then(source_of).unwrap_or_default();
    let written = control.apply_start_up_bundle(std::mem::take(&mut files.bundle), default_name).await;
    let mut written = written.map_err(|error| files.locate_error(error))?;
    written.warnings.truncate(MAX_LOGGED_WARNINGS);
    files.locate(written.warnings).iter().for_each(|warning| tracing::warn!("{warning}"));
    match written.value {
        Some(applied) => tracing::info!(created = applied.created, updated = applied.updated, "applied the bundle"),
        None => tracing::info!("the bundle has been applied at an earlier start, so it was not applied again"),
    }
    Ok(())
}
