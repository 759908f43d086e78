//! Remit's errors as gRPC statuses, and back.

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, FieldViolation, StatusExt};

use crate::model::{Error, ErrorKind, Problem, text::clip};

/// A status travels in headers, of which some clients accept only 8 KiB.
const MAX_MESSAGE_BYTES: usize = 900;
const MAX_DETAIL_BYTES: usize = 3000;

const CODES: [(ErrorKind, Code); 9] = [
    (ErrorKind::Invalid, Code::InvalidArgument),
    (ErrorKind::NotFound, Code::NotFound),
    (ErrorKind::Exists, Code::AlreadyExists),
    (ErrorKind::Unauthenticated, Code::Unauthenticated),
    (ErrorKind::Denied, Code::PermissionDenied),
    (ErrorKind::Precondition, Code::FailedPrecondition),
    (ErrorKind::Conflict, Code::Aborted),
    (ErrorKind::Exhausted, Code::ResourceExhausted),
    (ErrorKind::Unavailable, Code::Unavailable),
];

pub(crate) fn shutting_down() -> Status {
    Status::unavailable("Remit is shutting down; connect again")
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = CODES.iter().find(|(kind, _)| *kind == error.kind).map_or(Code::Unknown, |(_, code)| *code);
        let message = clip(&error.to_string(), MAX_MESSAGE_BYTES).replace('\n', " | ");
        if error.problems.iter().all(|problem| problem.place.is_empty()) {
            return Self::new(code, message);
        }
        let (count, mut size) = (error.problems.len(), 0);
        let fitting = error.problems.into_iter().take_while(|problem| {
            size += problem.place.len() + problem.message.len();
            size <= MAX_DETAIL_BYTES
        });
        let mut violations: Vec<_> =
            fitting.map(|problem| FieldViolation::new(problem.place, problem.message)).collect();
        if (1..count).contains(&violations.len()) {
            violations.push(FieldViolation::new("", "and more faults"));
        }
        Self::with_error_details(code, message, ErrorDetails::with_bad_request(violations))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let kind = match status.code() {
            // tonic's code for a message over the size limit.
            Code::OutOfRange => ErrorKind::Invalid,
            code => CODES.iter().find(|(_, known)| *known == code).map_or(ErrorKind::Unavailable, |(kind, _)| *kind),
        };
        let violations = status.get_details_bad_request().map(|details| details.field_violations).unwrap_or_default();
        if violations.is_empty() {
            return Self::new(kind, "", status.message());
        }
        let problems = violations.into_iter().map(|it| Problem { place: it.field, message: it.description });
        Self { kind, problems: problems.collect() }
    }
}
