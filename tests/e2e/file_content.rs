//! Tests of reads and writes on `file:`, including how URIs are spelt and how content is encoded.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn a_uri_is_decoded_once_and_what_is_emitted_reads_the_same_file() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let root = daemon.uri("");

    // Each file holds its own percent-encoded name, so that a read shows which file it reached.
    let names: [(&[u8], &str); 4] = [
        ("a b#1?+&é.txt".as_bytes(), "a%20b%231%3F+&%C3%A9.txt"),
        (b"x%20y", "x%2520y"),
        (b"x y", "x%20y"),
        (b"caf\xe9\n", "caf%E9%0A"),
    ];
    for (name, encoded) in names {
        let path = daemon.path("").join(OsStr::from_bytes(name));
        fs::write(path, encoded).unwrap();
    }

    for (_name, encoded) in names {
        let uri = format!("{root}/{encoded}");
        assert_eq!(client.read(&uri).await.unwrap(), encoded);

        let resolved = client.resolve(&uri).await.unwrap();
        let emitted = resolved["uri"].as_str().unwrap();
        assert_eq!(client.read(emitted).await.unwrap(), encoded);
    }
}

#[tokio::test]
async fn local_spellings_are_one_file_and_another_host_is_refused() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let path = daemon.put("f", "x").replace("file://", "");

    for prefix in ["file://", "file:", "file://localhost", "FILE://", ""] {
        assert_eq!(client.read(&format!("{prefix}{path}")).await.unwrap(), "x");
    }

    let result = client.read("file://tmp/f").await;
    result.fails(INVALID, "another host");
    client.read("file:f").await.fails(DENIED, "relative");
}

#[tokio::test]
async fn a_read_reports_its_own_encoding_and_writes_back_the_same() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..1 << 20).map(|_| random.u8(..)).collect();
    let prose = "é\"\\\n\u{1}😀 ".repeat(100_000);
    let cases: [(&[u8], &str); 6] = [
        (b"\xef\xbb\xbfa\r\nb\nc", "utf-8"),
        (b"", "utf-8"),
        (b"caf\xe9\n", "base64"),
        (b"a\0b", "base64"),
        (&noise, "base64"),
        (prose.as_bytes(), "utf-8"),
    ];

    // Contents are compared with `==`, so that a failure does not print a megabyte.
    for (bytes, expected_encoding) in cases {
        let uri = daemon.put("f", bytes);

        let as_text = json!({ "uri": uri, "encoding": "utf-8" });
        let content = client.call("resourceRead", as_text).await.unwrap();
        assert_eq!(content["encoding"], expected_encoding);

        // The `data` and `encoding` of the read become the parameters of the write.
        let back = daemon.uri("back");
        client.write_with(&back, "", content).await.unwrap();
        assert!(fs::read(daemon.path("back")).unwrap() == bytes);

        let as_base64 = json!({ "uri": uri, "encoding": "base64" });
        let content = client.call("resourceRead", as_base64).await.unwrap();
        assert!(content["data"] == STANDARD.encode(bytes));
    }
}

#[tokio::test]
async fn only_a_regular_file_is_read_written_or_copied() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let directory = daemon.uri("");
    let fifo = daemon.uri("fifo");
    let copy = daemon.uri("copy");
    let file = daemon.put("f", "x");
    daemon.run("mkfifo fifo");

    let cause = "not a regular file";
    client.read(&fifo).await.fails(DENIED, cause);
    client.write(&fifo, "x").await.fails(DENIED, cause);
    client.copy(&fifo, &copy).await.fails(DENIED, cause);
    client.copy(&file, &fifo).await.fails(DENIED, cause);
    client.read("file:///dev/zero").await.fails(DENIED, cause);

    client.read(&directory).await.fails(NOT_FOUND, "directory");
    let result = client.write(&directory, "x").await;
    result.fails(DENIED, "directory");

    // A file in `/proc` is regular, although it reports a size of zero.
    let version = client.read("file:///proc/version").await.unwrap();
    assert_eq!(version, fs::read_to_string("/proc/version").unwrap());
}

#[tokio::test]
async fn a_write_keeps_the_mode_and_the_links_of_its_file() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let file = daemon.put("f", "old content");
    fs::set_permissions(daemon.path("f"), Permissions::from_mode(0o750)).unwrap();
    fs::hard_link(daemon.path("f"), daemon.path("g")).unwrap();

    client.write(&file, "new").await.unwrap();

    assert_eq!(daemon.text("g"), "new");
    assert_eq!(daemon.path("f").metadata().unwrap().mode() & 0o777, 0o750);
    assert_eq!(client.list(&daemon.uri("")).await.unwrap(), ["f", "g"]);
}

#[tokio::test]
async fn a_read_follows_a_link_and_a_write_refuses_one() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let target = daemon.put("d/f", "old");
    let link = daemon.link("link", "d/f");
    let dangling = daemon.link("dangling", "none");
    daemon.link("alias", "d");

    assert_eq!(client.read(&link).await.unwrap(), "old");
    assert_eq!(client.resolve(&link).await.unwrap()["uri"], target);

    let params = json!({ "uri": link, "followSymlinks": false });
    let unfollowed = client.call("resourceResolve", params).await.unwrap();
    assert_eq!(unfollowed["uri"], link);
    assert_eq!(unfollowed["type"], "symlink");
    client.resolve(&dangling).await.fails(NOT_FOUND, "");

    let result = client.write(&link, "new").await;
    result.fails(DENIED, "symbolic link");
    let result = client.write(&dangling, "new").await;
    result.fails(DENIED, "symbolic link");

    // A write does follow a link that is not the last component of its path.
    client.write(&daemon.uri("alias/f"), "new").await.unwrap();
    assert_eq!(daemon.text("d/f"), "new");
    let names = client.list(&daemon.uri("")).await.unwrap();
    assert_eq!(names, ["alias/", "d/", "dangling", "link"]);
}

#[tokio::test]
async fn an_etag_changes_with_a_quick_write_of_the_same_length() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let file = daemon.put("f", "00");

    for two_digits in 10..40 {
        let resolved = client.resolve(&file).await.unwrap();
        daemon.put("f", two_digits.to_string());

        let if_unchanged = json!({ "ifMatch": resolved["etag"] });
        let result = client.write_with(&file, "xx", if_unchanged).await;
        result.fails(CONFLICT, "changed");
    }
}

#[tokio::test]
async fn racing_connections_lose_no_append_and_see_no_half_write() {
    const CONNECTIONS: u8 = 6;
    const ROUNDS: usize = 10;
    const PAGE_SIZE: usize = 200_000;

    let daemon = Daemon::start("");
    let log = daemon.uri("log");
    let page = daemon.put("page", "0".repeat(PAGE_SIZE));

    // Each connection appends its digit to the log and fills the page with it.
    let race = async |digit: u8| {
        let client = daemon.operator().await;
        for _ in 0..ROUNDS {
            let append = json!({ "mode": "append" });
            client.write_with(&log, digit, append).await.unwrap();
            let content = digit.to_string().repeat(PAGE_SIZE);
            client.write(&page, content).await.unwrap();

            let seen = client.read(&page).await.unwrap();
            let first_digit = &seen[..1];
            assert!(seen == first_digit.repeat(PAGE_SIZE));
        }
    };
    join_all((0..CONNECTIONS).map(race)).await;

    let appended = daemon.text("log");
    for digit in 0..CONNECTIONS {
        assert_eq!(appended.matches(&digit.to_string()).count(), ROUNDS);
    }
}

#[tokio::test]
async fn a_full_disk_leaves_the_old_content_whole() {
    let prelude = "mkdir small && mount -t tmpfs -o size=64k none small";
    let daemon = Site::new().serve_unshared(UNSHARE_MOUNTS, prelude);
    let client = daemon.operator().await;
    let file = daemon.uri("small/f");
    let old_content = "a".repeat(20_000);
    let too_large = "b".repeat(100_000);
    client.write(&file, &old_content).await.unwrap();

    let result = client.write(&file, &too_large).await;
    result.fails(FAILED, "No space");
    let large_file = daemon.put("large", [0; 100_000]);
    let result = client.copy(&large_file, &file).await;
    result.fails(FAILED, "No space");
    let result = client.write(&daemon.uri("small/new"), &too_large).await;
    result.fails(FAILED, "No space");

    assert!(client.read(&file).await.unwrap() == old_content);
    assert_eq!(client.list(&daemon.uri("small")).await.unwrap(), ["f"]);

    // This fits only if the failures gave back the space that they took.
    client.write(&file, "c".repeat(40_000)).await.unwrap();
}

#[tokio::test]
async fn what_the_process_may_not_open_is_denied() {
    let daemon = Site::new().serve_unshared(UNSHARE_UNPRIVILEGED, "mkdir -m 0 closed");
    let client = daemon.operator().await;
    let directory = daemon.uri("closed");
    let inside = daemon.uri("closed/f");
    let file = daemon.put("f", "x");
    fs::set_permissions(daemon.path("f"), Permissions::from_mode(0o000)).unwrap();

    let cause = "Permission denied";
    client.read(&file).await.fails(DENIED, cause);
    client.write(&file, "y").await.fails(DENIED, cause);
    client.list(&directory).await.fails(DENIED, cause);
    client.resolve(&inside).await.fails(DENIED, cause);

    fs::remove_dir(daemon.path("closed")).unwrap();
}
