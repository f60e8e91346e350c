//! A blocking WebSocket client that neither copies nor validates what it receives, so that its
//! own cost does not hide the server's.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::{Result, ensure};

/// A server that is silent for this long has lost the call.
pub const PATIENCE: Duration = Duration::from_secs(60);

const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;
const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;
const MASK: [u8; 4] = [0x5a, 0xc3, 0x17, 0x88];

/// Where a host listens.
#[derive(Clone)]
pub struct Endpoint {
    address: String,
    path_and_query: String,
}

impl Endpoint {
    pub fn parse(url: &str) -> Result<Self> {
        let rest = url
            .strip_prefix("ws://")
            .ok_or("a host's URL must start with ws://")?;
        let (address, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        Ok(Self {
            address: address.to_owned(),
            path_and_query: format!("/{}", rest.trim_start_matches('/')),
        })
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self {
            address: self.address.clone(),
            path_and_query: format!("/?tkn={token}"),
        }
    }

    pub fn dial(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(&self.address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(stream)
    }

    pub fn upgrade_request(&self) -> String {
        format!(
            "GET {} HTTP/1.1\r\nHost: {}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: YWxjb3ZlLWxvYWQtdGVzdA==\r\n\r\n",
            self.path_and_query, self.address
        )
    }
}

pub fn text_frame(text: &str) -> Vec<u8> {
    frame(TEXT, text.as_bytes())
}

/// Announces a text frame of `length` bytes, and holds none of them.
pub fn text_header(length: usize) -> Vec<u8> {
    header(TEXT, length)
}

fn header(opcode: u8, length: usize) -> Vec<u8> {
    let mut header = vec![FINAL | opcode];
    match length {
        ..126 => header.push(MASKED | length as u8),
        126..65_536 => header.extend(
            [MASKED | 126]
                .into_iter()
                .chain((length as u16).to_be_bytes()),
        ),
        _ => header.extend(
            [MASKED | 127]
                .into_iter()
                .chain((length as u64).to_be_bytes()),
        ),
    }
    header.extend(MASK);
    header
}

fn frame(opcode: u8, payload: &[u8]) -> Vec<u8> {
    let mut frame = header(opcode, payload.len());
    frame.extend(
        payload
            .iter()
            .enumerate()
            .map(|(index, byte)| byte ^ MASK[index % 4]),
    );
    frame
}

pub struct Socket(BufReader<TcpStream>);

impl Socket {
    pub fn open(endpoint: &Endpoint) -> Result<Self> {
        let mut socket = Self(BufReader::with_capacity(128 << 10, endpoint.dial()?));
        socket.send(endpoint.upgrade_request().as_bytes())?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && socket.0.read_line(&mut head)? > 0 {}
        ensure!(
            head.starts_with("HTTP/1.1 101"),
            "the upgrade was refused: {head:?}"
        );
        Ok(socket)
    }

    pub fn send(&mut self, frames: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(frames)
    }

    /// Whether more has arrived than was received.
    pub fn has_more(&self) -> bool {
        !self.0.buffer().is_empty()
    }

    /// Sets how long the host may be silent, in place of [`PATIENCE`].
    pub fn set_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        self.0.get_ref().set_read_timeout(Some(timeout))
    }

    /// Drops what the host sends, and says whether it closes the connection before the timeout.
    pub fn await_close(&mut self) -> bool {
        loop {
            if let Err(error) = self.read_message(&mut Vec::new()) {
                return error.kind() != io::ErrorKind::WouldBlock;
            }
        }
    }

    /// Appends the next message to `out`.
    pub fn receive(&mut self, out: &mut Vec<u8>) -> Result {
        self.read_message(out).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => {
                let timeout = self
                    .0
                    .get_ref()
                    .read_timeout()
                    .ok()
                    .flatten()
                    .unwrap_or(PATIENCE);
                format!("the host was silent for {timeout:?}").into()
            }
            _ => format!("the connection was lost: {error}").into(),
        })
    }

    fn read_message(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        loop {
            let ([flags, length], start) = (self.bytes()?, out.len());
            let length = match length {
                126 => u16::from_be_bytes(self.bytes()?).into(),
                127 => u64::from_be_bytes(self.bytes()?),
                short => short.into(),
            };
            out.try_reserve(length as usize)?;
            if self.0.by_ref().take(length).read_to_end(out)? < length as usize {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            match flags & !FINAL {
                TEXT | CONTINUATION if flags & FINAL != 0 => return Ok(()),
                TEXT | CONTINUATION => {}
                PING => self.send(&frame(PONG, &out.split_off(start)))?,
                CLOSE => return Err(io::Error::other("the host closed it")),
                other => return Err(io::Error::other(format!("a frame has the opcode {other}"))),
            }
        }
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }
}
