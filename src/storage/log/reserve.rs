//! Room on the disk that is held back for the decisions made between its filling up and the log noticing.

use std::{fs, io::Write, path::PathBuf};

use crate::{
    model::{Result, error::Doing},
    storage::files,
};

#[derive(PartialEq)]
enum State {
    /// There was no room for it at start-up, though there may be for a log.
    Absent,
    Held,
    /// It was given up, and nothing more may be decided until it is held again.
    Owed,
}

pub(crate) struct Reserve {
    path: PathBuf,
    bytes: usize,
    state: State,
}

impl Reserve {
    pub(crate) fn hold(path: PathBuf, bytes: usize) -> Self {
        let is_there = fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() == bytes as u64);
        let mut reserve = Self { path, bytes, state: State::Absent };
        if is_there || reserve.fill().is_ok() {
            reserve.state = State::Held;
        }
        reserve
    }

    /// Says whether that freed anything.
    pub(crate) fn give_up(&mut self) -> bool {
        if self.state != State::Held {
            return false;
        }
        self.state = State::Owed;
        fs::remove_file(&self.path).is_ok()
    }

    pub(crate) fn take_back(&mut self) -> Result<()> {
        if self.state == State::Owed {
            self.fill()?;
            self.state = State::Held;
        }
        Ok(())
    }

    fn fill(&self) -> Result<()> {
        let filled = files::create_empty(&self.path).and_then(|mut file| {
            file.set_len(0)?;
            file.write_all(&vec![1; self.bytes])
        });
        if filled.is_err() {
            let _ = fs::remove_file(&self.path);
        }
        filled.doing(format_args!("keep room for the decision log in {}", self.path.display()))
    }
}
