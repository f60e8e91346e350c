//! Accepts sockets and serves HTTP on them, with or without TLS.
//!
//! The limit here on the number of sockets holds until a socket has become a WebSocket. From then
//! on the host's own limit on connections applies to it. A socket may last for any time, as long as
//! it does not stall.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::Limits;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::socket::Socket;

/// How many more sockets may be speaking HTTP than `limits.connections` allows WebSockets. The
/// margin lets a refusal be sent.
const SPARE_SOCKETS: usize = 256;

/// The size of a socket's HTTP buffer, which bounds the memory that a request's headers can take.
const MAX_HTTP_BUFFER: usize = 64 * 1024;

/// How long a socket is idle before TCP probes its peer. A peer that vanished without closing would
/// otherwise keep its connection and its watches for ever.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);

/// The time between one probe and the next.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);

/// The pause after a failed accept, so that a lasting failure does not make the loop spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Accepts sockets, and serves `router` on each in a task of its own. It never returns.
pub(super) async fn listen(
    listener: TcpListener,
    router: Router,
    tls: Option<TlsAcceptor>,
    limits: Limits,
) {
    let stall_timeout = limits.stall.0;
    let max_sockets = limits.connections.saturating_add(SPARE_SOCKETS);
    let permits = Arc::new(Semaphore::new(max_sockets.min(Semaphore::MAX_PERMITS)));

    while let Ok(permit) = permits.clone().acquire_owned().await {
        let socket = match listener.accept().await {
            Ok((socket, _peer)) => socket,
            Err(error) => {
                // The likeliest cause is a lack of file descriptors, which passes.
                tracing::warn!("cannot accept a connection: {error}");
                sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            }
        };
        let _ = socket.set_nodelay(true);
        let _ = enable_keepalive(&socket);

        let router = router.clone();
        let tls = tls.clone();
        tokio::spawn(async move {
            let _permit = permit;
            serve_socket(socket, router, tls, stall_timeout).await;
        });
    }
}

fn enable_keepalive(socket: &TcpStream) -> rustix::io::Result<()> {
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, KEEPALIVE_IDLE)?;
    sockopt::set_tcp_keepintvl(socket, KEEPALIVE_INTERVAL)
}

/// Serves HTTP on a socket, after a TLS handshake if there is an acceptor.
async fn serve_socket(
    socket: TcpStream,
    router: Router,
    tls: Option<TlsAcceptor>,
    stall_timeout: Duration,
) {
    // A socket outlives this function only as a WebSocket.
    let upgraded = CancellationToken::new();
    let _cancel_on_return = upgraded.clone().drop_guard();
    let socket = Socket::new(socket, stall_timeout, upgraded);

    let Some(tls) = tls else {
        return serve_http(socket, router, stall_timeout).await;
    };
    if let Ok(Ok(stream)) = timeout(stall_timeout, tls.accept(socket)).await {
        serve_http(stream, router, stall_timeout).await;
    }
}

/// Returns once the stream has closed, has become a WebSocket, or has stalled.
async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    stall_timeout: Duration,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(stall_timeout)
        .max_buf_size(MAX_HTTP_BUFFER);
    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let _ = connection.with_upgrades().await;
}
