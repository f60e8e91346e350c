//! Downloads a component over https.

use std::time::Duration;

use alcove_client::output;
use alcove_core::resource::{Error, Result};
use alcove_core::secure_url::secure_url;
use alcove_core::units::Size;
use futures_util::{Stream, StreamExt};
use url::Url;

/// The longest wait to connect, and for each read.
pub(super) const NETWORK_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;

pub(super) async fn download(from: &str, limit: Size) -> Result<Vec<u8>> {
    let url: Url = secure_url("the source", from)?;
    let stays_secure = reqwest::redirect::Policy::custom(|next| {
        if next.previous().len() <= MAX_REDIRECTS && next.url().scheme() == "https" {
            next.follow()
        } else {
            next.error("it redirects too often, or not to https")
        }
    });
    let fetch = async {
        let client = reqwest::Client::builder()
            .redirect(stays_secure)
            .read_timeout(NETWORK_TIMEOUT)
            .connect_timeout(NETWORK_TIMEOUT)
            .build()?;
        client.get(url).send().await?.error_for_status()
    };
    let response = fetch
        .await
        .map_err(|error| Error::caused_by(&error).context("the download failed"))?;
    let length = response.content_length();
    receive(response.bytes_stream(), length, limit).await
}

pub(super) async fn receive<E: std::error::Error>(
    pieces: impl Stream<Item = Result<bytes::Bytes, E>>,
    length: Option<u64>,
    limit: Size,
) -> Result<Vec<u8>> {
    let (mut pieces, mut wasm, progress) = (
        std::pin::pin!(pieces),
        Vec::new(),
        output::progress(length.unwrap_or(0), "{bytes}/{total_bytes}"),
    );
    while let Some(piece) = pieces.next().await {
        wasm.extend_from_slice(
            &piece.map_err(|error| Error::caused_by(&error).context("the download broke off"))?,
        );
        if wasm.len() > limit.bytes() {
            return Err(Error::invalid(format!(
                "it is larger than {limit} (limits.component)"
            )));
        }
        progress.set_position(wasm.len() as u64);
    }
    Ok(wasm)
}
