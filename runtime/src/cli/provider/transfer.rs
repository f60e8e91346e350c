//! Components to and from the network: https, and OCI registries in the Wasm artifact layout.

use futures_util::{Stream, StreamExt};
use oci_client::Reference;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::secrets::RegistryAuth;
use oci_wasm::{WasmClient, WasmConfig};
use url::Url;

use alcove_client::output;
use alcove_core::resource::{Error, Result};
use alcove_core::secure_url::secure_url;
use alcove_core::units::Size;
use alcove_sandbox::sha256;

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;

fn registry(text: &str) -> Result<(WasmClient, Reference, RegistryAuth)> {
    let text = text.strip_prefix("oci://").unwrap_or(text);
    let reference: Reference = text
        .parse()
        .map_err(|error| Error::invalid(format!("{text:?} is not REGISTRY/NAME:TAG: {error}")))?;
    let is_loopback =
        secure_url("the registry", &format!("http://{}", reference.registry())).is_ok();
    let protocol = ClientProtocol::HttpsExcept(
        is_loopback
            .then(|| reference.registry().to_owned())
            .into_iter()
            .collect(),
    );
    let config = ClientConfig {
        protocol,
        read_timeout: Some(PATIENCE),
        connect_timeout: Some(PATIENCE),
        ..ClientConfig::default()
    };
    let auth = match (
        std::env::var("ALCOVE_REGISTRY_USER"),
        std::env::var("ALCOVE_REGISTRY_PASSWORD"),
    ) {
        (Ok(user), Ok(password)) => RegistryAuth::Basic(user, password),
        _ => RegistryAuth::Anonymous,
    };
    Ok((
        WasmClient::new(oci_client::Client::new(config)),
        reference,
        auth,
    ))
}

fn failed(reference: &Reference, error: impl std::fmt::Display) -> Error {
    let cause = format!("{error:#}");
    let wants_login = ["not authorized", "unauthorized", "authentication"]
        .iter()
        .any(|words| cause.to_lowercase().contains(words));
    let advice = if wants_login {
        "; set ALCOVE_REGISTRY_USER and ALCOVE_REGISTRY_PASSWORD"
    } else {
        ""
    };
    Error::failed(format!(
        "the registry {} failed: {cause}{advice}",
        reference.registry()
    ))
}

/// Gives the command that installs it.
pub(super) async fn push(wasm: Vec<u8>, to: &str) -> Result<String> {
    let ((client, reference, auth), digest) = (registry(to)?, sha256(&wasm));
    let (config, layer) = WasmConfig::from_raw_component(wasm, None)
        .map_err(|error| Error::invalid(format!("{error:#}")))?;
    client
        .push(&reference, &auth, layer, config, None)
        .await
        .map_err(|error| failed(&reference, error))?;
    Ok(format!(
        "pushed; install it with: alcove provider add oci://{reference} --sha256 {digest}"
    ))
}

pub(super) async fn pull(from: &str, limit: Size) -> Result<Vec<u8>> {
    let (client, reference, auth) = registry(from)?;
    let (manifest, ..) = client
        .pull_manifest_and_config(&reference, &auth)
        .await
        .map_err(|error| failed(&reference, error))?;
    let layer = manifest
        .layers
        .first()
        .ok_or_else(|| failed(&reference, "the artifact is empty"))?;
    let blob = client
        .pull_blob_stream(&reference, layer)
        .await
        .map_err(|error| failed(&reference, error))?;
    let wasm = receive(blob.stream, layer.size.try_into().ok(), limit).await?;
    if layer.digest != format!("sha256:{}", sha256(&wasm)) {
        return Err(failed(
            &reference,
            "what it sent does not have its manifest's digest",
        ));
    }
    Ok(wasm)
}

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
            .read_timeout(PATIENCE)
            .connect_timeout(PATIENCE)
            .build()?;
        client.get(url).send().await?.error_for_status()
    };
    let response = fetch
        .await
        .map_err(|error| Error::caused_by(&error).context("the download failed"))?;
    let length = response.content_length();
    receive(response.bytes_stream(), length, limit).await
}

async fn receive<E: std::error::Error>(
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
