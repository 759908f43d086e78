//! HTTP responses, and the status for each kind of error.

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use http_body_util::Full;
use serde_json::{Value, json};
use tonic::{Status, body::Body};

use crate::{
    model::{Error, ErrorKind},
    transport::Response,
};

pub(crate) const JSON_TYPE: &str = "application/json";
pub(crate) const LINES_TYPE: &str = "application/x-ndjson";
pub(crate) const BACKUP_TYPE: &str = "application/octet-stream";

pub(crate) fn with(status: StatusCode, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn whole(status: StatusCode, content_type: &'static str, body: Bytes) -> Response {
    with(status, content_type, Body::new(Full::new(body)))
}

pub(crate) fn json(status: StatusCode, value: &Value) -> Response {
    whole(status, JSON_TYPE, value.to_string().into())
}

pub(crate) fn error(status: StatusCode, message: &str) -> Response {
    json(status, &json!({"error": message, "status": status.as_u16()}))
}

pub(crate) fn refusal(status: Status) -> Response {
    failure(status.into())
}

pub(crate) fn failure(error: Error) -> Response {
    let status = match error.kind {
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        ErrorKind::Denied => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Exists | ErrorKind::Precondition | ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::Exhausted => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    };
    let mut response = self::error(status, &error.to_string());
    if error.kind == ErrorKind::Unauthenticated {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
