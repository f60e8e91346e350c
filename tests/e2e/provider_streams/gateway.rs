//! A provider on the SDK, `tests/guests/gateway`, in front of a web server.

use alcove::ErrorKind::{Denied, NotFound, Unsupported};
use alcove::{Host, Session};

use super::{MIB, assert_fails, download, rest_of};
use crate::support::*;

/// Starts a host whose gateway has this one entry in `allow.http`.
async fn gateway(site: &Site, granted: Value) -> Session {
    let entry = json!({ "source": guest("gateway"), "allow": { "http": [granted] } });
    let builder = Host::builder().data_dir(site.daemon_path("data"));
    let builder = builder.plugin(serde_json::from_value(entry).unwrap());
    builder.build().await.unwrap().operator()
}

/// A gateway in front of a daemon, whose WebDAV is a real server of ranges.
struct BeforeDaemon {
    session: Session,
    _site: Site,
    /// The URL of the daemon's `mem:`, where the file `f` is.
    folder: String,
    daemon: Daemon,
}

impl BeforeDaemon {
    async fn start(content: Vec<u8>) -> Self {
        let daemon = Daemon::start("plugins = ['builtin:mem']");
        let put = daemon.content("PUT", &daemon.token(), "mem:///f");
        assert_eq!(put.body(content).send().await.unwrap().status(), 204);

        let origin = format!("http://{}", daemon.address);
        let granted = json!({ "origin": origin, "bearer_file": daemon.daemon_path("data/token") });
        let site = Site::new();
        Self {
            session: gateway(&site, granted).await,
            _site: site,
            folder: format!("{origin}/dav/mem"),
            daemon,
        }
    }
}

#[tokio::test]
async fn open_passes_on_any_range() {
    let content = pattern(2 * MIB);
    let front = BeforeDaemon::start(content.clone()).await;
    let uri = format!("gateway://open?{}/f", front.folder);
    let end = content.len();

    assert!(download(&front.session, &uri, ..).await.unwrap() == content);
    for (first, last) in [(7, MIB), (7, 7), (end - 3, end + 9), (end, end + 1)] {
        let part = download(&front.session, &uri, first as u64..last as u64).await;
        let expected = &content[first..last.min(end)];
        assert!(part.unwrap() == expected, "{first}..{last}");
    }
    assert!(download(&front.session, &uri, 9..).await.unwrap() == content[9..]);
}

#[tokio::test]
async fn open_gives_the_servers_size_and_etag_with_a_range() {
    let front = BeforeDaemon::start(pattern(100)).await;
    let uri = format!("gateway://open?{}/f", front.folder);
    let token = front.daemon.token();
    let head = front.daemon.content("HEAD", &token, "mem:///f");
    let head = head.send().await.unwrap();

    let reader = front.session.open(&uri, 10..20).await.unwrap();

    assert_eq!(reader.metadata().size, Some(100));
    let etag = head.headers()["etag"].to_str().unwrap();
    assert_eq!(reader.metadata().etag.as_deref(), Some(etag));
}

#[tokio::test]
async fn open_fails_for_what_the_server_lacks() {
    let front = BeforeDaemon::start(Vec::new()).await;
    let uri = format!("gateway://open?{}/missing", front.folder);

    assert_fails(front.session.open(&uri, ..).await, NotFound, "answered 404");
}

#[tokio::test]
async fn open_fails_if_the_server_ignores_the_range() {
    let site = Site::new();
    let server = Upstream::start().await;
    let session = gateway(&site, json!({ "origin": server.origin })).await;
    let uri = format!("gateway://open?{}", server.origin);

    assert_eq!(download(&session, &uri, ..).await.unwrap(), b"hello");
    assert_fails(session.open(&uri, 1..3).await, Unsupported, "the range");
}

#[tokio::test]
async fn stream_gives_any_status_with_its_body() {
    let site = Site::new();
    let server = Upstream::start().await;
    let session = gateway(&site, json!({ "origin": server.origin })).await;

    for (path, status, body) in [("", "200", "hello"), ("redirect", "303", "")] {
        let uri = format!("gateway://stream?{}/{path}", server.origin);
        let reader = session.open(&uri, ..).await.unwrap();
        assert_eq!(reader.metadata().etag.as_deref(), Some(status));
        assert_eq!(rest_of(reader).await.unwrap(), body.as_bytes());
    }
}

#[tokio::test]
async fn neither_reaches_an_origin_that_is_not_granted() {
    let site = Site::new();
    let (granted, other) = (Upstream::start().await, Upstream::start().await);
    let session = gateway(&site, json!({ "origin": granted.origin })).await;

    for method in ["open", "stream"] {
        let uri = format!("gateway://{method}?{}", other.origin);
        assert_fails(session.open(&uri, ..).await, Denied, "is not granted");
    }
    assert!(other.requests().is_empty());
}
