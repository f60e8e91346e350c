//! Clients of the HTTP routes that stream: one for whole requests, and one for an upload that a
//! test sends piece by piece.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::Daemon;

/// Returns the path and the query under which `/v1/content` serves `uri`.
pub fn content_path(uri: &str) -> String {
    let encoded = utf8_percent_encode(uri, NON_ALPHANUMERIC);
    format!("/v1/content?uri={encoded}")
}

/// Returns `size` bytes that repeat at no power of two, so that a misplaced chunk shows.
pub fn pattern(size: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    let mut data = period.repeat(size.div_ceil(period.len()));
    data.truncate(size);
    data
}

impl Daemon {
    /// Prepares a request to `path` that carries no token.
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        let url = format!("http://{}{path}", self.address);
        client.build().unwrap().request(method, url)
    }

    /// Prepares a request for the content of `uri`, as the holder of `token`.
    pub fn content(&self, method: &str, token: &str, uri: &str) -> RequestBuilder {
        self.request(method, &content_path(uri)).bearer_auth(token)
    }

    /// Sends the head of a PUT of `size` bytes to `uri`, with `headers` as further lines.
    pub async fn begin_upload(
        &self,
        token: &str,
        uri: &str,
        size: usize,
        headers: &[&str],
    ) -> OpenUpload {
        let mut head = format!("PUT {} HTTP/1.1\r\n", content_path(uri));
        head += &format!("Host: {}\r\n", self.address);
        head += &format!("Authorization: Bearer {token}\r\n");
        head += &format!("Content-Length: {size}\r\n");
        for line in headers {
            head += &format!("{line}\r\n");
        }
        head += "\r\n";

        let socket = TcpStream::connect(&self.address).await.unwrap();
        let mut upload = OpenUpload { socket };
        upload.send(head.as_bytes()).await;
        upload
    }
}

/// A PUT whose body is still being sent. Dropping it hangs up.
pub struct OpenUpload {
    socket: TcpStream,
}

impl OpenUpload {
    pub async fn send(&mut self, data: &[u8]) {
        self.socket.write_all(data).await.unwrap();
    }

    /// Waits for the answer, and returns its status.
    pub async fn status(self) -> u16 {
        let mut line = String::new();
        let mut reader = BufReader::new(self.socket);
        reader.read_line(&mut line).await.unwrap();
        line.split(' ').nth(1).unwrap().parse().unwrap()
    }
}
