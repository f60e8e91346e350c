//! An accepted socket, which is given up once its peer stops taking what is sent.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::sync::CancellationToken;

/// How many times a blocked write is tried within the stall timeout.
///
/// The kernel reports a socket as writable only once a third of its buffer is free, and that buffer
/// may hold megabytes. A slow reader would look stalled, so the write is also tried unasked.
const TRIES_PER_STALL: u32 = 4;

/// How long a closing socket still takes what its peer sends. Closing with unread bytes resets the
/// connection, and a client in the middle of an upload would then never see why it was refused.
const LINGER: Duration = Duration::from_secs(2);

pub(super) struct Socket {
    stream: TcpStream,
    stall_timeout: Duration,
    /// It is cancelled once the socket has become a WebSocket, which has its own way to close.
    upgraded: CancellationToken,
    /// It is set while a write waits for the peer.
    blocked: Option<BlockedWrite>,
    /// It is set once the socket has been closed for writing.
    lingering: Option<Pin<Box<Sleep>>>,
}

struct BlockedWrite {
    next_try: Pin<Box<Sleep>>,
    tries: u32,
}

impl Socket {
    pub fn new(stream: TcpStream, stall_timeout: Duration, upgraded: CancellationToken) -> Self {
        Self {
            stream,
            stall_timeout,
            upgraded,
            blocked: None,
            lingering: None,
        }
    }

    /// Tries a blocked write at intervals, and fails it if the peer has made no room in time.
    fn poll_blocked(&mut self, cx: &mut Context, data: &[IoSlice]) -> Poll<io::Result<usize>> {
        let interval = self.stall_timeout / TRIES_PER_STALL;
        let blocked = self.blocked.get_or_insert_with(|| BlockedWrite {
            next_try: Box::pin(sleep(interval)),
            tries: 0,
        });

        while blocked.tries < TRIES_PER_STALL {
            ready!(blocked.next_try.as_mut().poll(cx));
            let no_control = &mut SendAncillaryBuffer::default();
            match sendmsg(&self.stream, data, no_control, SendFlags::NOSIGNAL) {
                Err(Errno::AGAIN) => blocked.tries += 1,
                sent => return Poll::Ready(Ok(sent?)),
            }
            blocked.next_try.as_mut().reset(Instant::now() + interval);
        }
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    /// Reads and drops what the peer sends, until it closes too.
    fn poll_drain(&mut self, cx: &mut Context) -> Poll<()> {
        let mut scratch = [0; 8 * 1024];
        loop {
            let mut buffer = ReadBuf::new(&mut scratch);
            let read = ready!(Pin::new(&mut self.stream).poll_read(cx, &mut buffer));
            if read.is_err() || buffer.filled().is_empty() {
                return Poll::Ready(());
            }
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, data: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        data: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = match Pin::new(&mut self.stream).poll_write_vectored(cx, data) {
            Poll::Ready(written) => written,
            Poll::Pending => ready!(self.poll_blocked(cx, data)),
        };
        self.blocked = None;
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        if self.upgraded.is_cancelled() {
            return Pin::new(&mut self.stream).poll_shutdown(cx);
        }
        if self.lingering.is_none() {
            ready!(Pin::new(&mut self.stream).poll_shutdown(cx))?;
        }
        let lingering = self
            .lingering
            .get_or_insert_with(|| Box::pin(sleep(LINGER)));

        // The clock is read as well, since a peer that never pauses would starve the timer.
        if lingering.deadline() <= Instant::now() || lingering.as_mut().poll(cx).is_ready() {
            return Poll::Ready(Ok(()));
        }
        self.poll_drain(cx).map(Ok)
    }
}
