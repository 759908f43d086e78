//! The one error of Remit's operations. Each edge maps its [`ErrorKind`] to a status code.

use std::fmt;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The input is wrong by itself.
    Invalid,
    /// It names something that is not there.
    NotFound,
    /// It would create something that is there already.
    Exists,
    /// The API key is missing, unknown or expired.
    Unauthenticated,
    /// The API key may not do this.
    Denied,
    /// Valid by itself, but not with the registry as it is.
    Precondition,
    /// A conditional write lost its race.
    Conflict,
    /// A limit has been reached. Retry later.
    Exhausted,
    /// A disk, a database or a connection has failed.
    Unavailable,
}

/// One fault or warning, and where it is: a path such as `rules[0].when.field`, or nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Where it is.
    pub place: String,
    /// What is wrong, and often what to write instead.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place.as_str() {
            "" => f.write_str(&self.message),
            place => write!(f, "{place}: {}", self.message),
        }
    }
}

/// Why an operation failed, with each fault and its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The kind of the first fault.
    pub kind: ErrorKind,
    /// Never empty.
    pub problems: Vec<Problem>,
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, place: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind, problems: vec![Problem { place: place.into(), message: message.into() }] }
    }

    pub(crate) fn invalid(place: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, place, message)
    }

    pub(crate) fn denied(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Denied, "", message)
    }

    #[doc(hidden)]
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, "", message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.problems.iter().enumerate() {
            write!(f, "{}{problem}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Turns a fault of a disk, a database or a socket into an [`Error`] that says what was being done.
pub(crate) trait Doing<T> {
    fn doing(self, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> Doing<T> for Result<T, E> {
    fn doing(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|error| Error::unavailable(format!("cannot {what}: {error}")))
    }
}
