//! The errors that the statuses of responses stand for.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::find_header;
use crate::Error;

/// Returns the error for a status that is not a success.
pub fn error(status: u16, headers: &[(String, String)]) -> Error {
    if let Some(error) = try_later(status, headers) {
        return error;
    }
    let message = format!("the server answered {status}");
    match status {
        400 | 422 => Error::invalid(message),
        401 | 403 => Error::denied(message),
        404 | 410 => Error::not_found(message),
        405 | 501 => Error::unsupported(message),
        409 | 412 => Error::conflict(message),
        _ => Error::other(message),
    }
}

/// Returns the error for a response that says that the server did nothing, and asks for patience.
///
/// A bare 503 may come from a proxy whose server did the work. GitHub answers 403 to a client that
/// is too quick.
pub fn try_later(status: u16, headers: &[(String, String)]) -> Option<Error> {
    let has_retry_after = find_header(headers, "retry-after").is_some();
    let is_used_up = status == 403 && is_quota_used_up(headers);
    if status != 429 && !is_used_up && !(matches!(status, 403 | 503) && has_retry_after) {
        return None;
    }
    let message = format!("the server answered {status}, and asks to be tried later");
    let wait = retry_after(headers).or_else(|| until_reset(headers));
    Some(Error::try_later(message, wait))
}

fn is_quota_used_up(headers: &[(String, String)]) -> bool {
    find_header(headers, "x-ratelimit-remaining") == Some("0")
}

/// Reads `X-RateLimit-Reset`, which GitHub gives in seconds from 1970.
fn until_reset(headers: &[(String, String)]) -> Option<Duration> {
    let reset = find_header(headers, "x-ratelimit-reset").filter(|_| is_quota_used_up(headers))?;
    let then = UNIX_EPOCH.checked_add(Duration::from_secs(reset.parse().ok()?))?;
    Some(until(then, headers))
}

/// Reads `Retry-After`, which is a number of seconds or a date.
fn retry_after(headers: &[(String, String)]) -> Option<Duration> {
    let value = find_header(headers, "retry-after")?.trim();
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }

    Some(until(httpdate::parse_http_date(value).ok()?, headers))
}

/// The server's own date is the better start, since its clock may differ from ours.
fn until(then: SystemTime, headers: &[(String, String)]) -> Duration {
    let sent = find_header(headers, "date").and_then(|date| httpdate::parse_http_date(date).ok());
    let now = sent.unwrap_or_else(SystemTime::now);
    then.duration_since(now).unwrap_or_default()
}
