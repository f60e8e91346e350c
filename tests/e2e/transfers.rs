//! The route `/v1/content`, the streams of a `Session`, and what the pipeline does for any stream.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, UNIX_EPOCH};

use alcove::{Attributes, ErrorKind, Files, Host, Session, Write, WriteMode};
use reqwest::Response;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

const MIB: usize = 1024 * 1024;

/// A size that no socket's buffers can hold, so that its download lasts until it is read.
const UNBUFFERABLE: usize = 48 * MIB;

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    let value = response.headers().get(name);
    value.map_or("", |value| value.to_str().unwrap())
}

/// Sends a request for the content of `uri` as the operator. A PUT has the body `new`.
async fn send(daemon: &Daemon, method: &str, uri: &str, headers: &[(&str, &str)]) -> Response {
    let mut request = daemon.content(method, &daemon.token(), uri);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    if method == "PUT" {
        request = request.body("new");
    }
    request.send().await.unwrap()
}

fn names_in(site: &Site) -> Vec<String> {
    let entries = fs::read_dir(site.path("")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.collect()
}

/// Whether a process has any of the site's files open, even one that has no name.
fn has_open_files_in(pid: u32, site: &Site) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let mut targets = descriptors
        .flatten()
        .flat_map(|fd| fs::read_link(fd.path()));
    targets.any(|target| target.starts_with(site.path("")))
}

fn people_with(grants: &[&str]) -> Value {
    json!({
        "roles": { "mover": grants },
        "users": [{ "id": "ana", "roles": ["mover"] }, { "id": "bo", "roles": ["mover"] }],
    })
}

#[tokio::test]
async fn a_stream_is_not_bound_by_the_limit_on_whole_resources() {
    let daemon = Daemon::start("limits.resource = '1MiB'");
    let uri = daemon.uri("a b+c.bin");
    let data = pattern(3 * MIB);

    let put = daemon.content("PUT", &daemon.token(), &uri);
    let put = put.body(data.clone()).send().await.unwrap();
    assert_eq!(put.status(), 204);

    let got = send(&daemon, "GET", &uri, &[]).await;
    assert_eq!(header(&got, "etag"), header(&put, "etag"));
    assert!(got.bytes().await.unwrap() == data);

    let client = daemon.operator().await;
    let whole = client.call("resourceRead", json!({ "uri": uri })).await;
    whole.fails(INVALID, "limits.resource");
}

#[tokio::test]
async fn a_range_is_answered_as_http_says() {
    let daemon = Daemon::start("");
    let uri = daemon.put("a", "0123456789");

    for (range, status, content_range, body) in [
        ("bytes=2-4", 206, "bytes 2-4/10", "234"),
        ("bytes=8-", 206, "bytes 8-9/10", "89"),
        ("bytes=8-99", 206, "bytes 8-9/10", "89"),
        ("bytes=-3", 206, "bytes 7-9/10", "789"),
        ("bytes=-99", 206, "bytes 0-9/10", "0123456789"),
        ("bytes=10-", 416, "bytes */10", ""),
        ("bytes=-0", 416, "bytes */10", ""),
        ("bytes=0-1,4-5", 200, "", "0123456789"),
    ] {
        let response = send(&daemon, "GET", &uri, &[("range", range)]).await;
        assert_eq!(response.status(), status, "{range}");
        assert_eq!(header(&response, "content-range"), content_range, "{range}");
        assert_eq!(response.text().await.unwrap(), body, "{range}");
    }
}

#[tokio::test]
async fn a_read_keeps_to_its_conditions() {
    let daemon = Daemon::start("");
    let uri = daemon.put("a", "0123456789");
    let head = send(&daemon, "HEAD", &uri, &[]).await;
    assert_eq!(header(&head, "content-length"), "10");
    let etag = header(&head, "etag");
    let date = header(&head, "last-modified");
    let long_ago = "Sat, 01 Jan 2000 00:00:00 GMT";

    for (name, value, status) in [
        ("if-none-match", etag, 304),
        ("if-none-match", "\"other\"", 206),
        ("if-modified-since", date, 304),
        ("if-modified-since", long_ago, 206),
        ("if-match", etag, 206),
        ("if-match", "\"other\"", 412),
        ("if-unmodified-since", long_ago, 412),
        ("if-range", etag, 206),
        ("if-range", date, 206),
        ("if-range", "\"other\"", 200),
        ("if-range", "Fri, 01 Jan 2100 00:00:00 GMT", 200),
    ] {
        let headers = [(name, value), ("range", "bytes=2-4")];
        let response = send(&daemon, "GET", &uri, &headers).await;
        assert_eq!(response.status(), status, "{name}: {value}");
    }
}

#[tokio::test]
async fn a_write_keeps_to_its_conditions() {
    let daemon = Daemon::start("");

    for (name, value, status) in [
        ("if-none-match", "*", 412),
        ("if-none-match", "$ETAG", 412),
        ("if-none-match", "\"other\"", 204),
        ("if-match", "$ETAG", 204),
        ("if-match", "\"other\", $ETAG", 204),
        ("if-match", "*", 204),
        ("if-match", "\"other\"", 412),
        ("if-match", "W/$ETAG", 412),
        ("if-match", "unquoted", 412),
        ("if-unmodified-since", "Sat, 01 Jan 2000 00:00:00 GMT", 412),
        ("content-range", "bytes 0-2/10", 400),
        ("content-encoding", "gzip", 415),
        ("x-oc-mtime", "NaN", 400),
    ] {
        let uri = daemon.put("a", "old");
        let head = send(&daemon, "HEAD", &uri, &[]).await;
        let value = value.replace("$ETAG", header(&head, "etag"));

        let response = send(&daemon, "PUT", &uri, &[(name, &value)]).await;
        assert_eq!(response.status(), status, "{name}: {value}");
        let expected = if status == 204 { "new" } else { "old" };
        assert_eq!(daemon.text("a"), expected, "{name}: {value}");
    }

    let missing = send(&daemon, "PUT", &daemon.uri("b"), &[("if-match", "*")]).await;
    assert_eq!(missing.status(), 412);
}

#[tokio::test]
async fn a_time_that_http_cannot_spell_is_still_served() {
    let daemon = Daemon::start("");
    let uri = daemon.uri("a");
    send(&daemon, "PUT", &uri, &[("alcove-modified-ms", "-5000")]).await;

    let response = send(&daemon, "GET", &uri, &[]).await;
    assert_eq!(header(&response, "alcove-modified-ms"), "-5000");
    assert_eq!(header(&response, "last-modified"), "");
}

#[tokio::test]
async fn content_never_runs_as_our_origin() {
    let daemon = Daemon::start("");
    let uri = daemon.put("page.html", "<script>alert(1)</script>");

    let response = send(&daemon, "GET", &uri, &[]).await;
    assert_eq!(header(&response, "content-type"), "text/html");
    assert!(header(&response, "content-security-policy").starts_with("sandbox;"));
    assert_eq!(header(&response, "x-content-type-options"), "nosniff");
}

#[tokio::test]
async fn another_origin_cannot_tell_a_missing_file_from_one_that_is_there() {
    let daemon = Daemon::start("");
    for uri in [daemon.put("there", ""), daemon.uri("missing")] {
        for path in [content_path(&uri), uri.replace("file://", "/dav/file")] {
            let request = daemon.request("GET", &path).bearer_auth(daemon.token());
            let response = request.send().await.unwrap();
            let policy = header(&response, "cross-origin-resource-policy");
            assert_eq!(policy, "same-origin", "{path}");
        }
    }
}

#[tokio::test]
async fn a_stranger_is_asked_for_a_bearer_token() {
    let daemon = Daemon::start("");
    let request = daemon.content("GET", "wrong", &daemon.uri("a"));
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 401);
    assert_eq!(header(&response, "www-authenticate"), "Bearer");
}

#[tokio::test]
async fn with_no_token_no_web_page_gets_in() {
    let daemon = Site::new().serve(&["--without-connection-token"]);
    let path = content_path(&daemon.put("a", "secret"));

    for (name, value, status) in [
        ("host", "localhost:1", 200),
        ("host", "[::1]:1", 200),
        ("host", "rebound.example:1", 403),
        ("host", "localhost.rebound.example", 403),
        ("origin", "https://page.example", 403),
        ("sec-fetch-site", "cross-site", 403),
        ("sec-fetch-site", "same-site", 403),
        ("sec-fetch-site", "none", 200),
    ] {
        let request = daemon.request("GET", &path).header(name, value);
        assert_eq!(request.send().await.unwrap().status(), status, "{value}");
    }
}

#[tokio::test]
async fn a_stream_passes_the_gate_before_its_body_is_read() {
    let daemon = Daemon::with_users(people_with(&["file:get"]), "");
    let uri = daemon.put("a", "old");

    let by_password = daemon.request("GET", &content_path(&uri));
    let by_password = by_password.basic_auth("any name", Some("ana"));
    assert_eq!(by_password.send().await.unwrap().status(), 200);

    let stranger = daemon.begin_upload("nobody", &uri, MIB, &[]).await;
    assert_eq!(stranger.status().await, 401);
    let reader = daemon.begin_upload("ana", &uri, MIB, &[]).await;
    assert_eq!(reader.status().await, 403);
}

#[tokio::test]
async fn a_client_that_keeps_sending_still_learns_of_its_refusal() {
    let daemon = Daemon::start("");
    let uri = daemon.put("a", "old");
    let create_only = ["If-None-Match: *"];

    let token = daemon.token();
    let mut upload = daemon
        .begin_upload(&token, &uri, 16 * MIB, &create_only)
        .await;
    upload.send(&vec![0; 16 * MIB]).await;
    assert_eq!(upload.status().await, 412);
}

#[tokio::test]
async fn a_stream_ends_when_its_grant_is_taken() {
    let daemon = Daemon::with_users(people_with(&["file:get", "file:put"]), "");
    let large = daemon.put("large", vec![0; UNBUFFERABLE]);
    let download = daemon.content("GET", "ana", &large).send().await.unwrap();
    let mut upload = daemon.begin_upload("ana", &daemon.uri("new"), 2, &[]).await;
    upload.send(b"a").await;

    daemon.set_users(people_with(&[]));
    let probe = || daemon.content("HEAD", "ana", &large).send();
    eventually("the grant is gone", async || {
        probe().await.unwrap().status() == 403
    })
    .await;
    // A stream passes the gate again once a second.
    tokio::time::sleep(Duration::from_millis(1100)).await;

    upload.send(b"b").await;
    assert_eq!(upload.status().await, 403);
    assert!(download.bytes().await.is_err());
    assert!(!daemon.has("new"));
}

#[tokio::test]
async fn a_stream_ends_when_its_teams_folder_is_taken() {
    let team_granting = |to_bo: &str| {
        json!({
            "roles": { "homes": ["home:*"] },
            "teams": [{
                "id": "web",
                "folders": { "ana": { "writes": ["docs"] }, "bo": { "writes": [to_bo] } },
            }],
            "users": (["ana", "bo"]
                .map(|id| json!({ "id": id, "roles": ["homes"], "memberships": ["web"] }))),
        })
    };
    let plugins = "plugins = [{ source = 'builtin:home', allow.caller_home = true }]";
    let daemon = Daemon::with_users(team_granting("docs"), plugins);
    let large = "home://web/docs/large";
    let stored = daemon
        .content("PUT", "ana", large)
        .body(vec![0; UNBUFFERABLE]);
    assert_eq!(stored.send().await.unwrap().status(), 204);

    let mut anas = daemon
        .begin_upload("ana", "home://web/docs/a", 1, &[])
        .await;
    let mut bos = daemon.begin_upload("bo", "home://web/docs/b", 1, &[]).await;
    let download = daemon.content("GET", "bo", large).send().await.unwrap();
    daemon.set_users(team_granting("elsewhere"));
    let probe = || daemon.content("HEAD", "bo", large).send();
    eventually("the folder is taken", async || {
        probe().await.unwrap().status() == 403
    })
    .await;
    // A stream passes the gate again once a second.
    tokio::time::sleep(Duration::from_millis(1100)).await;

    anas.send(b"a").await;
    bos.send(b"b").await;
    assert_eq!(anas.status().await, 204);
    assert_eq!(bos.status().await, 403);
    assert!(download.bytes().await.is_err());
}

#[tokio::test]
async fn an_upload_that_stalls_is_refused_and_leaves_nothing() {
    let daemon = Daemon::start("limits.stall = '300ms'");
    let token = daemon.token();
    let mut upload = daemon
        .begin_upload(&token, &daemon.uri("a"), 2 * MIB, &[])
        .await;
    upload.send(&vec![0; MIB]).await;

    assert_eq!(upload.status().await, 408);
    eventually("no draft is left", async || names_in(&daemon).is_empty()).await;
}

#[tokio::test]
async fn a_download_that_stalls_is_cut() {
    let daemon = Daemon::start("limits.stall = '300ms'");
    let path = content_path(&daemon.put("large", vec![0; UNBUFFERABLE]));

    let mut socket = TcpStream::connect(&daemon.address).await.unwrap();
    let head = format!("GET {path}&tkn={} HTTP/1.1\r\n\r\n", daemon.token());
    socket.write_all(head.as_bytes()).await.unwrap();
    let mut status_line = [0; 12];
    socket.read_exact(&mut status_line).await.unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 200");

    eventually("the file is closed", async || {
        !has_open_files_in(daemon.pid(), &daemon)
    })
    .await;
}

#[tokio::test]
async fn an_upload_does_not_hold_up_a_shutdown() {
    let mut daemon = Daemon::start("limits.stall = '10min'");
    let token = daemon.token();
    let mut upload = daemon
        .begin_upload(&token, &daemon.uri("a"), 8 * MIB, &[])
        .await;
    upload.send(&vec![0; 4 * MIB]).await;
    eventually("it has begun", async || {
        has_open_files_in(daemon.pid(), &daemon)
    })
    .await;

    assert!(daemon.stop().await.success());
    assert_eq!(names_in(&daemon), [""; 0]);
}

#[tokio::test]
async fn a_body_that_is_read_whole_does_not_hold_up_a_shutdown() {
    let mut daemon = Daemon::start("limits.stall = '10min'");
    let mut sockets = Vec::new();
    for request in ["POST /v1/files", "PROPPATCH /dav/file/a"] {
        let head = format!(
            "{request}?tkn={} HTTP/1.1\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n",
            daemon.token()
        );
        let mut socket = TcpStream::connect(&daemon.address).await.unwrap();
        socket.write_all(head.as_bytes()).await.unwrap();
        let mut status_line = [0; 12];
        socket.read_exact(&mut status_line).await.unwrap();
        assert_eq!(&status_line, b"HTTP/1.1 100", "{request}");
        sockets.push(socket);
    }

    assert!(daemon.stop().await.success());
}

#[tokio::test]
async fn one_persons_streams_leave_room_for_anothers() {
    let config = "limits = { in_flight = '4MiB', message = '1MiB', resource = '512KiB' }";
    let daemon = Daemon::with_users(people_with(&["file:get"]), config);
    let large = daemon.put("large", vec![0; UNBUFFERABLE]);
    let open = async |person| daemon.content("GET", person, &large).send().await.unwrap();

    let mut held = Vec::new();
    for _ in 0..4 {
        held.push(open("ana").await);
    }
    assert!(held.iter().all(|response| response.status() == 200));

    let refused = open("ana").await;
    assert_eq!(refused.status(), 503);
    assert_has(&refused.text().await.unwrap(), "limits.in_flight");
    assert_eq!(open("bo").await.status(), 200);
}

#[tokio::test]
async fn a_malformed_extension_is_refused_and_any_other_meta_is_ignored() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let list = async |meta| {
        let params = json!({ "uri": daemon.uri(""), "_meta": meta });
        client.call("resourceList", params).await
    };

    for meta in [json!("text"), json!([1]), json!({ "other": 1 })] {
        assert_eq!(list(meta).await.unwrap(), json!({ "entries": [] }));
    }
    let page = |page| json!({ "alcove.page": page });
    list(page(json!({ "limit": 0 })))
        .await
        .fails(INVALID, "limit");
    list(page(json!({ "limt": 1 })))
        .await
        .fails(INVALID, "limt");
    let long_cursor = json!({ "cursor": "x".repeat(10_000) });
    list(page(long_cursor)).await.fails(INVALID, "cursor");
}

async fn session_on_files() -> Session {
    let host = Host::builder().files(Files::new()).build().await;
    host.unwrap().operator()
}

#[tokio::test]
async fn a_session_streams_in_and_out() {
    let site = Site::new();
    let session = session_on_files().await;
    let uri = site.uri("tool");
    let data = pattern(MIB + 5);
    let time = UNIX_EPOCH + Duration::from_secs(1_600_000_000);

    let options = Write::default().attributes(Attributes::new().modified(time).executable(true));
    let etag = session.write_from(&uri, &data[..], options).await.unwrap();
    let mode = fs::metadata(site.path("tool"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o100, 0o100);

    let mut reader = session.open(&uri, 3..=MIB as u64).await.unwrap();
    assert_eq!(reader.metadata().etag, etag);
    let mut part = Vec::new();
    reader.read_to_end(&mut part).await.unwrap();
    assert!(part == data[3..=MIB]);

    let page = session.list_page(&site.uri(""), None).await.unwrap();
    assert_eq!(page.entries[0].modified, Some(time));
    assert_eq!(page.entries[0].size, Some(data.len() as u64));
}

#[tokio::test]
async fn a_sessions_read_that_has_failed_never_ends_well() {
    let site = Site::new();
    let session = session_on_files().await;
    let uri = site.put("a", pattern(4 * MIB));

    let mut reader = session.open(&uri, ..).await.unwrap();
    site.put("a", "cut short");
    for _ in 0..2 {
        assert!(reader.read_to_end(&mut Vec::new()).await.is_err());
    }
}

#[tokio::test]
async fn a_sessions_write_that_is_dropped_leaves_nothing() {
    let site = Site::new();
    let session = session_on_files().await;
    let uri = site.uri("a");
    let (mut feed, content) = tokio::io::duplex(1024);
    let data = pattern(4 * MIB);

    tokio::select! {
        outcome = session.write_from(&uri, content, Write::default()) => panic!("{outcome:?}"),
        fed = feed.write_all(&data) => fed.unwrap(),
    }
    let pid = std::process::id();
    eventually("it has ended", async || !has_open_files_in(pid, &site)).await;
    assert_eq!(names_in(&site), [""; 0]);
}

#[tokio::test]
async fn a_sessions_stream_refuses_the_options_of_a_splice() {
    let site = Site::new();
    let session = session_on_files().await;
    let uri = site.put("a", "old");

    for options in [
        Write::new("x"),
        Write::default().splice(WriteMode::Append, 0),
    ] {
        let outcome = session.write_from(&uri, &b"new"[..], options).await;
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Invalid);
    }
    assert_eq!(site.text("a"), "old");
}
