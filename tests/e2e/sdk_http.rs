//! The SDK's HTTP client against the real host, through the guest in `tests/guests/toolkit`.

use std::io::{self, Cursor, Write};
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, get};
use tokio::net::TcpListener;
use tokio::sync::Barrier;
use zip::write::SimpleFileOptions;

use crate::support::*;

/// `hello` in gzip.
const GZIPPED: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\x02\x03\xcb\x48\xcd\xc9\xc9\x07\0\
    \x86\xa6\x10\x36\x05\0\0\0";

/// The number of requests that `/together` waits for before it answers any.
const TOGETHER: usize = 4;

/// Starts a web server, and returns its origin. Its `/away` redirects to `other_origin`.
async fn start_server(other_origin: &str) -> String {
    let away = Redirect::temporary(&format!("{other_origin}/headers"));
    let router = Router::new()
        .route("/headers", get(own_headers))
        .route("/near", get(Redirect::to("headers")))
        .route("/away", get(away))
        .route("/gzip", get(([("content-encoding", "gzip")], GZIPPED)))
        .route("/bomb", get(([("content-encoding", "gzip")], gzip_bomb())))
        .route("/busy", get(busy))
        .route("/echo", any(async |body: Bytes| body))
        .route("/length", any(async |body: Bytes| body.len().to_string()))
        .route("/number", get(number))
        .route("/together", get(together))
        .route("/pages", get(page))
        .route("/names/{*rest}", get(async |uri: Uri| uri.to_string()))
        .with_state(Arc::new(Barrier::new(TOGETHER)));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    origin
}

/// Returns gzip that inflates to 5 MiB. A zip archive's member has the same Deflate stream.
fn gzip_bomb() -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("f", SimpleFileOptions::default()).unwrap();
    zip.write_all(&[0; 64 * 1024]).unwrap();
    let mut archive = zip.finish_into_readable().unwrap();
    let mut member = archive.by_index_raw(0).unwrap();

    let mut gzip = GZIPPED[..10].to_vec();
    io::copy(&mut member, &mut gzip).unwrap();
    gzip.extend(member.crc32().to_le_bytes());
    gzip.extend((member.size() as u32).to_le_bytes());
    gzip.repeat(80)
}

/// Answers with the names of those of the guest's three headers that arrived.
async fn own_headers(headers: HeaderMap) -> String {
    let mut names = vec!["accept", "authorization", "cookie"];
    names.retain(|name| headers.contains_key(*name));
    names.join(" ")
}

async fn busy() -> Response {
    (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "7")]).into_response()
}

/// Answers with the value of the parameter `n`.
async fn number(uri: Uri) -> String {
    uri.query().unwrap().replace("n=", "")
}

async fn together(State(barrier): State<Arc<Barrier>>, uri: Uri) -> String {
    barrier.wait().await;
    number(uri).await
}

async fn page(uri: Uri) -> Response {
    match uri.query() {
        None => ([("link", "<?page=2>; rel=\"next\"")], "first").into_response(),
        Some(_) => "second".into_response(),
    }
}

/// Starts a daemon whose guest calls the first of `origins`, and is granted all of them.
fn start_daemon(origins: &[&str], lines: &str) -> Daemon {
    let grants = origins.iter().map(|it| format!("{{ origin = '{it}' }}"));
    Daemon::start(&format!(
        "[[plugins]]
         source = {:?}
         config.url = '{}'
         allow.http = [{}]
         {lines}",
        guest("toolkit"),
        origins[0],
        grants.collect::<Vec<_>>().join(", "),
    ))
}

async fn start(lines: &str) -> (Daemon, Client) {
    let daemon = start_daemon(&[&start_server("").await], lines);
    let client = daemon.operator().await;
    (daemon, client)
}

fn numbers_below(count: usize) -> String {
    let numbers: Vec<_> = (0..count).map(|number| number.to_string()).collect();
    numbers.join("\n")
}

#[tokio::test]
async fn a_name_reaches_the_server_escaped() {
    let (_daemon, client) = start("").await;
    let seen = client.read("kit://fetch/names/a%20b%3F%23/50%25/é").await;
    assert_eq!(seen.unwrap(), "/names/a%20b%3F%23/50%25/%C3%A9");
}

#[tokio::test]
async fn a_redirect_takes_credentials_along_only_within_its_origin() {
    let other = start_server("").await;
    let daemon = start_daemon(&[&start_server(&other).await, &other], "");
    let client = daemon.operator().await;

    let near = client.read("kit://fetch/near").await;
    assert_eq!(near.unwrap(), "accept authorization cookie");
    assert_eq!(client.read("kit://fetch/away").await.unwrap(), "accept");
}

#[tokio::test]
async fn a_redirect_to_an_origin_that_is_not_granted_is_denied() {
    let other = Upstream::start().await;
    let daemon = start_daemon(&[&start_server(&other.origin).await], "");

    let result = daemon.operator().await.read("kit://fetch/away").await;

    result.fails(DENIED, "is not granted");
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn gzip_is_inflated_within_a_bound() {
    let (_daemon, client) = start("limits.memory = '16 MiB'").await;

    let bomb = client.read("kit://fetch/bomb").await;
    bomb.fails(FAILED, "inflates past a quarter of limits.memory");
    assert_eq!(client.read("kit://fetch/gzip").await.unwrap(), "hello");
}

#[tokio::test]
async fn a_status_reaches_the_client_as_its_error() {
    let (daemon, client) = start("").await;
    client
        .read("kit://fetch/none")
        .await
        .fails(NOT_FOUND, "404");
    client.read("kit://fetch/busy").await.fails(FAILED, "429");

    let request = daemon.content("GET", &daemon.token(), "kit://fetch/busy");
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "7");
}

#[tokio::test]
async fn json_goes_there_and_back() {
    let (_daemon, client) = start("").await;
    assert_eq!(client.read("kit://json/echo?ana").await.unwrap(), "ana");
    let result = client.read("kit://json/length?ana").await;
    result.fails(FAILED, "the body: invalid type");
}

#[tokio::test]
async fn pages_follow_their_links() {
    let (_daemon, client) = start("").await;
    let pages = client.read("kit://pages/pages").await;
    assert_eq!(pages.unwrap(), "first\nsecond");
}

#[tokio::test]
async fn several_requests_are_open_at_once_and_come_back_in_order() {
    let (_daemon, client) = start("").await;
    let count = 10 * TOGETHER;
    let lines = client
        .read(&format!("kit://fetch-all/together?{count}"))
        .await;
    assert_eq!(lines.unwrap(), numbers_below(count));
}

#[tokio::test]
async fn several_requests_keep_within_a_lower_limit() {
    for limit in [1, 3] {
        let (_daemon, client) = start(&format!("limits.http_requests = {limit}")).await;

        let lines = client.read("kit://fetch-all/number?30").await;
        assert_eq!(lines.unwrap(), numbers_below(30));
        let lengths = client.read("kit://post-all/length?10").await;
        assert_eq!(lengths.unwrap(), ["300000"; 10].join("\n"));
    }
}

#[tokio::test]
async fn each_of_several_requests_follows_its_own_redirect() {
    let (_daemon, client) = start("").await;
    let lines = client.read("kit://fetch-all/near?2").await;
    assert_eq!(lines.unwrap(), "accept\naccept");
}
