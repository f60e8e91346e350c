//! Signs a guest's request with AWS Signature Version 4.

use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{Error, Result, Uri};
use alcove_core::sync::blocking;
use alcove_storage::credentials::{AwsKeys, SecretFile, is_header_safe};
use bytes::Bytes;
use object_store::aws::AwsAuthorizer;
use object_store::client::HttpRequest;
use percent_encoding::percent_decode_str;
use url::Url;

use super::echo::Secrets;
use super::outgoing::{MAX_GATHERED_BODY, Outgoing, Payload};

/// The one service that takes a body which is not signed.
const S3: &str = "s3";

/// The `auth.sigv4` of a granted origin.
pub(super) struct Signer {
    region: String,
    service: String,
    keys: Arc<SecretFile<AwsKeys>>,
}

impl Signer {
    /// Reads the keys for the first time. This blocks.
    pub fn open(region: &str, service: &str, key_file: &Path) -> Result<Self> {
        let is_name = |text: &str| !text.is_empty() && is_header_safe(text);
        if !is_name(region) || !is_name(service) {
            return Err(Error::invalid(
                "the region and the service of auth.sigv4 must be plain ASCII, and not empty",
            ));
        }
        Ok(Self {
            region: region.to_owned(),
            service: service.to_owned(),
            keys: SecretFile::open(key_file, AwsKeys::read)?,
        })
    }

    pub async fn sign(&self, request: &mut Outgoing, secrets: &mut Secrets) -> Result<()> {
        let is_s3 = self.service == S3;
        let signed_body = match &request.body {
            Payload::Whole(bytes) => Some(bytes.clone()),
            Payload::Streamed(_) if is_s3 => None,
            Payload::Streamed(_) => {
                return Err(Error::invalid(format!(
                    "a signed body may have {MAX_GATHERED_BODY}, and must be written without a \
                     pause"
                )));
            }
        };
        if is_s3 {
            encode_as_s3_does(&mut request.url);
        }

        let keys = self.keys.current().await?;
        secrets.add_unsent(&keys.secret_access_key);
        if let Some(token) = &keys.session_token {
            secrets.add_sent(token, token);
        }

        let signs_body = signed_body.is_some();
        let mut copy = copy_of(request, signed_body.unwrap_or_default())?;
        let region = self.region.clone();
        let service = self.service.clone();
        let signing = blocking(move || {
            AwsAuthorizer::new(&keys.to_credential(), &service, &region)
                .with_sign_payload(signs_body)
                .try_authorize(&mut copy, None)
                .map_err(Error::from_source)?;
            Ok(copy.into_parts().0.headers)
        });
        request.headers = signing.await?;
        Ok(())
    }
}

/// S3 checks the signature against the path as it would encode that itself.
fn encode_as_s3_does(url: &mut Url) {
    let encode = |name| {
        let name: Vec<u8> = percent_decode_str(name).collect();
        Uri::encode_path(&name).to_string().replace('/', "%2F")
    };
    let names: Vec<_> = url.path().split('/').map(encode).collect();
    url.set_path(&names.join("/"));
}

/// Returns the request as the signer takes it.
fn copy_of(request: &Outgoing, body: Bytes) -> Result<HttpRequest> {
    // The signer would panic on such a header.
    let mut values = request.headers.values();
    if values.any(|value| str::from_utf8(value.as_bytes()).is_err()) {
        return Err(Error::invalid("a header that is signed must be UTF-8"));
    }

    let mut copy = HttpRequest::new(body.into());
    *copy.method_mut() = request.method.clone();
    *copy.uri_mut() = request.url.as_str().parse().map_err(Error::invalid)?;
    *copy.headers_mut() = request.headers.clone();
    Ok(copy)
}
