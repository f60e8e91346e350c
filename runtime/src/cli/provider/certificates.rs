//! Lets a component be fetched on a system that has no CA certificates, such as a bare container.
//!
//! `oci-client` builds an HTTP client with the default settings beside the one that it is asked
//! for, and panics if that finds no certificate, even for a registry that speaks plain HTTP. No
//! setting of its own prevents that. So the certificates are supplied through the environment.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::IntoRawFd;
use std::{env, process};

use alcove_core::resource::{Error, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::fs::{MemfdFlags, memfd_create};
use url::Url;
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

/// The variables with which a user names the certificates to trust, in place of the system's.
const FILE_VARIABLE: &str = "SSL_CERT_FILE";
const DIRECTORY_VARIABLE: &str = "SSL_CERT_DIR";

/// Makes sure that an HTTP client for `url` can be built. If the system has no certificates, this
/// process trusts Mozilla's from now on. Call it before the command's first request.
pub(super) fn ensure_certificates(url: &Url) -> Result<()> {
    if reqwest::Client::builder().build().is_ok() {
        return Ok(());
    }

    // Whoever names their own certificates may well mean to trust no others.
    let is_set = |name| env::var_os(name).is_some();
    if url.scheme() == "https" && (is_set(FILE_VARIABLE) || is_set(DIRECTORY_VARIABLE)) {
        return Err(Error::invalid(format!(
            "{FILE_VARIABLE} and {DIRECTORY_VARIABLE} name no CA certificate: correct them, or \
             unset them"
        )));
    }

    let path = write_mozilla_certificates()
        .map_err(|error| Error::io("cannot set up the CA certificates", error))?;
    #[expect(
        unsafe_code,
        reason = "only a look-up of a name would read the environment without Rust's lock, and \
                  the command has made no request yet"
    )]
    unsafe {
        env::set_var(FILE_VARIABLE, path);
    }
    Ok(())
}

/// Writes the certificates to a file in memory that lasts as long as the process, and returns a
/// path to it that a child process can use too.
fn write_mozilla_certificates() -> io::Result<String> {
    let mut file = File::from(memfd_create("certificates", MemfdFlags::CLOEXEC)?);
    for certificate in TLS_SERVER_ROOT_CERTS {
        writeln!(file, "-----BEGIN CERTIFICATE-----")?;
        writeln!(file, "{}", BASE64_STANDARD.encode(certificate))?;
        writeln!(file, "-----END CERTIFICATE-----")?;
    }
    Ok(format!("/proc/{}/fd/{}", process::id(), file.into_raw_fd()))
}
