//! Checks that a URL is safe to send a secret to, or to fetch code from.

use std::net::Ipv4Addr;

use url::{Host, Url};

use crate::resource::{Error, Result};

/// Parses a URL, and refuses one whose traffic would cross a network unencrypted.
///
/// The refusal calls the URL `subject` and does not quote it.
pub fn secure_url(subject: &str, text: &str) -> Result<Url> {
    let refusal = || {
        Error::invalid(format!(
            "{subject} must be an https URL, or http to 127.0.0.1, ::1 or localhost"
        ))
    };

    let url = Url::parse(text).map_err(|error| refusal().with_source(error))?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        _ => Err(refusal()),
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address == Ipv4Addr::LOCALHOST,
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_goes_only_to_loopback() {
        for url in [
            "https://a.invalid/r",
            "http://127.0.0.1:1/r",
            "http://[::1]/r",
            "http://LOCALHOST/r",
        ] {
            assert!(secure_url("it", url).is_ok(), "{url}");
        }
        for url in [
            "http://a.invalid",
            "http://127.0.0.1.a.invalid",
            "http://localhost@a.invalid",
            "ftp://localhost",
            "r",
        ] {
            assert!(secure_url("it", url).is_err(), "{url}");
        }
    }
}
