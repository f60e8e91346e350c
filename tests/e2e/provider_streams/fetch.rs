//! HTTP bodies that a guest opens and the host reads.

use std::fs;
use std::time::Duration;

use alcove::ErrorKind::{Denied, Failed, Invalid};
use alcove::Limits;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{assert_fails, builder, download, rest_of, rogue};
use crate::support::*;

/// A server on loopback whose bodies the test sends by hand.
struct Server {
    listener: TcpListener,
    origin: String,
}

impl Server {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        Self { listener, origin }
    }

    /// Returns the settings that grant it, with these `limits`.
    fn granted(&self, limits: Value) -> Value {
        json!({ "allow": { "http": [{ "origin": self.origin }] }, "limits": limits })
    }

    /// Runs `opening`, and answers its request with a head. The body ends with the socket.
    async fn serve<T>(&self, opening: impl Future<Output = T>) -> (T, TcpStream) {
        let answering = async {
            let (mut socket, _) = self.listener.accept().await.unwrap();
            let mut lines = BufReader::new(&mut socket).lines();
            while lines.next_line().await.unwrap().unwrap() != "" {}
            socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            socket
        };
        tokio::join!(opening, answering)
    }
}

#[tokio::test]
async fn a_fetch_has_the_grant_and_the_bearer_of_any_request() {
    let site = Site::new();
    let granted = Upstream::start().await;
    let other = Upstream::start().await;
    let token = site.daemon_path("api.token");
    fs::write(&token, "s3cret").unwrap();
    let http = json!([{ "origin": granted.origin, "bearer_file": token }]);
    let session = rogue(&site, json!({ "allow": { "http": http } })).await;
    let fetch = async |url: &str| download(&session, &format!("rogue://fetch?{url}"), ..).await;

    assert_eq!(fetch(&granted.origin).await.unwrap(), b"hello");
    let redirect = fetch(&format!("{}/redirect", granted.origin)).await;
    assert_eq!(redirect.unwrap(), b"");
    assert_fails(fetch(&other.origin).await, Denied, "is not granted");
    let with_password = granted.origin.replace("//", "//ana:word@");
    assert_fails(fetch(&with_password).await, Denied, "a password");
    let smuggle = format!("rogue://smuggle?{}", granted.origin);
    assert_fails(session.read(&smuggle).await, Invalid, "content-length");

    let expected = ["/ Bearer s3cret", "/redirect Bearer s3cret"];
    assert_eq!(granted.requests(), expected);
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn a_body_outlasts_the_timeout_and_the_limit_on_bodies() {
    let site = Site::new();
    let server = Server::start().await;
    let limits = json!({ "timeout": "2s", "http_body": 10 });
    let session = rogue(&site, server.granted(limits)).await;
    let uri = format!("rogue://fetch?{}", server.origin);
    let (reader, mut socket) = server.serve(session.open(&uri, ..)).await;

    tokio::time::sleep(Duration::from_millis(2500)).await;
    socket.write_all(&pattern(1000)).await.unwrap();
    drop(socket);

    assert_eq!(rest_of(reader.unwrap()).await.unwrap(), pattern(1000));
}

#[tokio::test]
async fn a_body_that_stalls_is_given_up() {
    let site = Site::new();
    let server = Server::start().await;
    let limits: Limits = serde_json::from_value(json!({ "stall": "100ms" })).unwrap();
    let builder = builder(&site, server.granted(json!({}))).limits(limits);
    let session = builder.build().await.unwrap().operator();
    let uri = format!("rogue://fetch?{}", server.origin);

    let (result, _socket) = server.serve(download(&session, &uri, ..)).await;

    assert_fails(result, Failed, "limits.stall");
}

#[tokio::test]
async fn a_server_that_never_answers_is_a_refusal_and_no_fault() {
    let site = Site::new();
    let server = Server::start().await;
    let session = rogue(&site, server.granted(json!({ "timeout": "3s" }))).await;

    let result = session
        .read(&format!("rogue://fetch?{}", server.origin))
        .await;

    assert_fails(result, Failed, "did not answer within 3s");
}

#[tokio::test]
async fn one_persons_lasting_bodies_starve_nobody_else() {
    let site = Site::new();
    let server = Server::start().await;
    site.set_users(json!({
        "roles": { "reader": ["rogue:read"] },
        "users": [{ "id": "ana", "roles": ["reader"] }, { "id": "bo", "roles": ["reader"] }],
    }));
    let settings = server.granted(json!({ "http_requests": 1, "http_streams": 2 }));
    let builder = builder(&site, settings).users(site.daemon_path("users.json"));
    let host = builder.build().await.unwrap();
    let ana = host.person("ana");
    let uri = format!("rogue://fetch?{}", server.origin);

    let (first, _first_socket) = server.serve(ana.open(&uri, ..)).await;
    let (_second, _second_socket) = server.serve(ana.open(&uri, ..)).await;
    assert_fails(ana.open(&uri, ..).await, Failed, "limits.http_streams");

    server
        .serve(host.person("bo").open(&uri, ..))
        .await
        .0
        .unwrap();
    drop(first);
    server.serve(ana.open(&uri, ..)).await.0.unwrap();
}

#[tokio::test]
async fn a_body_of_another_length_never_looks_complete() {
    let site = Site::new();
    let server = Server::start().await;
    let session = rogue(&site, server.granted(json!({}))).await;
    let uri = format!("rogue://fetch-five?{}", server.origin);

    for (pieces, cause) in [
        (["12", "3"], "ended after 3"),
        (["12345", "6"], "more than 5"),
    ] {
        let (reader, mut socket) = server.serve(session.open(&uri, ..)).await;
        let sending = async move {
            for piece in pieces {
                socket.write_all(piece.as_bytes()).await.unwrap();
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        // A client that is told the size reads no further than that.
        let reading = async {
            let mut reader = reader.unwrap();
            tokio::io::AsyncReadExt::read_exact(&mut reader, &mut [0; 5]).await
        };
        let ((), read) = tokio::join!(sending, reading);
        assert_has(&read.unwrap_err().to_string(), cause);
    }
}
