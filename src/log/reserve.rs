//! Room on the disk that is held back for the decisions made between its filling up and the log noticing.

use std::{fs, path::PathBuf};

use crate::model::{Result, error::Doing};

pub struct Reserve {
    path: PathBuf,
    bytes: usize,
    is_held: bool,
    /// It was given up, and nothing more may be decided until it is held again.
    is_owed: bool,
}

impl Reserve {
    /// A disk that has no room for it now may still have room for a log.
    pub fn hold(path: PathBuf, bytes: usize) -> Self {
        let mut reserve = Self { path, bytes, is_held: false, is_owed: false };
        reserve.is_held = reserve.fill().is_ok();
        reserve
    }

    /// Says whether that freed anything.
    pub fn give_up(&mut self) -> bool {
        self.is_owed |= self.is_held;
        std::mem::take(&mut self.is_held) && fs::remove_file(&self.path).is_ok()
    }

    pub fn take_back(&mut self) -> Result<()> {
        if self.is_owed {
            self.fill()?;
            (self.is_held, self.is_owed) = (true, false);
        }
        Ok(())
    }

    fn fill(&self) -> Result<()> {
        let filled = fs::write(&self.path, vec![1; self.bytes]).inspect_err(|_| drop(fs::remove_file(&self.path)));
        filled.doing(format_args!("keep room for the decision log in {}", self.path.display()))
    }
}
