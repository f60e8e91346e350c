//! Downloads a component over https.

use std::error::Error as StdError;
use std::pin::pin;
use std::time::Duration;

use alcove_client::output;
use alcove_core::resource::{Error, Reason, Result};
use alcove_core::secure_url::secure_url;
use alcove_core::units::Size;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Client, Response};
use url::Url;

use super::certificates::ensure_certificates;

/// The longest wait to connect, and for each read.
pub(super) const NETWORK_TIMEOUT: Duration = Duration::from_secs(30);

/// The most redirects that are followed, so that a loop of them ends.
const MAX_REDIRECTS: usize = 5;

/// Returns the component at `url`, which may be at most `limit` long.
pub(super) async fn download(url: &str, limit: Size) -> Result<Vec<u8>> {
    let url = secure_url("the source", url)?;
    ensure_certificates(&url)?;
    let response = get(url)
        .await
        .map_err(|error| Error::caused_by(&error).context("the download failed"))?;

    let length = response.content_length();
    receive(response.bytes_stream(), length, limit).await
}

/// Sends the request. A response with an error status counts as a failure.
async fn get(url: Url) -> reqwest::Result<Response> {
    let client = Client::builder()
        .redirect(Policy::custom(follow_if_secure))
        .read_timeout(NETWORK_TIMEOUT)
        .connect_timeout(NETWORK_TIMEOUT)
        .build()?;
    client.get(url).send().await?.error_for_status()
}

fn follow_if_secure(redirect: Attempt<'_>) -> Action {
    if redirect.previous().len() <= MAX_REDIRECTS && redirect.url().scheme() == "https" {
        redirect.follow()
    } else {
        redirect.error("it redirects too often, or not to https")
    }
}

/// Collects a component's chunks while it shows a progress bar, and fails once they pass `limit`.
///
/// `expected_length` is only the sender's claim, so it sizes the bar and nothing else.
pub(super) async fn receive<E: StdError>(
    chunks: impl Stream<Item = Result<Bytes, E>>,
    expected_length: Option<u64>,
    limit: Size,
) -> Result<Vec<u8>> {
    let mut chunks = pin!(chunks);
    let mut wasm = Vec::new();
    let progress = output::progress(expected_length.unwrap_or(0), "{bytes}/{total_bytes}");

    while let Some(chunk) = chunks.next().await {
        let chunk =
            chunk.map_err(|error| Error::caused_by(&error).context("the download broke off"))?;
        wasm.extend_from_slice(&chunk);
        if wasm.len() > limit.bytes() {
            let message = format!("it is larger than {limit} (limits.component)");
            return Err(Error::invalid(message).with_reason(Reason::TooLarge));
        }
        progress.set_position(wasm.len() as u64);
    }
    Ok(wasm)
}
