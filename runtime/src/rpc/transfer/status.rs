//! The HTTP status that tells the truth about an error.

use std::error::Error as _;
use std::time::Duration;

use alcove_core::resource::{Error, ErrorKind, Reason};
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderName, HeaderValue, StatusCode};

use crate::rpc::body::Stalled;

/// An error, and the status to answer it with.
pub(in crate::rpc) struct Refusal {
    pub status: StatusCode,
    pub error: Error,
}

impl Refusal {
    pub fn new(status: StatusCode, error: Error) -> Self {
        Self { status, error }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::new(true_status(&error), error)
    }
}

/// Returns the header that says when to try again, where that is known.
pub(in crate::rpc) fn retry_after(
    wait: Option<Duration>,
) -> Option<[(HeaderName, HeaderValue); 1]> {
    Some([(RETRY_AFTER, wait?.as_secs().into())])
}

/// Returns the status for an error's reason, or else for its kind.
pub(in crate::rpc) fn true_status(error: &Error) -> StatusCode {
    if error.source().is_some_and(|source| source.is::<Stalled>()) {
        return StatusCode::REQUEST_TIMEOUT;
    }
    match (error.reason(), error.kind()) {
        (Some(Reason::Full | Reason::OverQuota), _) => StatusCode::INSUFFICIENT_STORAGE,
        (Some(Reason::TooLarge), _) => StatusCode::PAYLOAD_TOO_LARGE,
        (Some(Reason::Busy), _) => StatusCode::SERVICE_UNAVAILABLE,
        (Some(Reason::TimedOut), _) => StatusCode::GATEWAY_TIMEOUT,
        (Some(Reason::IsDirectory), _) => StatusCode::METHOD_NOT_ALLOWED,
        (Some(Reason::NotEmpty), _) => StatusCode::CONFLICT,
        (_, ErrorKind::SignIn) => StatusCode::UNAUTHORIZED,
        (_, ErrorKind::Denied) => StatusCode::FORBIDDEN,
        (_, ErrorKind::NotFound) => StatusCode::NOT_FOUND,
        (_, ErrorKind::Exists | ErrorKind::Conflict) => StatusCode::CONFLICT,
        (_, ErrorKind::Invalid) => StatusCode::BAD_REQUEST,
        (_, ErrorKind::Unsupported) => StatusCode::METHOD_NOT_ALLOWED,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
