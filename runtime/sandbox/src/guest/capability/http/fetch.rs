//! A GET whose body the host reads for a client, after the guest's call has ended.
//!
//! The request passes the same checks as one of `wasi:http`, and counts against
//! `limits.http_requests` until its head has arrived. Its body lasts for as long as the client
//! takes, so it counts against the caller's own `limits.http_streams` instead.

use alcove_core::resource::{ByteStream, Error, Result};
use alcove_core::sync::FairPermit;
use alcove_core::units::TimeSpan;
use futures_util::{StreamExt, stream};
use hyper::header::{CONTENT_LENGTH, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method};
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;
use wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS;

use super::grant::BodyReader;
use super::request::{MAX_HEADER_BYTES, prepare, report_private_address};
use crate::abi::streams::Response;
use crate::guest::data::Guest;
use crate::guest::grants::PluginGrants;
use crate::guest::open_streams::Source;

/// The bytes that a header is taken to cost besides its text, so that empty ones are not free.
const HEADER_OVERHEAD: usize = 32;

/// Sends a GET, and returns once the head of the response has arrived.
pub(crate) async fn fetch(
    guest: &mut Guest,
    url: &str,
    headers: &[(String, String)],
) -> Result<Response> {
    guest.check_room_for_stream()?;
    check_head_size(url, headers)?;
    let url = Url::parse(url).map_err(|error| Error::invalid(format!("bad URL: {error}")))?;
    let headers = lift_headers(headers)?;
    let permit = open_stream(guest)?;

    // A name's look-up cannot be cancelled, so the request keeps its permit in a task of its own.
    let grants = guest.grants.clone();
    let origin = url.origin().ascii_serialization();
    let deadline = Instant::now() + grants.limits.timeout.0;
    let sending = tokio::spawn(async move { send(&grants, url, headers, deadline).await });
    let Ok(Ok(sent)) = timeout_at(guest.import_deadline(), sending).await else {
        return Err(no_answer(&guest.grants, &origin));
    };
    let response = sent?;

    let status = response.status().as_u16();
    let headers = lower_headers(response.headers());
    let stall = guest.grants.services.limits.stall;
    let source = Source {
        length: response.content_length(),
        body: body_of(response, stall, permit),
    };
    Ok(Response {
        status,
        headers,
        body: guest.add_source(source)?,
    })
}

fn open_stream(guest: &Guest) -> Result<FairPermit> {
    let grants = &guest.grants;
    let context = guest.context.as_ref();
    let person = context.map_or("", |context| context.caller.fairness_key());
    grants.states.http.try_open_stream(person).ok_or_else(|| {
        Error::busy(format!(
            "the {}: provider has {} downloads open for you (limits.http_streams)",
            grants.name, grants.limits.http_streams
        ))
    })
}

async fn send(
    grants: &PluginGrants,
    url: Url,
    headers: HeaderMap,
    deadline: Instant,
) -> Result<reqwest::Response> {
    let origin = url.origin().ascii_serialization();
    let prepared = prepare(grants, Method::GET, url, headers, BodyReader::Host).await?;
    let _permit = prepared.permit;

    let Ok(sent) = timeout_at(deadline, prepared.request.send()).await else {
        return Err(no_answer(grants, &origin));
    };
    sent.map_err(|error| {
        if report_private_address(grants, &origin, &error) {
            return Error::denied(format!("{origin} resolves to a private address"));
        }
        Error::from_source(error.without_url()).context(origin)
    })
}

fn no_answer(grants: &PluginGrants, origin: &str) -> Error {
    let limit = grants.limits.timeout;
    Error::timed_out(format!(
        "{origin} did not answer within {limit} (limits.timeout)"
    ))
}

/// Returns the body, which holds `permit` and fails once the server has sent nothing for `stall`.
fn body_of(response: reqwest::Response, stall: TimeSpan, permit: FairPermit) -> ByteStream {
    stream::try_unfold(
        (response, permit),
        move |(mut response, permit)| async move {
            let Ok(chunk) = timeout(stall.0, response.chunk()).await else {
                return Err(Error::timed_out(format!(
                    "the provider's server sent nothing for {stall} (limits.stall)"
                )));
            };
            let chunk = chunk.map_err(|error| Error::from_source(error.without_url()))?;
            Ok(chunk.map(|chunk| (chunk, (response, permit))))
        },
    )
    .boxed()
}

fn check_head_size(url: &str, headers: &[(String, String)]) -> Result<()> {
    let cost = |(name, value): &(String, String)| name.len() + value.len() + HEADER_OVERHEAD;
    if url.len() + headers.iter().map(cost).sum::<usize>() > MAX_HEADER_BYTES {
        return Err(Error::invalid(format!(
            "a request's URL and headers may have {MAX_HEADER_BYTES} bytes"
        )));
    }
    Ok(())
}

fn lift_headers(headers: &[(String, String)]) -> Result<HeaderMap> {
    let mut lifted = HeaderMap::new();
    for (text, value) in headers {
        let refusal = || Error::invalid(format!("the header {text:?} is malformed or forbidden"));
        let name = HeaderName::try_from(text).map_err(|_| refusal())?;
        let value = HeaderValue::try_from(value).map_err(|_| refusal())?;

        // The server would take the start of the next request for the body that a length promises.
        if DEFAULT_FORBIDDEN_HEADERS.contains(&name) || name == CONTENT_LENGTH {
            return Err(refusal());
        }
        lifted.append(name, value);
    }
    Ok(lifted)
}

fn lower_headers(headers: &HeaderMap) -> Vec<(String, String)> {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    headers
        .iter()
        .filter(|(name, _)| !DEFAULT_FORBIDDEN_HEADERS.contains(name))
        .map(|(name, value)| (name.to_string(), text(value)))
        .collect()
}
