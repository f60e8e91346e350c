//! `file:`: URIs, encodings, reads and writes.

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
    let (client, root) = (daemon.operator().await, daemon.uri(""));
    let names: [(&[u8], &str); 4] = [
        ("a b#1?+&é.txt".as_bytes(), "a%20b%231%3F+&%C3%A9.txt"),
        (b"x%20y", "x%2520y"),
        (b"x y", "x%20y"),
        (b"caf\xe9\n", "caf%E9%0A"),
    ];
    names.iter().for_each(|(name, spelt)| {
        fs::write(daemon.path("").join(OsStr::from_bytes(name)), spelt).unwrap()
    });
    for (_, spelt) in names {
        assert_eq!(
            client.read(&format!("{root}/{spelt}")).await.unwrap(),
            spelt
        );
        let emitted = client.resolve(&format!("{root}/{spelt}")).await.unwrap()["uri"].take();
        assert_eq!(client.read(emitted.as_str().unwrap()).await.unwrap(), spelt);
    }
}

#[tokio::test]
async fn local_spellings_are_one_file_and_another_host_is_refused() {
    let daemon = Daemon::start("");
    let (client, path) = (
        daemon.operator().await,
        daemon.put("f", "x").replace("file://", ""),
    );
    for prefix in ["file://", "file:", "file://localhost", "FILE://", ""] {
        assert_eq!(client.read(&format!("{prefix}{path}")).await.unwrap(), "x");
    }
    client
        .read("file://tmp/f")
        .await
        .fails(INVALID, "another host");
    client.read("file:f").await.fails(DENIED, "relative");
}

#[tokio::test]
async fn a_read_reports_its_own_encoding_and_writes_back_the_same() {
    let daemon = Daemon::start("");
    let (client, mut random) = (daemon.operator().await, fastrand::Rng::with_seed(1));
    let noise: Vec<u8> = (0..1 << 20).map(|_| random.u8(..)).collect();
    let prose = "é\"\\\n\u{1}😀 ".repeat(100_000);
    let contents: [(&[u8], &str); 6] = [
        (b"\xef\xbb\xbfa\r\nb\nc", "utf-8"),
        (b"", "utf-8"),
        (b"caf\xe9\n", "base64"),
        (b"a\0b", "base64"),
        (&noise, "base64"),
        (prose.as_bytes(), "utf-8"),
    ];
    for (bytes, encoding) in contents {
        let params = json!({ "uri": daemon.put("f", bytes), "encoding": "utf-8" });
        let read = client.call("resourceRead", params.clone()).await.unwrap();
        assert_eq!(read["encoding"], encoding);
        client
            .write_with(&daemon.uri("back"), "", read)
            .await
            .unwrap();
        assert!(fs::read(daemon.path("back")).unwrap() == bytes);
        let asked = client
            .call(
                "resourceRead",
                merged(params, json!({ "encoding": "base64" })),
            )
            .await
            .unwrap();
        assert!(asked["data"] == STANDARD.encode(bytes));
    }
}

#[tokio::test]
async fn only_a_regular_file_is_read_written_or_copied() {
    let daemon = Daemon::start("");
    let (client, fifo, file) = (
        daemon.operator().await,
        daemon.uri("fifo"),
        daemon.put("f", "x"),
    );
    daemon.run("mkfifo fifo");
    client.read(&fifo).await.fails(DENIED, "not a regular file");
    client
        .write(&fifo, "x")
        .await
        .fails(DENIED, "not a regular file");
    client
        .copy(&fifo, &daemon.uri("copy"))
        .await
        .fails(DENIED, "not a regular file");
    client
        .copy(&file, &fifo)
        .await
        .fails(DENIED, "not a regular file");
    client
        .read("file:///dev/zero")
        .await
        .fails(DENIED, "not a regular file");
    client
        .read(&daemon.uri(""))
        .await
        .fails(NOT_FOUND, "directory");
    client
        .write(&daemon.uri(""), "x")
        .await
        .fails(DENIED, "directory");
    assert_eq!(
        client.read("file:///proc/version").await.unwrap(),
        fs::read_to_string("/proc/version").unwrap()
    );
}

#[tokio::test]
async fn a_write_keeps_the_mode_and_the_links_of_its_file() {
    let daemon = Daemon::start("");
    let (client, file) = (daemon.operator().await, daemon.put("f", "old content"));
    fs::set_permissions(daemon.path("f"), Permissions::from_mode(0o750)).unwrap();
    fs::hard_link(daemon.path("f"), daemon.path("g")).unwrap();
    client.write(&file, "new").await.unwrap();
    assert_eq!(
        (
            daemon.text("g").as_str(),
            daemon.path("f").metadata().unwrap().mode() & 0o777
        ),
        ("new", 0o750)
    );
    assert_eq!(client.list(&daemon.uri("")).await.unwrap(), ["f", "g"]);
}

#[tokio::test]
async fn a_read_follows_a_link_and_a_write_refuses_one() {
    let daemon = Daemon::start("");
    let (client, target) = (daemon.operator().await, daemon.put("d/f", "old"));
    let (link, dangling) = (daemon.link("link", "d/f"), daemon.link("dangling", "none"));
    daemon.link("alias", "d");
    assert_eq!(client.read(&link).await.unwrap(), "old");
    assert_eq!(client.resolve(&link).await.unwrap()["uri"], target);
    let own = client
        .call(
            "resourceResolve",
            json!({ "uri": link, "followSymlinks": false }),
        )
        .await
        .unwrap();
    assert_eq!(
        (&own["uri"], &own["type"]),
        (&json!(link), &json!("symlink"))
    );
    client.resolve(&dangling).await.fails(NOT_FOUND, "");
    client
        .write(&link, "new")
        .await
        .fails(DENIED, "symbolic link");
    client
        .write(&dangling, "new")
        .await
        .fails(DENIED, "symbolic link");
    client.write(&daemon.uri("alias/f"), "new").await.unwrap();
    assert_eq!(daemon.text("d/f"), "new");
    assert_eq!(
        client.list(&daemon.uri("")).await.unwrap(),
        ["alias/", "d/", "dangling", "link"]
    );
}

#[tokio::test]
async fn an_etag_changes_with_a_quick_write_of_the_same_length() {
    let daemon = Daemon::start("");
    let (client, file) = (daemon.operator().await, daemon.put("f", "00"));
    for round in 10..40 {
        let etag = client.resolve(&file).await.unwrap()["etag"].take();
        daemon.put("f", round.to_string());
        client
            .write_with(&file, "xx", json!({ "ifMatch": etag }))
            .await
            .fails(CONFLICT, "changed");
    }
}

#[tokio::test]
async fn racing_connections_lose_no_append_and_see_no_half_write() {
    let daemon = Daemon::start("");
    let (log, page) = (daemon.uri("log"), daemon.put("page", "0".repeat(200_000)));
    let race = async |digit: u8| {
        let client = daemon.operator().await;
        for _ in 0..10 {
            client
                .write_with(&log, digit, json!({ "mode": "append" }))
                .await
                .unwrap();
            client
                .write(&page, digit.to_string().repeat(200_000))
                .await
                .unwrap();
            let seen = client.read(&page).await.unwrap();
            assert!(seen == seen[..1].repeat(200_000));
        }
    };
    join_all((0..6).map(race)).await;
    assert!((0..6).all(|digit| daemon.text("log").matches(&digit.to_string()).count() == 10));
}

#[tokio::test]
async fn a_full_disk_leaves_the_old_content_whole() {
    let site = Site::new();
    let daemon = site.serve_unshared(
        &["--map-root-user", "--mount"],
        "mkdir small && mount -t tmpfs -o size=64k none small",
    );
    let (client, file) = (daemon.operator().await, daemon.uri("small/f"));
    client.write(&file, "a".repeat(20_000)).await.unwrap();
    client
        .write(&file, "b".repeat(100_000))
        .await
        .fails(FAILED, "No space");
    client
        .copy(&daemon.put("large", [0; 100_000]), &file)
        .await
        .fails(FAILED, "No space");
    client
        .write(&daemon.uri("small/new"), "b".repeat(100_000))
        .await
        .fails(FAILED, "No space");
    assert!(client.read(&file).await.unwrap() == "a".repeat(20_000));
    assert_eq!(client.list(&daemon.uri("small")).await.unwrap(), ["f"]);
    client.write(&file, "c".repeat(40_000)).await.unwrap();
}

#[tokio::test]
async fn what_the_process_may_not_open_is_denied() {
    let daemon = Site::new().serve_unshared(
        &["--map-user=1000", "--map-group=1000"],
        "mkdir -m 0 closed",
    );
    let (client, file) = (daemon.operator().await, daemon.put("f", "x"));
    fs::set_permissions(daemon.path("f"), Permissions::from_mode(0o000)).unwrap();
    client.read(&file).await.fails(DENIED, "Permission denied");
    client
        .write(&file, "y")
        .await
        .fails(DENIED, "Permission denied");
    client
        .list(&daemon.uri("closed"))
        .await
        .fails(DENIED, "Permission denied");
    client
        .resolve(&daemon.uri("closed/f"))
        .await
        .fails(DENIED, "Permission denied");
    fs::remove_dir(daemon.path("closed")).unwrap();
}
