//! `remit check`: decides requests against a bundle, with no server.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use crate::{
    cli::print::output,
    clock::now,
    engine::{State, decide::reply::Reply, decide_with},
    formats::{
        bundle_file::BundleFiles,
        json::request::{Request, write_reply},
    },
    model::{Error, ErrorKind, Result, error::Doing, names::ids::DecisionId, text::without_bom},
    policy::transaction::Outcome,
    server::settings::{Flags, ServerSettings},
};

const BUFFER_BYTES: usize = 64 << 10;
const MAX_SHOWN_WARNINGS: usize = 50;

/// The server's settings that bear on a decision, for commands that decide without one.
#[derive(clap::Args)]
pub(crate) struct Offline {
    /// A server's settings file, for its time zone and limits
    #[arg(long, env = "REMIT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The zone of time.hour and time.weekday in rules, such as Europe/Paris or UTC
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
}

impl Offline {
    /// Any fault in the bundle is bad input, whatever a server would call it.
    pub(crate) fn compile(self, bundle: &Path) -> Result<(BundleFiles, Outcome, ServerSettings)> {
        let settings =
            ServerSettings::load(&Flags { config: self.config, time_zone: self.time_zone, ..Flags::default() })?;
        let files = BundleFiles::read(bundle, settings.max_bundle_size.0)?;
        let compiled = files.compile(settings.engine()).map_err(|error| Error { kind: ErrorKind::Invalid, ..error })?;
        Ok((files, compiled, settings))
    }
}

#[derive(clap::Args)]
pub(crate) struct Check {
    /// A JSON or YAML file, or a folder of them
    #[arg(long, value_name = "PATH")]
    bundle: PathBuf,
    #[command(flatten)]
    offline: Offline,
}

impl Check {
    pub(crate) fn run(self) -> Result<()> {
        let (files, compiled, settings) = self.offline.compile(&self.bundle)?;
        let warnings = compiled.warnings.into_iter().take(MAX_SHOWN_WARNINGS).collect();
        files.locate(warnings).iter().for_each(|warning| output::note("warning", warning));
        drop((files, compiled.changes));

        let (snapshot, mut state, limit) = (compiled.snapshot, State::default(), settings.max_request_bytes());
        let mut input = BufReader::with_capacity(BUFFER_BYTES, io::stdin().lock());
        let (mut line, mut replies) = (Vec::new(), Vec::new());
        while let Some(fits) = read_line(&mut input, limit, &mut line).doing("read stdin")? {
            if !without_bom(&line).trim_ascii().is_empty() {
                let too_long = || Request::refused(&format!("its size is over the limit of {limit} bytes"));
                let request = if fits { Request::parse(&line) } else { too_long() };
                let (call, now) = (request.call(), now());
                let verdict = decide_with(&snapshot, &call, now, &mut state);
                write_reply(Reply::new(&call, &verdict, snapshot.revision, &DecisionId::new(now)), &mut replies);
                replies.push(b'\n');
            }
            // Before a read that may block, since the other end may be waiting for these replies.
            if replies.len() >= BUFFER_BYTES || !input.buffer().contains(&b'\n') {
                output::write(&replies)?;
                replies.clear();
                while state.sweep(&snapshot, now()) {}
                // Nothing stores them, and the list of changes would only grow.
                state.take_changes();
            }
        }
        Ok(())
    }
}

/// Reads one line and says whether it fit within `limit`; the rest of a longer one is skipped.
fn read_line(input: &mut impl BufRead, limit: usize, line: &mut Vec<u8>) -> io::Result<Option<bool>> {
    line.clear();
    let size = input.by_ref().take(limit as u64).read_until(b'\n', line)?;
    let fits = size < limit || line.ends_with(b"\n");
    if !fits {
        input.skip_until(b'\n')?;
    }
    Ok((size > 0).then_some(fits))
}
