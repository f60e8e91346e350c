//! A guest's stdout and stderr, which go to its provider's log a line at a time.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{io, mem};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use super::log::{Log, MAX_LINE};
use crate::abi::host::Level;

/// The most bytes that a guest is told it may write at once.
const MAX_WRITE: usize = 16 * MAX_LINE;

/// An instance's stdout or stderr. It is never full, since a guest panics when `println!` fails.
#[derive(Clone)]
pub(crate) struct Output {
    log: Arc<Log>,
    buffers: Arc<Mutex<Buffers>>,
}

#[derive(Default)]
struct Buffers {
    unfinished_line: Vec<u8>,
    /// The last [`MAX_LINE`] bytes that the call under way wrote, where a panic's message is.
    tail: Vec<u8>,
}

impl Output {
    pub fn new(log: Arc<Log>) -> Self {
        Self {
            log,
            buffers: Arc::default(),
        }
    }

    /// Ends a call, and returns the end of what it wrote.
    pub fn end_call(&self) -> Vec<u8> {
        let mut buffers = self.buffers.lock();
        self.end_line(&mut buffers);
        mem::take(&mut buffers.tail)
    }

    fn append(&self, bytes: &[u8]) {
        let mut buffers = self.buffers.lock();

        let last_bytes = &bytes[bytes.len().saturating_sub(MAX_LINE)..];
        buffers.tail.extend_from_slice(last_bytes);
        let excess = buffers.tail.len().saturating_sub(MAX_LINE);
        buffers.tail.drain(..excess);

        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.log.is_over_limit() {
                break;
            }
            buffers.unfinished_line.extend(piece.iter().take(MAX_LINE));
            if piece.ends_with(b"\n") || buffers.unfinished_line.len() >= MAX_LINE {
                self.end_line(&mut buffers);
            }
        }
    }

    fn end_line(&self, buffers: &mut Buffers) {
        let line = mem::take(&mut buffers.unfinished_line);
        if !line.trim_ascii().is_empty() {
            let text = String::from_utf8_lossy(line.trim_ascii_end());
            self.log.line(Level::Info, &text);
        }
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

#[async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.append(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_WRITE)
    }
}

impl AsyncWrite for Output {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.append(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
