//! Letting sled loose on files that may be damaged: on a copy, and with its panics and endless loops contained.

use std::{
    cell::Cell,
    fs, io,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    sync::{Once, mpsc},
    thread,
    time::Duration,
};

use walkdir::WalkDir;

use crate::storage::{files, store::fault::Fault};

/// How long sled may take over a copy before it is taken to be going round in circles.
const PATIENCE: Duration = Duration::from_secs(20);
const PATIENCE_PER_MIB: Duration = Duration::from_secs(1);

/// A copy of a store's folder, which is removed when this is dropped.
pub(crate) struct TrialCopy {
    dir: PathBuf,
    bytes: u64,
}

impl TrialCopy {
    /// Copies those files of `store_dir` whose names are `wanted`.
    pub(crate) fn of(store_dir: &Path, wanted: impl Fn(&str) -> bool) -> Result<Self, Fault> {
        let mut copy = Self { dir: store_dir.with_extension("trial"), bytes: 0 };
        files::remove_dir_if_there(&copy.dir)?;
        files::create_private_dir(&copy.dir)?;
        let copied = copy.fill(store_dir, wanted);
        copied.map_err(|error| io::Error::other(format!("it must be checked on a copy, which failed: {error}")))?;
        Ok(copy)
    }

    fn fill(&mut self, store_dir: &Path, wanted: impl Fn(&str) -> bool) -> io::Result<()> {
        for entry in WalkDir::new(store_dir).min_depth(1) {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy();
            let target = self.dir.join(entry.path().strip_prefix(store_dir).map_err(io::Error::other)?);
            if entry.file_type().is_dir() {
                fs::create_dir(target)?;
            } else if wanted(&name) && !super::folder::is_half_written(entry.path()) {
                self.bytes += fs::copy(entry.path(), target)?;
            }
        }
        Ok(())
    }

    /// Gives `work` the copy's folder, on a thread that is left behind if it never ends.
    pub(crate) fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Path) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (done, result) = mpsc::channel();
        let dir = self.dir.clone();
        thread::Builder::new()
            .name("remit-trial".into())
            .spawn(move || drop(done.send(without_panic(|| work(&dir)))))?;
        let patience = PATIENCE + PATIENCE_PER_MIB * (self.bytes >> 20) as u32;
        result.recv_timeout(patience).unwrap_or_else(|_| Err(Fault::damaged("reading it does not come to an end")))
    }
}

impl Drop for TrialCopy {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.dir);
    }
}

thread_local! {
    static PANIC_IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// sled panics on some damage. That is reported as damage, and nothing is printed.
pub(crate) fn without_panic<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !PANIC_IS_EXPECTED.get() {
                usual(panic);
            }
        }));
    });
    let was_expected = PANIC_IS_EXPECTED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    PANIC_IS_EXPECTED.set(was_expected);
    result.unwrap_or_else(|_| Err(Fault::damaged("its parts do not fit together")))
}
