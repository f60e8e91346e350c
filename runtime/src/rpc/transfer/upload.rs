//! Answers a PUT of a file.

use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_core::content_headers::entity_tag;
use alcove_core::resource::{
    Attributes, Condition, Error, ErrorKind, Metadata, Request, Result, Upload, Uri, Verb,
    from_unix_millis,
};
use axum::body::{Body, HttpBody};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::conditions::{Validators, precondition_failed, single_if_match};
use super::status::Refusal;
use super::{EXECUTABLE, MODIFIED_MS, Requester};
use crate::rpc::body::chunks_of;

/// ownCloud's header for a file's time, in Unix seconds. Its clients send it to any server, and
/// learn from the same header in the answer whether the time was kept.
const OC_MTIME: HeaderName = HeaderName::from_static("x-oc-mtime");

/// The size that macOS announces for a body that it sends in chunks.
const EXPECTED_LENGTH: HeaderName = HeaderName::from_static("x-expected-entity-length");

/// Stores `body` at `uri`, and answers 204. Where a condition does not hold, the refusal is 412.
pub(in crate::rpc) async fn receive(
    requester: &Requester,
    uri: &Uri,
    request: &Parts,
    body: Body,
) -> Result<Response, Refusal> {
    let Requester { host, who, call } = requester;
    let headers = &request.headers;
    refuse_partial_or_encoded(headers)?;

    let mut attributes = requested_attributes(headers)?;
    let mut has_kept_oc_mtime = false;
    if let Some(seconds) = parsed::<f64>(headers, &OC_MTIME)?
        && host.keeps_attributes(uri)
    {
        attributes.modified = Some(from_unix_seconds(seconds).ok_or_else(|| malformed(&OC_MTIME))?);
        has_kept_oc_mtime = true;
    }

    let condition = condition_of(requester, uri, headers).await?;
    let is_conditional = condition != Condition::Any;
    let upload = Upload {
        size: body
            .size_hint()
            .exact()
            .or(parsed(headers, &EXPECTED_LENGTH)?),
        body: chunks_of(body, host.limits()),
        content_type: parsed(headers, &header::CONTENT_TYPE)?,
        condition,
        attributes,
    };

    let etag = match host.upload(who, call, uri, upload).await {
        Ok(etag) => etag,
        Err(error) if is_conditional && is_failed_condition(&error) => {
            return Err(Refusal::new(StatusCode::PRECONDITION_FAILED, error));
        }
        Err(error) => return Err(error.into()),
    };

    let mut response = StatusCode::NO_CONTENT.into_response();
    if let Some(etag) = etag
        && let Ok(value) = HeaderValue::from_str(&entity_tag(&etag))
    {
        response.headers_mut().insert(header::ETAG, value);
    }
    if has_kept_oc_mtime {
        let accepted = HeaderValue::from_static("accepted");
        response.headers_mut().insert(OC_MTIME, accepted);
    }
    Ok(response)
}

/// Refuses a body that is not the content itself, which would otherwise be stored as if it were.
fn refuse_partial_or_encoded(headers: &HeaderMap) -> Result<(), Refusal> {
    if headers.contains_key(header::CONTENT_RANGE) {
        return Err(Error::invalid("a PUT is of a whole file, and takes no Content-Range").into());
    }
    match headers.get(header::CONTENT_ENCODING) {
        Some(encoding) if encoding != "identity" => {
            let error = Error::invalid("a PUT takes no Content-Encoding");
            Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error))
        }
        _ => Ok(()),
    }
}

fn requested_attributes(headers: &HeaderMap) -> Result<Attributes> {
    let mut attributes = Attributes::new();
    if let Some(millis) = parsed(headers, &MODIFIED_MS)? {
        attributes.modified =
            Some(from_unix_millis(millis).ok_or_else(|| malformed(&MODIFIED_MS))?);
    }
    attributes.executable = parsed(headers, &EXECUTABLE)?;
    Ok(attributes)
}

fn from_unix_seconds(seconds: f64) -> Option<SystemTime> {
    let distance = Duration::try_from_secs_f64(seconds.abs()).ok()?;
    if seconds < 0.0 {
        UNIX_EPOCH.checked_sub(distance)
    } else {
        UNIX_EPOCH.checked_add(distance)
    }
}

/// Returns the one condition that stands for the request's conditional headers.
///
/// The store checks the two usual forms by itself. Any other is compared here with what is there,
/// and becomes the condition that this stays so.
async fn condition_of(
    requester: &Requester,
    uri: &Uri,
    headers: &HeaderMap,
) -> Result<Condition, Refusal> {
    let has_if_match = headers.contains_key(header::IF_MATCH);
    let has_date = headers.contains_key(header::IF_UNMODIFIED_SINCE);
    match (single_if_match(headers), headers.get(header::IF_NONE_MATCH)) {
        (Some(etag), None) => return Ok(Condition::Matches(etag)),
        (None, None) if !has_if_match && !has_date => return Ok(Condition::Any),
        (None, Some(excluded)) if excluded == "*" && !has_if_match => return Ok(Condition::Absent),
        _ => {}
    }

    let Some(found) = Error::optional(resolve(requester, uri).await)? else {
        if has_if_match {
            return Err(precondition_failed());
        }
        return Ok(Condition::Absent);
    };
    let validators = Validators::of(&found);
    if !validators.is_as_expected(headers) || validators.is_excluded(headers) {
        return Err(precondition_failed());
    }
    Ok(found.etag.map_or(Condition::Any, Condition::Matches))
}

async fn resolve(requester: &Requester, uri: &Uri) -> Result<Metadata> {
    let request = Request::new(uri.clone(), Verb::Resolve { follow_links: true });
    let reply = requester.host.perform(&requester.call, request, None);
    reply.await?.into_metadata()
}

fn is_failed_condition(error: &Error) -> bool {
    error.is(ErrorKind::Conflict) || error.is(ErrorKind::Exists)
}

/// Returns the value of a header that the request may have.
fn parsed<T: FromStr>(headers: &HeaderMap, name: &HeaderName) -> Result<Option<T>> {
    let Some(value) = headers.get(name) else {
        return Ok(None);
    };
    let value = value.to_str().ok().and_then(|text| text.parse().ok());
    value.map(Some).ok_or_else(|| malformed(name))
}

fn malformed(name: &HeaderName) -> Error {
    Error::invalid(format!("the header {name} is malformed"))
}
