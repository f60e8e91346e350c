//! Where the daemon listens, and whether with TLS. A flag wins over the config's key.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use alcove_core::resource::{Error, Result};
use clap::Args;
use tokio::net::{TcpListener, TcpSocket, lookup_host};

use super::config::Config;
use super::tls::Tls;

const DEFAULT_HOST: &str = "127.0.0.1";

/// It is also where `alcovectl` looks when no daemon has recorded an address.
const DEFAULT_PORT: u16 = 9187;

/// The most connections that may wait to be accepted. Many clients may reconnect all at once.
const BACKLOG: u32 = 4096;

// The flags of `alcove serve` that say where it listens.
#[derive(Args)]
pub(super) struct EndpointFlags {
    /// The address to listen on [default: the config's, or 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// 0 takes any free port [default: the config's, or 9187]
    #[arg(long)]
    port: Option<u16>,
    /// Serve wss:// with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
}

/// What the flags and the config say together.
pub(super) struct Endpoint {
    host: String,
    port: u16,
    pub tls: Option<Tls>,
}

impl Endpoint {
    /// Reads the certificate and its key, if there are any.
    pub fn new(flags: &EndpointFlags, config: &Config) -> Result<Self> {
        let certificate = flags.tls_cert.as_ref().or(config.tls_cert.as_ref());
        let key = flags.tls_key.as_ref().or(config.tls_key.as_ref());
        let tls = match (certificate, key) {
            (Some(certificate), Some(key)) => Some(Tls::read(certificate, key)?),
            _ => None,
        };

        let host = flags.host.as_deref().or(config.host.as_deref());
        Ok(Self {
            host: host.unwrap_or(DEFAULT_HOST).to_owned(),
            port: flags.port.or(config.port).unwrap_or(DEFAULT_PORT),
            tls,
        })
    }

    /// Returns the scheme of the daemon's URL.
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "wss" } else { "ws" }
    }

    pub async fn bind(&self) -> Result<TcpListener> {
        self.bind_first_address().await.map_err(|error| {
            let Self { host, port, .. } = self;
            let message =
                format!("cannot listen on {host}:{port}: {error}; choose another --host or --port");
            Error::failed(message).with_source(error)
        })
    }

    /// Listens on the first address that the host resolves to.
    async fn bind_first_address(&self) -> io::Result<TcpListener> {
        let mut addresses = lookup_host((self.host.as_str(), self.port)).await?;
        let address = addresses.next().ok_or(io::ErrorKind::AddrNotAvailable)?;

        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;

        if !address.ip().is_loopback() && self.tls.is_none() {
            tracing::warn!(
                "listening beyond loopback without TLS, so tokens and files travel in the clear: \
                 set tls_cert and tls_key in the config, or use --tls-cert and --tls-key"
            );
        }
        socket.listen(BACKLOG)
    }

    /// Returns the `HOST:PORT` at which a client on this machine reaches the address `bound`.
    ///
    /// A client checks the certificate against that host. So if the certificate is not for the IP
    /// address, this takes a name for it that the certificate does have.
    pub fn local_address(&self, mut bound: SocketAddr) -> String {
        if bound.ip().is_unspecified() {
            bound.set_ip(Ipv4Addr::LOCALHOST.into());
        }

        if let Some(tls) = &self.tls
            && !tls.is_for(&bound.ip().to_string())
        {
            let loopback = bound.ip().is_loopback().then_some("localhost");
            let mut names = [self.host.as_str()].into_iter().chain(loopback);
            if let Some(name) = names.find(|name| tls.is_for(name)) {
                return format!("{name}:{}", bound.port());
            }
        }
        bound.to_string()
    }
}
