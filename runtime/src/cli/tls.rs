//! The daemon's certificate and its key.

use std::path::Path;
use std::sync::Arc;

use alcove_core::fs::read_text;
use alcove_core::resource::{Error, Result};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::client::verify_server_name;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{self, ServerConfig};

/// What the daemon needs in order to serve `wss://`.
pub(super) struct Tls {
    pub acceptor: TlsAcceptor,
    /// The first of the chain, which is the daemon's own.
    certificate: CertificateDer<'static>,
}

impl Tls {
    /// Reads the certificate chain and the private key from two PEM files.
    pub fn read(certificate_file: &Path, key_file: &Path) -> Result<Self> {
        let chain = read_certificate_chain(certificate_file)?;
        let certificate = chain[0].clone();
        let key = read_private_key(key_file)?;

        let config = tls_config(chain, key).map_err(|error| {
            let key_file = key_file.display();
            let certificate_file = certificate_file.display();
            let message = format!("{key_file} does not go with {certificate_file}: {error}");
            Error::invalid(message).with_source(error)
        })?;
        Ok(Self {
            acceptor: TlsAcceptor::from(Arc::new(config)),
            certificate,
        })
    }

    /// Whether the certificate is for `host`, which is a name or an IP address.
    pub fn is_for(&self, host: &str) -> bool {
        let Ok(name) = ServerName::try_from(host) else {
            return false;
        };
        ParsedCertificate::try_from(&self.certificate)
            .is_ok_and(|certificate| verify_server_name(&certificate, &name).is_ok())
    }
}

/// The chain that it returns is not empty.
fn read_certificate_chain(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = read_text(file)?;
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    match chain {
        Ok(chain) if !chain.is_empty() => Ok(chain),
        _ => Err(missing_pem(file, "certificate")),
    }
}

fn read_private_key(file: &Path) -> Result<PrivateKeyDer<'static>> {
    let pem = read_text(file)?;
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| missing_pem(file, "private key"))
}

fn missing_pem(file: &Path, what: &str) -> Error {
    Error::invalid(format!("{} holds no PEM {what}", file.display()))
}

fn tls_config(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<ServerConfig, rustls::Error> {
    ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
}
