use url::{Host, Url};

use crate::resource::{Error, Result};

/// Refuses a URL over which a secret, or code, would travel in the clear.
pub fn secure_url(what: &str, text: &str) -> Result<Url> {
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address == std::net::Ipv4Addr::LOCALHOST,
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let url = Url::parse(text)
        .ok()
        .filter(|url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url)));
    url.ok_or_else(|| {
        Error::invalid(format!(
            "{what} must be an https URL, or http to 127.0.0.1, ::1 or localhost"
        ))
    })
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
