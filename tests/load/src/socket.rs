//! A blocking WebSocket client that neither copies nor validates what it receives, so that its
//! own cost does not hide the server's.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::{Result, ensure};

/// How long to wait for anything that a host must do. A host that is silent for this long is taken
/// to have lost the call.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// The size of the read buffer, which lets one system call bring in many small responses.
const READ_BUFFER_SIZE: usize = 128 << 10;

/// The bit in a frame's first byte that marks the last frame of a message.
const FINAL: u8 = 0x80;

/// The bit in a frame's second byte that marks a masked payload.
const MASKED: u8 = 0x80;

/// The masking key of every frame. The protocol makes a client mask all that it sends.
const MASK: [u8; 4] = [0x5a, 0xc3, 0x17, 0x88];

// The opcodes, which are the low bits of a frame's first byte.
const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;

// These values in a frame's second byte say that the real length follows, in 16 or 64 bits.
const LENGTH_IS_U16: u8 = 126;
const LENGTH_IS_U64: u8 = 127;

/// The address that a host listens on, and the path to request there.
#[derive(Clone)]
pub struct Endpoint {
    /// The host and port.
    pub address: String,
    path_and_query: String,
}

impl Endpoint {
    /// Parses a `ws://` URL.
    pub fn parse(url: &str) -> Result<Self> {
        let after_scheme = url
            .strip_prefix("ws://")
            .ok_or("a host's URL must start with ws://")?;
        let address_end = after_scheme.find(['/', '?']).unwrap_or(after_scheme.len());
        let (address, path_and_query) = after_scheme.split_at(address_end);
        Ok(Self {
            address: address.to_owned(),
            path_and_query: format!("/{}", path_and_query.trim_start_matches('/')),
        })
    }

    /// Returns the same address with `token` as the connection token.
    pub fn with_token(&self, token: &str) -> Self {
        Self {
            address: self.address.clone(),
            path_and_query: format!("/?tkn={token}"),
        }
    }

    /// Opens a TCP connection, and sends nothing on it.
    pub fn connect_tcp(&self) -> io::Result<TcpStream> {
        connect_tcp(&self.address)
    }

    /// Returns the HTTP request that upgrades a connection to a WebSocket.
    pub fn upgrade_request(&self) -> String {
        format!(
            "GET {} HTTP/1.1\r\n\
             Host: {}\r\n\
             Connection: Upgrade\r\n\
             Upgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\n\
             Sec-WebSocket-Key: YWxjb3ZlLWxvYWQtdGVzdA==\r\n\
             \r\n",
            self.path_and_query, self.address
        )
    }
}

/// Opens a TCP connection to a host and port, on which no wait is longer than [`TIMEOUT`].
pub fn connect_tcp(address: &str) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    Ok(stream)
}

/// Encodes `text` as a message of one frame.
pub fn text_frame(text: &str) -> Vec<u8> {
    encode_frame(TEXT, text.as_bytes())
}

/// Encodes only the header of a text frame whose payload would have `length` bytes.
pub fn text_header(length: usize) -> Vec<u8> {
    encode_header(TEXT, length)
}

fn encode_header(opcode: u8, length: usize) -> Vec<u8> {
    let mut header = vec![FINAL | opcode];
    if length < usize::from(LENGTH_IS_U16) {
        header.push(MASKED | length as u8);
    } else if let Ok(length) = u16::try_from(length) {
        header.push(MASKED | LENGTH_IS_U16);
        header.extend(length.to_be_bytes());
    } else {
        header.push(MASKED | LENGTH_IS_U64);
        header.extend((length as u64).to_be_bytes());
    }
    header.extend(MASK);
    header
}

fn encode_frame(opcode: u8, payload: &[u8]) -> Vec<u8> {
    let mut frame = encode_header(opcode, payload.len());
    let masked_payload = payload
        .iter()
        .enumerate()
        .map(|(index, byte)| byte ^ MASK[index % MASK.len()]);
    frame.extend(masked_payload);
    frame
}

/// An open WebSocket connection.
pub struct Socket {
    stream: BufReader<TcpStream>,
}

impl Socket {
    /// Connects, and performs the HTTP upgrade.
    pub fn open(endpoint: &Endpoint) -> Result<Self> {
        let stream = BufReader::with_capacity(READ_BUFFER_SIZE, endpoint.connect_tcp()?);
        let mut socket = Self { stream };
        socket.send(endpoint.upgrade_request().as_bytes())?;

        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if socket.stream.read_line(&mut head)? == 0 {
                break;
            }
        }
        ensure!(
            head.starts_with("HTTP/1.1 101"),
            "the upgrade was refused: {head:?}"
        );
        Ok(socket)
    }

    /// Writes bytes as they are, so they may be several frames or a part of one.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)
    }

    /// Returns whether the read buffer holds bytes that [`Self::receive`] has not yet taken.
    pub fn has_buffered_input(&self) -> bool {
        !self.stream.buffer().is_empty()
    }

    /// Sets how long the host may be silent, in place of [`TIMEOUT`].
    pub fn set_read_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        self.stream.get_ref().set_read_timeout(Some(timeout))
    }

    fn read_timeout(&self) -> Duration {
        match self.stream.get_ref().read_timeout() {
            Ok(Some(timeout)) => timeout,
            Ok(None) | Err(_) => TIMEOUT,
        }
    }

    /// Discards what the host sends, and returns whether it closed the connection before a read
    /// timed out.
    pub fn wait_for_close(&mut self) -> bool {
        loop {
            if let Err(error) = self.read_message(&mut Vec::new()) {
                return error.kind() != ErrorKind::WouldBlock;
            }
        }
    }

    /// Waits for the next message, and appends it to `out`.
    pub fn receive(&mut self, out: &mut Vec<u8>) -> Result {
        match self.read_message(out) {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let timeout = self.read_timeout();
                Err(format!("the host was silent for {timeout:?}").into())
            }
            Err(error) => Err(format!("the connection was lost: {error}").into()),
        }
    }

    /// Appends the frames of one text message to `out`, and answers any ping on the way.
    fn read_message(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        loop {
            let payload_start = out.len();
            let first_byte = self.read_frame(out)?;
            let is_final = first_byte & FINAL != 0;

            match first_byte & !FINAL {
                TEXT | CONTINUATION if is_final => return Ok(()),
                TEXT | CONTINUATION => {}
                PING => {
                    let payload = out.split_off(payload_start);
                    self.send(&encode_frame(PONG, &payload))?;
                }
                CLOSE => return Err(io::Error::other("the host closed it")),
                other => return Err(io::Error::other(format!("a frame has the opcode {other}"))),
            }
        }
    }

    /// Appends the payload of one frame to `out`, and returns the frame's first byte.
    fn read_frame(&mut self, out: &mut Vec<u8>) -> io::Result<u8> {
        let [first_byte, length_byte] = self.read_array()?;
        let length = match length_byte {
            LENGTH_IS_U16 => u16::from_be_bytes(self.read_array()?).into(),
            LENGTH_IS_U64 => u64::from_be_bytes(self.read_array()?),
            short => short.into(),
        };

        out.try_reserve(length as usize)?;
        let received = self.stream.by_ref().take(length).read_to_end(out)?;
        if received < length as usize {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(first_byte)
    }

    fn read_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.stream.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
