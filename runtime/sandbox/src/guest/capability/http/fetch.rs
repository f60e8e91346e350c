//! A GET whose body the host reads for a client, after the guest's call has ended.
//!
//! The request passes the same checks as one of `wasi:http`, and counts against
//! `limits.http_requests` until its head has arrived. Its body lasts for as long as the client
//! takes, so it counts against the caller's own `limits.http_streams` instead.

use alcove_core::resource::{ByteStream, Error, Result};
use alcove_core::sync::FairPermit;
use alcove_core::units::TimeSpan;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::header::{CONTENT_LENGTH, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use tokio::time::{timeout, timeout_at};
use wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS;

use super::grant::BodyReader;
use super::outgoing::Outgoing;
use super::request::{Sender, no_answer};
use crate::abi::streams::Response;
use crate::guest::data::Guest;
use crate::guest::open_streams::Source;

/// Sends a GET, and returns once the head of the response has arrived.
pub(crate) async fn fetch(
    guest: &mut Guest,
    url: &str,
    headers: &[(String, String)],
) -> Result<Response> {
    guest.check_room_for_stream()?;
    let request = Outgoing::from_parts(Method::GET, url, headers)?;
    let sender = Sender::new(
        guest.grants.clone(),
        guest.context.as_ref(),
        BodyReader::Host,
    );
    let permit = sender.open_stream()?;

    let origin = request.origin();
    let Ok(sent) = timeout_at(guest.import_deadline(), sender.send(request)).await else {
        return Err(no_answer(&guest.grants, &origin));
    };
    let (head, body) = sent?.into_parts();

    let stall = guest.grants.services.limits.stall;
    let source = Source {
        length: body_length(head.status, &head.headers),
        body: unless_stalled(body, stall, permit),
    };
    Ok(Response {
        status: head.status.as_u16(),
        headers: lower_headers(&head.headers),
        body: guest.add_source(source)?,
    })
}

fn body_length(status: StatusCode, headers: &HeaderMap) -> Option<u64> {
    if status == StatusCode::NO_CONTENT || status == StatusCode::NOT_MODIFIED {
        return Some(0);
    }
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Returns the body, which holds `permit` and fails once the server has sent nothing for `stall`.
fn unless_stalled(body: ByteStream, stall: TimeSpan, permit: FairPermit) -> ByteStream {
    stream::try_unfold((body, permit), move |(mut body, permit)| async move {
        let Ok(chunk) = timeout(stall.0, body.try_next()).await else {
            return Err(Error::timed_out(format!(
                "the provider's server sent nothing for {stall} (limits.stall)"
            )));
        };
        Ok(chunk?.map(|chunk| (chunk, (body, permit))))
    })
    .boxed()
}

fn lower_headers(headers: &HeaderMap) -> Vec<(String, String)> {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    headers
        .iter()
        .filter(|(name, _)| !DEFAULT_FORBIDDEN_HEADERS.contains(name))
        .map(|(name, value)| (name.to_string(), text(value)))
        .collect()
}
