//! Accepting sockets, with or without TLS.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use alcove_core::fs::read_text;
use alcove_core::resource::{Error, Limits, Result};

/// Sockets that are not yet WebSockets, beyond the limit on those that are. It lets a refusal be sent.
const SPARE_SOCKETS: usize = 256;
/// A socket is closed after this many stalls' time unless it has become a WebSocket, since a client
/// that never reads its answer would keep it for ever.
const STALLS: u32 = 4;
/// A peer that vanished without a word would otherwise keep its place and its watches for ever.
const KEEPALIVE: Duration = Duration::from_secs(60);

pub(crate) fn tls_acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let no_pem =
        |file: &Path, what: &str| Error::invalid(format!("{} holds no PEM {what}", file.display()));
    let chain = CertificateDer::pem_slice_iter(read_text(certificate)?.as_bytes())
        .collect::<Result<Vec<_>, _>>();
    let chain = chain
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| no_pem(certificate, "certificate"))?;
    let secret = PrivateKeyDer::from_pem_slice(read_text(key)?.as_bytes())
        .map_err(|_| no_pem(key, "private key"))?;
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, secret));
    Ok(Arc::new(config.map_err(|error| {
        Error::invalid(format!(
            "{} does not go with {}: {error}",
            key.display(),
            certificate.display()
        ))
    })?)
    .into())
}

/// Never returns.
pub(crate) async fn listen(
    listener: TcpListener,
    router: Router,
    tls: Option<TlsAcceptor>,
    limits: Limits,
) {
    let (stall, places) = (
        limits.stall.0,
        limits
            .connections
            .saturating_add(SPARE_SOCKETS)
            .min(Semaphore::MAX_PERMITS),
    );
    let places = Arc::new(Semaphore::new(places));
    while let Ok(place) = places.clone().acquire_owned().await {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                // Out of descriptors, most likely, which passes.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let (router, tls) = (router.clone(), tls.clone());
        let _ = socket.set_nodelay(true);
        let _ = sockopt::set_socket_keepalive(&socket, true)
            .and_then(|()| sockopt::set_tcp_keepidle(&socket, KEEPALIVE))
            .and_then(|()| sockopt::set_tcp_keepintvl(&socket, KEEPALIVE / 4));
        tokio::spawn(async move {
            let _place = place;
            match tls {
                None => speak_http(socket, router, stall).await,
                Some(tls) => {
                    if let Ok(Ok(socket)) = timeout(stall, tls.accept(socket)).await {
                        speak_http(socket, router, stall).await;
                    }
                }
            }
        });
    }
}

async fn speak_http(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    stall: Duration,
) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(stall)
        .max_buf_size(64 * 1024);
    let mut connection = std::pin::pin!(
        http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router))
            .with_upgrades()
    );
    if timeout(stall * STALLS, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(stall * STALLS, connection).await;
    }
}
