//! Why one attempt at a request failed, and what follows from that.
//!
//! A person is told the status and the error's code. The URL and the server's own words, which name
//! the bucket and its keys, go only to the log.

use std::error::Error as StdError;
use std::io;
use std::time::Duration;

use alcove_core::resource::{Error, Reason};
use alcove_core::text::{printable, truncated};
use hyper::{Method, StatusCode};
use jiff::Timestamp;

use super::metadata::parse_http_date;
use super::request::{Answer, Request};
use super::sign::redacted;
use crate::bridge::credential::Proof;
use crate::credentials::CONNECT_TIMEOUT;

/// The most characters of an error's code that are kept, since messages quote it.
const MAX_CODE: usize = 64;

/// The most bytes of the server's own words that are logged.
const MAX_LOGGED_WORDS: usize = 512;

/// The codes with which S3 asks for another attempt, whatever the status. It may even be 200, which
/// S3 sends at once for a slow request.
const TRANSIENT_CODES: [&str; 6] = [
    "ConditionalRequestConflict",
    "OperationAborted",
    "RequestTimeout",
    "InternalError",
    "ServiceUnavailable",
    "SlowDown",
];

/// The codes that refuse a credential itself, where the status is not 401.
const CREDENTIAL_CODES: [&str; 5] = [
    "ExpiredToken",
    "InvalidToken",
    "InvalidAccessKeyId",
    "AuthenticationFailed",
    "InvalidAuthenticationInfo",
];

/// The codes of a missing bucket, whose 404 must not pass for that of a missing object.
const NO_BUCKET_CODES: [&str; 2] = ["NoSuchBucket", "ContainerNotFound"];

/// The headers in which the clouds name a request, as their support asks for it.
const REQUEST_ID_HEADERS: [&str; 3] = [
    "x-amz-request-id",
    "x-ms-request-id",
    "x-guploader-uploadid",
];

pub(super) struct Failure {
    /// It is `None` if there was no whole answer.
    pub status: Option<StatusCode>,
    /// The cloud's name for the error, which may be empty.
    pub code: String,
    /// Whether another attempt may succeed.
    pub is_transient: bool,
    /// Whether the bucket may have carried the request out all the same.
    pub may_have_acted: bool,
    /// How long the bucket asked to be left alone.
    pub retry_after: Option<Duration>,
    /// How long the attempt waited for a connection in vain.
    pub time_lost: Duration,
    error: Box<Error>,
    /// What the log gets. It is empty where the error says all.
    detail: String,
}

impl Failure {
    /// Returns the failure of a request that the bucket refused.
    pub fn refused(request: &Request, status: StatusCode, answer: &Answer, proof: &Proof) -> Self {
        // The answer to a HEAD has no body, so Azure gives the code in a header.
        let code = answer.element("Code").or(answer.header("x-ms-error-code"));
        let code = safe_prefix(code.unwrap_or_default());
        let is_transient = is_transient(status, &code);
        let retry_after = answer.header("retry-after").and_then(parse_retry_after);

        let mut cause = format!("it answered {} with {status} {code}", request.purpose);
        if NO_BUCKET_CODES.contains(&code.as_str()) {
            cause = "there is no such bucket (404)".to_owned();
        }
        if let Some(region) = answer.header("x-amz-bucket-region")
            && matches!(status.as_u16(), 301 | 400)
        {
            cause += &format!(" (its region is {})", safe_prefix(region));
        }
        let mut error = bucket_failed(cause.trim_end());
        if status == StatusCode::INSUFFICIENT_STORAGE || code.ends_with("QuotaExceeded") {
            error = error.with_reason(Reason::Full);
        }
        // Only a call that has certainly changed nothing may be invited to try later.
        if retry_after.is_some() && is_transient && request.method.is_safe() {
            error = error
                .with_reason(Reason::Busy)
                .with_retry_after(retry_after);
        }

        let words = redacted(answer.element("Message").unwrap_or_default(), proof);
        let words = truncated(words, MAX_LOGGED_WORDS);
        let mut ids = REQUEST_ID_HEADERS.iter();
        let id = ids.find_map(|name| answer.header(name)).unwrap_or("none");
        Self {
            status: Some(status),
            code,
            is_transient,
            may_have_acted: is_transient && status != StatusCode::CONFLICT,
            retry_after,
            time_lost: Duration::ZERO,
            error: Box::new(error),
            detail: format!("{}: {words} (request id: {id})", line_of(request)),
        }
    }

    /// Returns the failure of a request that got no answer, or only a part of one.
    pub fn broken(request: &Request, error: reqwest::Error) -> Self {
        let error = error.without_url();
        let cause = match os_error_in(&error) {
            Some(os_error) => os_error.to_string(),
            None if error.is_connect() => "no connection; the daemon's log says why".to_owned(),
            None => format!("the connection broke during {}", request.purpose),
        };

        let mut failure = bucket_failed(&cause).into();
        if error.is_timeout() {
            failure = Self {
                time_lost: CONNECT_TIMEOUT,
                ..Self::timed_out(request)
            };
        }
        Self {
            is_transient: true,
            may_have_acted: !error.is_connect(),
            detail: format!("{}: {}", line_of(request), Error::caused_by(&error)),
            ..failure
        }
    }

    /// Returns the failure of a request that has had all the time that its caller can give.
    pub fn timed_out(request: &Request) -> Self {
        let error = bucket_failed(&format!("{} timed out", request.purpose));
        Self {
            may_have_acted: true,
            detail: line_of(request),
            ..error.with_reason(Reason::TimedOut).into()
        }
    }

    /// Returns the failure of a read of a blob that Azure is still copying to in the background.
    pub fn still_being_written() -> Self {
        Self {
            is_transient: true,
            ..bucket_failed("the object is still being written; try again").into()
        }
    }

    pub fn has_status(&self, status: StatusCode) -> bool {
        self.status == Some(status)
    }

    /// Whether the object that the request names is not there.
    pub fn is_missing(&self) -> bool {
        self.has_status(StatusCode::NOT_FOUND) && !NO_BUCKET_CODES.contains(&self.code.as_str())
    }

    /// Whether the server lacks the request, or one of its headers.
    pub fn is_not_implemented(&self) -> bool {
        self.has_status(StatusCode::NOT_IMPLEMENTED) || self.code == "NotImplemented"
    }

    /// Whether the request was refused with no code to say why.
    pub fn is_unexplained(&self) -> bool {
        let is_refused =
            self.has_status(StatusCode::BAD_REQUEST) || self.has_status(StatusCode::FORBIDDEN);
        is_refused && self.code.is_empty()
    }

    pub fn is_of_credential(&self) -> bool {
        self.has_status(StatusCode::UNAUTHORIZED) || CREDENTIAL_CODES.contains(&self.code.as_str())
    }

    /// Logs a failure after which the request is sent again.
    pub fn log_retry(&self) {
        tracing::debug!("{}; it is tried again", self.log_line());
    }

    /// Logs the whole cause, and returns what the caller is told.
    pub fn report(self) -> Error {
        if !self.detail.is_empty() {
            tracing::warn!("{}", self.log_line());
        }
        *self.error
    }

    fn log_line(&self) -> String {
        printable(&format!("{}: {}", self.error, self.detail)).into_owned()
    }
}

/// The failure of a request that was not sent.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            status: None,
            code: String::new(),
            is_transient: false,
            may_have_acted: false,
            retry_after: None,
            time_lost: Duration::ZERO,
            error: Box::new(error),
            detail: String::new(),
        }
    }
}

/// Whether an answer of success holds an error after all.
pub(super) fn is_late_error(method: &Method, answer: &Answer) -> bool {
    !method.is_safe() && answer.element("Error").is_some()
}

pub(super) fn bucket_failed(cause: &str) -> Error {
    Error::failed(format!("the bucket of Homes failed: {cause}"))
}

fn is_transient(status: StatusCode, code: &str) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504) || TRANSIENT_CODES.contains(&code)
}

/// Reads a `Retry-After`, which is a number of seconds or a date.
fn parse_retry_after(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse::<u32>() {
        return Some(Duration::from_secs(seconds.into()));
    }
    let time = parse_http_date(text)?;
    Timestamp::now().duration_until(time).try_into().ok()
}

/// Returns as much of a server's `text` as is safe to show anybody.
fn safe_prefix(text: &str) -> String {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || *c == '-';
    text.chars().take_while(is_plain).take(MAX_CODE).collect()
}

fn line_of(request: &Request) -> String {
    format!("{} {}", request.method, request.url)
}

/// Returns what the operating system said, which names no address.
fn os_error_in<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a io::Error> {
    let causes = std::iter::successors(Some(error), |&cause| cause.source());
    causes
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .find(|cause| cause.raw_os_error().is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_after_is_seconds_or_a_date_to_come() {
        assert_eq!(parse_retry_after("2"), Some(Duration::from_secs(2)));
        assert!(parse_retry_after("Fri, 31 Dec 2100 23:59:59 GMT").is_some());
        assert_eq!(parse_retry_after("Thu, 01 Jan 1970 00:00:01 GMT"), None);
        assert_eq!(parse_retry_after("soon"), None);
    }
}
