//! The WebSocket under the official client.
//!
//! It does two things that the official transport does not. It sends requests that are made
//! together in one system call, and it ends the connection to a host that has gone silent.

use std::fmt::Display;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ahp::{Transport, TransportError, TransportMessage};
use alcove_core::resource::{Error, Result};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Interval, MissedTickBehavior, interval, timeout};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, client_async_tls_with_config};
use tokio_util::sync::{CancellationToken, DropGuard};
use tungstenite::Message;
use tungstenite::http::StatusCode;
use tungstenite::protocol::WebSocketConfig;
use url::Url;

use super::{CONNECT_TIMEOUT, long_results};
use crate::endpoint::token_in_query;

/// The number of silent checks after which the host is pinged.
const CHECKS_BEFORE_PING: u32 = 2;

/// The number of silent checks after which the host counts as gone. Silence is counted in checks and
/// not by the clock, so that the time for which this program was suspended does not count.
const MAX_SILENT_CHECKS: u32 = 9;

/// The most bytes in one read. `tungstenite` clears this many before each, however short it is.
const READ_BUFFER_BYTES: usize = 32 * 1024;

type WebSocket = WebSocketStream<MaybeTlsStream<WatchedStream>>;

pub(super) struct Socket {
    websocket: WebSocket,
    /// Whether messages wait in the buffer.
    needs_flush: bool,
    checks: Interval,
    signs_of_life: SignsOfLife,
    silent_checks: u32,
    _closed: DropGuard,
}

impl Socket {
    /// Connects to `url`. The token `closed` is cancelled once the connection has ended.
    pub async fn open(url: &Url, max_silence: Duration, closed: CancellationToken) -> Result<Self> {
        let signs_of_life = SignsOfLife::default();
        let connecting = timeout(CONNECT_TIMEOUT, connect(url, signs_of_life.clone()));

        // The URL may hold the token, so an error names only the origin and keeps no source.
        let origin = url.origin().ascii_serialization();
        let websocket = match connecting.await {
            Ok(Ok(websocket)) => websocket,
            Ok(Err(tungstenite::Error::Http(response)))
                if response.status() == StatusCode::UNAUTHORIZED =>
            {
                return Err(unauthorized(url));
            }
            Ok(Err(tungstenite::Error::Http(response)))
                if response.status() == StatusCode::SERVICE_UNAVAILABLE =>
            {
                let body = response.body().as_deref().unwrap_or_default();
                let cause = String::from_utf8_lossy(body);
                return Err(Error::failed(format!(
                    "{origin} cannot serve at present (503): {}",
                    cause.trim()
                )));
            }
            Ok(Err(tungstenite::Error::Io(error))) => return Err(cannot_reach(url, error)),
            Ok(Err(error)) => return Err(cannot_reach(url, error)),
            Err(_) => return Err(Error::timed_out(format!("{origin} does not answer"))),
        };

        let mut checks = interval(max_silence / MAX_SILENT_CHECKS);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            websocket,
            needs_flush: false,
            checks,
            signs_of_life,
            silent_checks: 0,
            _closed: closed.drop_guard(),
        })
    }

    /// Fails once the host has been silent for too long.
    fn poll_checks(&mut self, cx: &mut Context<'_>) -> Result<(), TransportError> {
        while self.checks.poll_tick(cx).is_ready() {
            if self.signs_of_life.take() {
                self.silent_checks = 0;
                continue;
            }
            self.silent_checks += 1;
            if self.silent_checks >= MAX_SILENT_CHECKS {
                return Err(TransportError::Io("the host has gone silent".to_owned()));
            }
            if self.silent_checks >= CHECKS_BEFORE_PING
                && let Poll::Ready(Ok(())) = self.websocket.poll_ready_unpin(cx)
            {
                let ping = Message::Ping(Bytes::new());
                self.websocket.start_send_unpin(ping).map_err(broken)?;
                self.needs_flush = true;
            }
        }
        Ok(())
    }

    fn poll_message(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<TransportMessage>, TransportError>> {
        self.poll_checks(cx)?;
        if self.needs_flush
            && self
                .websocket
                .poll_flush_unpin(cx)
                .map_err(broken)?
                .is_ready()
        {
            self.needs_flush = false;
        }
        loop {
            let message = ready!(self.websocket.poll_next_unpin(cx));
            let message = match message.transpose().map_err(broken)? {
                Some(Message::Text(text)) => Some(long_results::wrap(&text)),
                Some(Message::Binary(data)) => Some(TransportMessage::Binary(data.into())),
                Some(Message::Close(_)) | None => None,
                Some(_) => continue,
            };
            return Poll::Ready(Ok(message));
        }
    }
}

impl Transport for Socket {
    /// Puts a message in the buffer. The client calls [`Self::recv`] whenever it has no more to
    /// send, which empties the buffer.
    async fn send(&mut self, message: TransportMessage) -> Result<(), TransportError> {
        let message = match message {
            TransportMessage::Text(text) => Message::text(text),
            TransportMessage::Binary(data) => Message::binary(data),
            TransportMessage::Parsed(parsed) => {
                Message::text(serde_json::to_string(&parsed).map_err(broken)?)
            }
        };
        poll_fn(|cx| {
            self.poll_checks(cx)?;
            self.websocket.poll_ready_unpin(cx).map_err(broken)
        })
        .await?;
        self.needs_flush = true;
        self.websocket.start_send_unpin(message).map_err(broken)
    }

    async fn recv(&mut self) -> Result<Option<TransportMessage>, TransportError> {
        if self.needs_flush {
            // If the client has another message ready, it drops this call and sends that first.
            tokio::task::yield_now().await;
        }
        poll_fn(|cx| self.poll_message(cx)).await
    }

    async fn close(&mut self) -> Result<(), TransportError> {
        self.websocket.close(None).await.map_err(broken)
    }
}

/// Returns the error for a host that takes no connection. It names only the origin of `url`.
pub(crate) fn cannot_reach(url: &Url, cause: impl Display) -> Error {
    let origin = url.origin().ascii_serialization();
    Error::failed(format!(
        "cannot reach {origin}: {cause}; is `alcove serve` running?"
    ))
}

/// Returns the error for a 401. The host does not say what is wrong with a token, so this names
/// each cause.
fn unauthorized(url: &Url) -> Error {
    let origin = url.origin().ascii_serialization();
    Error::sign_in(match token_in_query(url) {
        Some(_) => {
            format!("{origin} refused the token (401): it is wrong, has expired or was revoked")
        }
        None => format!("{origin} wants a token (401): give one with --token-file or ALCOVE_TOKEN"),
    })
}

fn broken(error: impl ToString) -> TransportError {
    TransportError::Io(error.to_string())
}

async fn connect(url: &Url, signs_of_life: SignsOfLife) -> tungstenite::Result<WebSocket> {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    let tcp = TcpStream::connect(format!("{host}:{port}")).await?;
    tcp.set_nodelay(true)?;

    let stream = WatchedStream {
        tcp,
        signs_of_life,
        was_full: false,
    };
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_message_size(None)
        .max_frame_size(None);
    let connecting = client_async_tls_with_config(url.as_str(), stream, Some(config), None);
    let (websocket, _response) = connecting.await?;
    Ok(websocket)
}

/// Whether the host has sent or taken any bytes since the last check.
#[derive(Clone, Default)]
struct SignsOfLife(Arc<AtomicBool>);

impl SignsOfLife {
    fn note(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

/// A stream that notes signs of life byte by byte, since one message may take minutes to pass.
struct WatchedStream {
    tcp: TcpStream,
    signs_of_life: SignsOfLife,
    /// Whether the last write had to wait. Only a write that follows such a one shows that the host
    /// takes bytes; any other may just have filled the kernel's buffer.
    was_full: bool,
}

impl AsyncRead for WatchedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.tcp).poll_read(cx, buffer))?;
        self.signs_of_life.note();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for WatchedStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.tcp).poll_write(cx, data);
        if self.was_full && written.is_ready() {
            self.signs_of_life.note();
        }
        self.was_full = written.is_pending();
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(cx)
    }
}
