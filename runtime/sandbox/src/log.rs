//! A guest's words in the daemon's log: attributed, escaped and rationed.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use super::abi::host::Level;
use alcove_core::text::printable;
use alcove_core::units::Size;

const MAX_LINE: usize = 4096;
/// What the log adds to a line, so that empty ones are not free.
const LINE_COST: usize = 80;

/// One provider's.
pub(super) struct Log {
    scheme: String,
    per_second: Size,
    second: Mutex<Second>,
}

struct Second {
    began: Instant,
    spent: usize,
}

impl Log {
    pub fn new(scheme: &str, per_second: Size) -> Arc<Self> {
        let second = Mutex::new(Second {
            began: Instant::now(),
            spent: 0,
        });
        Arc::new(Self {
            scheme: scheme.to_owned(),
            per_second,
            second,
        })
    }

    /// False if it was dropped.
    pub fn line(&self, level: Level, text: &str) -> bool {
        if self.is_spent() {
            return false;
        }
        let (scheme, text) = (
            &self.scheme,
            printable(&text[..text.floor_char_boundary(MAX_LINE)]),
        );
        let spent = {
            let mut second = self.second.lock();
            second.spent += text.len() + LINE_COST;
            second.spent
        };
        match level {
            _ if spent > self.per_second.bytes() => {
                tracing::warn!(target: "alcove::guest", scheme, "output past {} a second is dropped (limits.log)", self.per_second);
            }
            Level::Debug => tracing::debug!(target: "alcove::guest", scheme, "{text}"),
            Level::Info => tracing::info!(target: "alcove::guest", scheme, "{text}"),
            Level::Warn => tracing::warn!(target: "alcove::guest", scheme, "{text}"),
            Level::Error => tracing::error!(target: "alcove::guest", scheme, "{text}"),
        }
        spent <= self.per_second.bytes()
    }

    fn is_spent(&self) -> bool {
        let mut second = self.second.lock();
        if second.began.elapsed() >= Duration::from_secs(1) {
            *second = Second {
                began: Instant::now(),
                spent: 0,
            };
        }
        second.spent > self.per_second.bytes()
    }
}

/// An instance's stdout or stderr. It is never full, since a guest panics when `println!` fails.
#[derive(Clone)]
pub(super) struct Output {
    log: Arc<Log>,
    text: Arc<Mutex<Text>>,
}

#[derive(Default)]
struct Text {
    unfinished_line: Vec<u8>,
    /// The end of what the call under way wrote, where a panic's message is.
    tail: Vec<u8>,
}

impl Output {
    pub fn new(log: Arc<Log>) -> Self {
        Self {
            log,
            text: Arc::default(),
        }
    }

    fn add(&self, bytes: &[u8]) {
        let text = &mut *self.text.lock();
        text.tail
            .extend_from_slice(&bytes[bytes.len().saturating_sub(MAX_LINE)..]);
        text.tail.drain(..text.tail.len().saturating_sub(MAX_LINE));
        for piece in bytes
            .split_inclusive(|&byte| byte == b'\n')
            .take_while(|_| !self.log.is_spent())
        {
            text.unfinished_line.extend(piece.iter().take(MAX_LINE));
            if piece.ends_with(b"\n") || text.unfinished_line.len() >= MAX_LINE {
                self.end_line(text);
            }
        }
    }

    fn end_line(&self, text: &mut Text) {
        let line = std::mem::take(&mut text.unfinished_line);
        if !line.trim_ascii().is_empty() {
            self.log
                .line(Level::Info, &String::from_utf8_lossy(line.trim_ascii_end()));
        }
    }

    /// Ends a call, and gives the last of what it wrote.
    pub fn finish(&self) -> Vec<u8> {
        let text = &mut *self.text.lock();
        self.end_line(text);
        std::mem::take(&mut text.tail)
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.add(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(16 * MAX_LINE)
    }
}

impl AsyncWrite for Output {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.add(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
