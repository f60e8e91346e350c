//! A blocking HTTP/1.1 client that hands over a body where it was received, so that its own cost
//! does not hide the server's.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use crate::fixture::{KIB, LargeContent};
use crate::socket::connect_tcp;
use crate::{Result, ensure};

/// The size of the read buffer. It fits the processor's cache, and is large enough that the cost of
/// a system call does not count.
const READ_BUFFER_SIZE: usize = 256 * KIB;

/// A folder on a server. Paths are sent as they are, so they must need no escaping.
#[derive(Clone)]
pub struct Folder {
    /// The server's host and port.
    pub address: String,
    /// The folder's path on the server, with no slash at the end.
    pub path: String,
    /// The Bearer token, if the server needs one.
    pub token: Option<String>,
}

impl Folder {
    pub fn connect(&self) -> Result<Connection> {
        let stream = BufReader::with_capacity(READ_BUFFER_SIZE, connect_tcp(&self.address)?);
        Ok(Connection { stream })
    }

    /// Returns the head of a request for `name` in this folder. Each of `headers` is one line.
    pub fn request(&self, method: &str, name: &str, headers: &[&str]) -> String {
        let mut head = format!("{method} {}/{name} HTTP/1.1\r\n", self.path);
        head += &format!("Host: {}\r\n", self.address);
        if let Some(token) = &self.token {
            head += &format!("Authorization: Bearer {token}\r\n");
        }
        for header in headers {
            head += &format!("{header}\r\n");
        }
        head + "\r\n"
    }

    /// Downloads `name` on a new connection, and fails unless every byte is that of `content`.
    pub fn download(&self, name: &str, content: &LargeContent) -> Result {
        let mut connection = self.connect()?;
        connection.send(self.request("GET", name, &[]).as_bytes())?;

        let mut offset = 0;
        connection.receive(200, |piece| {
            content.check_piece(offset, piece)?;
            offset += piece.len();
            Ok(())
        })?;
        content.check_size(offset)
    }

    /// Uploads `content` on a new connection as `name`, which must not exist yet.
    pub fn upload(&self, name: &str, content: &LargeContent) -> Result {
        let length = format!("Content-Length: {}", content.size);
        let mut connection = self.connect()?;
        connection.send(self.request("PUT", name, &[&length]).as_bytes())?;
        content.write_to(connection.stream.get_mut())?;
        connection.receive(201, |_| Ok(()))
    }
}

/// What a client needs of a response's head.
pub struct Head {
    pub status: u16,
    framing: Framing,
}

/// How the end of a body is found.
#[derive(Clone, Copy)]
enum Framing {
    Length(usize),
    Chunked,
}

/// A connection that is kept alive between requests.
pub struct Connection {
    stream: BufReader<TcpStream>,
}

impl Connection {
    /// Writes bytes as they are, so they may be a request or a part of one.
    pub fn send(&mut self, bytes: &[u8]) -> Result {
        Ok(self.stream.get_mut().write_all(bytes)?)
    }

    /// Receives a response, which must have `status`, and gives each piece of its body to `take`.
    pub fn receive(&mut self, status: u16, take: impl FnMut(&[u8]) -> Result) -> Result {
        let head = self.receive_head(status)?;
        self.read_body(head.framing, take)
    }

    /// Receives a response, which must have `status`, and appends its body to `out`.
    pub fn receive_into(&mut self, status: u16, out: &mut Vec<u8>) -> Result {
        self.receive(status, |piece| Ok(out.write_all(piece)?))
    }

    /// Receives the head of a response, which must have `status`, and leaves its body unread.
    pub fn receive_head(&mut self, status: u16) -> Result<Head> {
        /// A wrong response may be a whole file, of which this much is shown.
        const MAX_SHOWN_CHARACTERS: usize = 300;

        let head = self.read_head()?;
        if head.status == status {
            return Ok(head);
        }

        let mut body = Vec::new();
        self.read_body(head.framing, |piece| {
            if body.len() < MAX_SHOWN_CHARACTERS {
                body.extend(piece);
            }
            Ok(())
        })?;
        let text = String::from_utf8_lossy(&body);
        let found = head.status;
        Err(format!("the status is {found}, not {status}: {text:.MAX_SHOWN_CHARACTERS$}").into())
    }

    /// Appends the body that follows `head` to `out`.
    pub fn receive_body(&mut self, head: &Head, out: &mut Vec<u8>) -> Result {
        self.read_body(head.framing, |piece| Ok(out.write_all(piece)?))
    }

    /// Receives the head of a response with any status, and leaves its body unread.
    pub fn read_head(&mut self) -> Result<Head> {
        let status_line = self.read_line()?;
        let status = status_line.split(' ').nth(1).unwrap_or_default();
        let mut head = Head {
            status: status.parse()?,
            framing: Framing::Length(0),
        };

        // The empty line that ends the head is the first with no colon.
        while let Some((name, value)) = self.read_line()?.split_once(':') {
            if name.eq_ignore_ascii_case("content-length") {
                head.framing = Framing::Length(value.trim().parse()?);
            } else if name.eq_ignore_ascii_case("transfer-encoding") {
                head.framing = Framing::Chunked;
            }
        }
        Ok(head)
    }

    fn read_body(&mut self, framing: Framing, mut take: impl FnMut(&[u8]) -> Result) -> Result {
        if let Framing::Length(length) = framing {
            return self.read_exactly(length, &mut take);
        }
        loop {
            let length = usize::from_str_radix(self.read_line()?.trim(), 16)?;
            self.read_exactly(length, &mut take)?;
            ensure!(
                self.read_line()? == "\r\n",
                "a chunk is longer than it was announced"
            );
            if length == 0 {
                return Ok(());
            }
        }
    }

    fn read_exactly(&mut self, length: usize, take: &mut impl FnMut(&[u8]) -> Result) -> Result {
        let mut left = length;
        while left > 0 {
            let buffered = self.stream.fill_buf()?;
            ensure!(!buffered.is_empty(), "the body ended {left} bytes early");

            let count = left.min(buffered.len());
            take(&buffered[..count])?;
            self.stream.consume(count);
            left -= count;
        }
        Ok(())
    }

    fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        self.stream.read_line(&mut line)?;
        ensure!(line.ends_with('\n'), "the server closed the connection");
        Ok(line)
    }
}
