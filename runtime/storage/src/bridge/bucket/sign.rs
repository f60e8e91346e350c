//! Adds a credential's proof to a request. The signatures are those of `object_store`.

use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use hyper::Method;
use hyper::header::CONTENT_LENGTH;
use object_store::aws::AwsAuthorizer;
use object_store::azure::{AzureAuthorizer, AzureCredential};
use object_store::client::HttpRequest;
use percent_encoding::percent_decode_str;

use super::Cloud;
use super::request::Request;
use crate::bridge::credential::Proof;

/// The version of Azure's REST API that requests ask for.
const AZURE_API_VERSION: &str = "2023-11-03";

/// The header in which Azure takes the URL of a copy's source.
pub(super) const AZURE_COPY_SOURCE: &str = "x-ms-copy-source";

/// The `strftime` format of a date in an HTTP header.
const HTTP_DATE_FORMAT: &str = "%a, %d %b %Y %H:%M:%S GMT";

/// The largest body that is signed on the caller's own thread. A signature hashes all of it.
const MAX_INLINE_SIGNED: usize = 64 * 1024;

/// Returns `request` as it is sent.
pub(super) async fn sign(
    request: &Request,
    cloud: &Cloud,
    proof: &Arc<Proof>,
) -> Result<reqwest::Request> {
    let request = request.clone();
    let cloud = cloud.clone();
    let proof = proof.clone();
    if request.body.len() <= MAX_INLINE_SIGNED {
        return sign_now(request, &cloud, &proof);
    }
    blocking(move || sign_now(request, &cloud, &proof)).await
}

fn sign_now(mut request: Request, cloud: &Cloud, proof: &Proof) -> Result<reqwest::Request> {
    if let Cloud::Azure = cloud {
        request = request.header("x-ms-version", AZURE_API_VERSION);
    }
    let body = request.body.clone();

    let signed = match (cloud, proof) {
        (Cloud::Azure | Cloud::Gcs, Proof::Bearer(token)) => {
            let now = jiff::Timestamp::now().strftime(HTTP_DATE_FORMAT);
            let request = request.header("date", now.to_string());
            to_http(request.header("authorization", format!("Bearer {token}")))?
        }
        (Cloud::Azure, Proof::AzureSas(sas)) => to_http(with_sas(request, sas))?,
        (Cloud::Azure, Proof::AzureKey { account, key }) => {
            let mut signed = to_http(request)?;
            AzureAuthorizer::new(&AzureCredential::AccessKey(key.clone()), account)
                .try_authorize(&mut signed)
                .map_err(Error::from_source)?;
            signed
        }
        (Cloud::S3 { region }, Proof::AwsKeys(keys)) => {
            let mut signed = to_http(request)?;
            AwsAuthorizer::new(&keys.to_credential(), "s3", region)
                .try_authorize(&mut signed, None)
                .map_err(Error::from_source)?;
            signed
        }
        _ => return Err(Error::invalid("the credential is one for another cloud")),
    };
    reqwest::Request::try_from(signed.map(|_| body)).map_err(|_| malformed())
}

/// Puts a shared access signature in the query, and in that of a copy's source.
fn with_sas(mut request: Request, sas: &str) -> Request {
    let separator = if request.url.contains('?') { '&' } else { '?' };
    request.url = format!("{}{separator}{sas}", request.url);
    if let Some(source) = request.headers.get_mut(AZURE_COPY_SOURCE) {
        *source = format!("{source}?{sas}");
    }
    request
}

fn to_http(request: Request) -> Result<HttpRequest> {
    let mut builder = hyper::Request::builder().uri(request.url);
    if matches!(request.method, Method::PUT | Method::POST) {
        builder = builder.header(CONTENT_LENGTH, request.body.len());
    }
    for (name, value) in request.headers {
        builder = builder.header(name, value);
    }
    let built = builder.method(request.method).body(request.body.into());
    built.map_err(|_| malformed())
}

/// The library's own error could quote the URL, and a signature in it.
fn malformed() -> Error {
    Error::failed("a request to the bucket of Homes cannot be put into HTTP")
}

/// Returns `text` without the secrets of `proof`, which a server may quote when it refuses them.
pub(super) fn redacted(text: &str, proof: &Proof) -> String {
    let mut secrets: Vec<String> = Vec::new();
    match proof {
        Proof::Bearer(token) => secrets.push(token.clone()),
        Proof::AwsKeys(keys) => {
            secrets.push(keys.access_key_id.clone());
            secrets.extend(keys.session_token.clone());
        }
        Proof::AzureSas(sas) => {
            for signature in sas.split('&').filter_map(|pair| pair.strip_prefix("sig=")) {
                secrets.push(signature.to_owned());
                secrets.push(percent_decode_str(signature).decode_utf8_lossy().into());
            }
        }
        // The key itself is never sent.
        Proof::AzureKey { .. } => {}
    }

    let mut text = text.to_owned();
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        text = text.replace(secret, "[secret]");
    }
    text
}
