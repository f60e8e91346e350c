//! The HTTP client that carries secrets, both to a bucket and to a credential's issuer.

use std::path::Path;
use std::time::Duration;

use alcove_core::fs::read_text;
use alcove_core::resource::{Error, Result};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder};
use url::Url;

/// The longest wait for a connection, so that a server that is out of reach shows quickly.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns a client that follows no redirect and uses no proxy. Its user bounds each request.
///
/// With `ca_file` it trusts those certificates beside the system's.
#[cfg(feature = "files-bridge")]
pub(crate) fn http_client(ca_file: Option<&Path>) -> Result<Client> {
    client_builder(ca_file)?.build().map_err(Error::from_source)
}

/// Returns the same kind of client, for `url` alone. For plain HTTP it needs no certificate on the
/// system.
pub(super) fn http_client_for(url: &Url, ca_file: Option<&Path>) -> Result<Client> {
    let mut builder = client_builder(ca_file)?;
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(Error::from_source)
}

fn client_builder(ca_file: Option<&Path>) -> Result<ClientBuilder> {
    let mut builder = Client::builder()
        .no_proxy()
        .redirect(Policy::none())
        // In HTTP/2, the downloads of slow readers would use up a shared connection's window.
        .http1_only()
        .connect_timeout(CONNECT_TIMEOUT);
    if let Some(file) = ca_file {
        builder = builder.tls_certs_merge(read_certificates(file)?);
    }
    Ok(builder)
}

/// Reads a file of PEM certificates, which must hold at least one.
pub fn read_certificates(file: &Path) -> Result<Vec<Certificate>> {
    let pem = read_text(file)?;
    match Certificate::from_pem_bundle(pem.as_bytes()) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(Error::invalid(format!(
            "{} holds no PEM certificate",
            file.display()
        ))),
    }
}

/// Whether `text` can be sent in a header. `object_store` panics on a secret that cannot.
pub fn is_header_safe(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}
