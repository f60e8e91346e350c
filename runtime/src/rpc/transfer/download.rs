//! Answers a GET or a HEAD of a file.
//!
//! The conditions are compared with the version that was opened, so the headers and the bytes of
//! an answer always belong together.

use std::ops::Range;

use alcove_core::resource::{ByteRange, Download, Error, Metadata, Uri, to_unix_millis};
use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use headers::{ContentLength, ContentRange, HeaderMapExt};

use super::conditions::{Validators, precondition_failed};
use super::status::Refusal;
use super::{EXECUTABLE, MODIFIED_MS, Requester, SAME_ORIGIN_ONLY};

/// The headers that keep what a user or a provider wrote from acting as our origin, and keep other
/// origins and shared caches from reading it.
const CONFINEMENT: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src 'self'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    SAME_ORIGIN_ONLY,
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "private, no-cache"),
];

/// Room for every header of an answer, so that the map never grows.
const MAX_HEADERS: usize = 16;

/// The range that opens a resource only for its metadata.
const NO_BYTES: ByteRange = ByteRange {
    offset: 0,
    length: Some(0),
};

/// The one range that a `Range` header asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum WantedRange {
    At(ByteRange),
    /// So many bytes before the end, which can be opened only once the size is known.
    Last(u64),
}

/// An open resource, and the part of it that is to be sent.
struct Opened {
    download: Download,
    validators: Validators,
    /// It is `None` where all of the resource is sent.
    part: Option<Range<u64>>,
}

/// Answers `request` with the resource at `uri`.
///
/// A directory is not found, with the reason `IsDirectory` where its store can tell.
pub(in crate::rpc) async fn respond(
    requester: &Requester,
    uri: &Uri,
    request: &Parts,
) -> Result<Response, Refusal> {
    let Opened {
        download,
        validators,
        part,
    } = open(requester, uri, request).await?;
    if !validators.is_as_expected(&request.headers) {
        return Err(precondition_failed());
    }

    let Download { metadata, body } = download;
    let mut headers = describe(uri, &metadata, &validators);
    if validators.is_cached_by_client(&request.headers) {
        return Ok(response(StatusCode::NOT_MODIFIED, headers, Body::empty()));
    }

    let mut status = StatusCode::OK;
    match (part, metadata.size) {
        (Some(part), Some(size)) if part.is_empty() => {
            headers.typed_insert(ContentRange::unsatisfied_bytes(size));
            let status = StatusCode::RANGE_NOT_SATISFIABLE;
            return Ok(response(status, headers, Body::empty()));
        }
        (Some(part), Some(size)) => {
            status = StatusCode::PARTIAL_CONTENT;
            headers.typed_insert(ContentLength(part.end - part.start));
            headers.typed_insert(ContentRange::bytes(part, size).map_err(Error::failed)?);
        }
        (None, Some(size)) => headers.typed_insert(ContentLength(size)),
        (_, None) => {}
    }
    Ok(response(status, headers, Body::from_stream(body)))
}

/// Opens the range that the request asks for, or else all of the resource.
async fn open(requester: &Requester, uri: &Uri, request: &Parts) -> Result<Opened, Error> {
    let open_range = async |range| {
        let Requester { host, who, call } = requester;
        let download = host.download(who, call, uri, range).await?;
        Ok::<_, Error>(Opened {
            validators: Validators::of(&download.metadata),
            download,
            part: None,
        })
    };
    if request.method == Method::HEAD {
        return open_range(NO_BYTES).await;
    }
    let Some(wanted) = wanted_range(&request.headers) else {
        return open_range(ByteRange::ALL).await;
    };

    let range = match wanted {
        WantedRange::At(range) => range,
        WantedRange::Last(length) => {
            let size = open_range(NO_BYTES).await?.download.metadata.size;
            ByteRange::new(size.unwrap_or(0).saturating_sub(length), length)
        }
    };
    let mut opened = open_range(range).await?;

    // A server may always send the whole instead, as it must here without a size to state.
    let size = opened.download.metadata.size;
    opened.part = size.map(|size| range.within(size));
    if opened.part.is_some() && opened.validators.allows_range(&request.headers) {
        return Ok(opened);
    }
    drop(opened);
    open_range(ByteRange::ALL).await
}

/// Returns `None` for a header that is absent or malformed, or that has several ranges. HTTP lets
/// a server ignore those. The parser of the `headers` crate needs the size first, which would cost
/// every range a second call.
fn wanted_range(headers: &HeaderMap) -> Option<WantedRange> {
    let value = headers.get(header::RANGE)?.to_str().ok()?;
    let (first, last) = value.strip_prefix("bytes=")?.trim().split_once('-')?;
    if first.is_empty() {
        return last.parse().ok().map(WantedRange::Last);
    }

    let offset: u64 = first.parse().ok()?;
    let length = match last {
        "" => None,
        _ => Some(
            last.parse::<u64>()
                .ok()?
                .checked_sub(offset)?
                .saturating_add(1),
        ),
    };
    Some(WantedRange::At(ByteRange { offset, length }))
}

/// Returns the headers that say what the resource is, whichever part of it is sent.
fn describe(uri: &Uri, metadata: &Metadata, validators: &Validators) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(MAX_HEADERS);
    for (name, value) in CONFINEMENT {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers.insert(header::CONTENT_TYPE, content_type(uri, metadata));

    if metadata.size.is_some() {
        headers.insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    }
    if let Some(etag) = &validators.etag {
        headers.typed_insert(etag.clone());
    }
    if let Some(modified) = validators.modified {
        headers.typed_insert(modified);
    }
    if let Some(modified) = metadata.modified {
        headers.insert(MODIFIED_MS, to_unix_millis(modified).into());
    }
    if metadata.executable {
        headers.insert(EXECUTABLE, HeaderValue::from_static("true"));
    }
    headers
}

/// Returns the store's media type if a header can hold it, and otherwise a guess from the name.
fn content_type(uri: &Uri, metadata: &Metadata) -> HeaderValue {
    if let Some(given) = &metadata.content_type
        && let Ok(value) = HeaderValue::from_str(given)
    {
        return value;
    }
    let guess = mime_guess::from_path(uri.as_path()).first_raw();
    HeaderValue::from_static(guess.unwrap_or("application/octet-stream"))
}

fn response(status: StatusCode, headers: HeaderMap, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(value: &str) -> Option<WantedRange> {
        let headers = HeaderMap::from_iter([(header::RANGE, value.parse().unwrap())]);
        wanted_range(&headers)
    }

    #[test]
    fn each_form_of_one_range_is_understood() {
        let at = |offset, length| Some(WantedRange::At(ByteRange { offset, length }));
        assert_eq!(parsed("bytes=2-4"), at(2, Some(3)));
        assert_eq!(parsed("bytes=2-"), at(2, None));
        assert_eq!(parsed("bytes=-5"), Some(WantedRange::Last(5)));
        assert_eq!(
            parsed("bytes=0-18446744073709551615"),
            at(0, Some(u64::MAX))
        );
    }

    #[test]
    fn any_other_range_is_ignored() {
        for value in [
            "bytes=4-2",
            "bytes=0-1,4-5",
            "bytes=-",
            "lines=1-2",
            "bytes=a-",
        ] {
            assert_eq!(parsed(value), None, "{value}");
        }
    }
}
