//! `zip:` with `config.root`, which takes its archives from another scheme.

use std::fs::{self, File};
use std::io::{Cursor, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use zip::CompressionMethod::{self, Deflated, Stored};
use zip::write::SimpleFileOptions;

use crate::support::*;

const MIB: usize = 1024 * 1024;

const ON_HOMES: &str = "
    [[plugins]]
    source = 'builtin:home'
    allow.caller_home = true
    [[plugins]]
    source = 'builtin:zip'
    config.root = 'home:///'
    allow.resources = [{ uri = 'home:' }]";

const ON_FILES: &str = "
    [[plugins]]
    source = 'builtin:zip'
    config.root = 'file://$WORK/archives'
    allow.resources = [{ uri = 'file:' }]";

/// Returns an archive whose one member is `f`.
fn archive(method: CompressionMethod, content: &[u8]) -> Vec<u8> {
    let options = SimpleFileOptions::default().compression_method(method);
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("f", options).unwrap();
    zip.write_all(content).unwrap();
    zip.finish().unwrap().into_inner()
}

async fn upload(daemon: &Daemon, token: &str, uri: &str, content: Vec<u8>) {
    let response = daemon.content("PUT", token, uri).body(content).send().await;
    response.unwrap().error_for_status().unwrap();
}

/// Returns the body of the operator's GET of `range`, which is written as in the `Range` header.
async fn download(daemon: &Daemon, uri: &str, range: &str) -> Vec<u8> {
    let request = daemon.content("GET", &daemon.token(), uri);
    let response = request.header("range", format!("bytes={range}")).send();
    let response = response.await.unwrap().error_for_status().unwrap();
    response.bytes().await.unwrap().into()
}

/// Returns how many bytes the daemon has read from files and pipes.
fn bytes_read(daemon: &Daemon) -> usize {
    let counts = fs::read_to_string(format!("/proc/{}/io", daemon.pid())).unwrap();
    let count = counts.lines().find_map(|line| line.strip_prefix("rchar: "));
    count.unwrap().parse().unwrap()
}

/// Writes an archive of 1 GiB that takes no room. Its member `f` is stored, and has `hello` at
/// `offset` among zeros. Its checksum is false, which only a read of all of it could tell.
fn write_sparse_archive(mut file: File, offset: u64) {
    const SIZE: u32 = 1 << 30;
    const MARK: &[u8] = b"content";

    // The sizes of a small archive are patched, and its index is then moved far out.
    let mut bytes = archive(Stored, MARK);
    let start = bytes.windows(MARK.len()).position(|it| it == MARK).unwrap();
    let index = start + MARK.len();
    let index_position_field = bytes.len() - 6;
    for (field, value) in [
        (index + 20, SIZE),
        (index + 24, SIZE),
        (index_position_field, start as u32 + SIZE),
    ] {
        bytes[field..field + 4].copy_from_slice(&value.to_le_bytes());
    }

    file.write_all(&bytes[..start]).unwrap();
    for (distance, data) in [(offset, &b"hello"[..]), (SIZE.into(), &bytes[index..])] {
        file.seek(SeekFrom::Start(start as u64 + distance)).unwrap();
        file.write_all(data).unwrap();
    }
}

/// Returns the path of the file called `name` below `directory`.
fn find_file(directory: &Path, name: &str) -> Option<PathBuf> {
    directory.read_dir().ok()?.find_map(|entry| {
        let path = entry.unwrap().path();
        if path.ends_with(name) {
            return Some(path);
        }
        find_file(&path, name)
    })
}

#[tokio::test]
async fn five_bytes_of_a_huge_archive_in_a_home_do_not_fetch_it() {
    let daemon = Daemon::start(ON_HOMES);
    let token = daemon.token();
    upload(&daemon, &token, "home:///huge.zip", archive(Stored, b"")).await;
    let stored = find_file(&daemon.daemon_path("data"), "huge.zip").unwrap();
    write_sparse_archive(File::create(stored).unwrap(), 700_000_000);
    // This starts an instance, whose code the daemon reads from its disk.
    daemon.operator().await.list("zip:///").await.unwrap();

    let before = bytes_read(&daemon);
    let bytes = download(&daemon, "zip:///huge.zip/f", "700000000-700000004").await;

    assert_eq!(bytes, b"hello");
    let fetched = bytes_read(&daemon) - before;
    assert!(fetched < 100_000, "it read {fetched} bytes");
}

#[tokio::test]
async fn a_stored_member_passes_through_and_a_compressed_one_comes_in_parts() {
    let daemon = Daemon::start(ON_HOMES);
    let content = pattern(6 * MIB + 5);
    let calls = async || {
        let series = r#"alcove_call_seconds_count{scheme="home",operation="get"}"#;
        daemon.metric(series).await.unwrap_or_default()
    };

    for method in [Stored, Deflated] {
        let bytes = archive(method, &content);
        upload(&daemon, &daemon.token(), "home:///a.zip", bytes).await;
        let before = calls().await;

        assert!(download(&daemon, "zip:///a.zip/f", "0-").await == content);

        // Through the guest, the stored member would take a dozen fetches.
        let fetches = calls().await - before;
        assert!(
            method == Deflated || (1.0..=8.0).contains(&fetches),
            "{fetches}"
        );
    }
}

#[tokio::test]
async fn each_person_sees_the_archives_of_their_own_home() {
    let tokens = ["ana", "bob"];
    let people = tokens.map(|id| json!({ "id": id, "roles": ["admin"] }));
    let daemon = Daemon::with_users(json!({ "users": people }), ON_HOMES);
    for token in tokens {
        let bytes = archive(Deflated, token.as_bytes());
        upload(&daemon, token, "home:///a%20%231%3F.zip", bytes).await;
    }

    for token in tokens {
        let client = daemon.person(token).await;
        assert_eq!(client.list("zip:///").await.unwrap(), ["a #1?.zip/"]);
        let content = client.read("zip:///a%20%231%3F.zip/f").await;
        assert_eq!(content.unwrap(), token);
    }
    assert!(!daemon.log().contains("/archives"), "{}", daemon.log());
}

#[tokio::test]
async fn a_cached_index_serves_nobody_after_the_archive_has_changed_or_gone() {
    let daemon = Daemon::start(ON_HOMES);
    let client = daemon.operator().await;
    for content in ["one", "two"] {
        let bytes = archive(Stored, content.as_bytes());
        upload(&daemon, &daemon.token(), "home:///a.zip", bytes).await;
        assert_eq!(client.read("zip:///a.zip/f").await.unwrap(), content);
    }

    let without_home = daemon
        .narrowed(&client, json!({ "read": ["zip:///"] }))
        .await;
    without_home.list("zip:///a.zip").await.fails(DENIED, "");

    client.delete("home:///a.zip", false).await.unwrap();
    client.list("zip:///a.zip").await.fails(NOT_FOUND, "");
}

#[tokio::test]
async fn a_watch_hears_of_an_archive_that_changes_in_the_home() {
    let daemon = Daemon::start(ON_HOMES);
    let client = daemon.operator().await;
    let put = async |content: &[u8]| {
        let bytes = archive(Stored, content);
        upload(&daemon, &daemon.token(), "home:///a.zip", bytes).await;
    };
    let mut all = client.watch("zip:///").await;

    put(b"1").await;
    all.until(&["added a.zip/f"]).await;

    let mut member = client.watch("zip:///a.zip/f").await;
    put(b"2").await;
    all.until(&["updated a.zip/f"]).await;
    member.until(&["updated ."]).await;

    client.delete("home:///a.zip", false).await.unwrap();
    member.until(&["deleted ."]).await;
    put(b"3").await;
    member.until(&["added ."]).await;
}

#[tokio::test]
async fn a_watch_follows_the_root_itself() {
    let daemon = Daemon::start(ON_FILES);
    daemon.put("archives/a.zip", archive(Stored, b""));
    daemon.link("archives/cycle", ".");
    let client = daemon.operator().await;
    let before = daemon.kernel_watches();

    let mut watch = client.watch("zip:///").await;

    assert!(daemon.kernel_watches() > before);
    fs::remove_file(daemon.path("archives/a.zip")).unwrap();
    let changes = watch.until(&["deleted a.zip"]).await;
    assert!(
        changes.iter().all(|it| !it.contains("cycle")),
        "{changes:?}"
    );
}

#[tokio::test]
async fn a_link_is_followed_only_within_the_root() {
    let daemon = Daemon::start(ON_FILES);
    daemon.put("archives/d/a.zip", archive(Deflated, b"inside"));
    daemon.put("b.zip", archive(Deflated, b"outside"));
    daemon.link("archives/in.zip", "d/a.zip");
    daemon.link("archives/out.zip", "../b.zip");
    let client = daemon.operator().await;

    assert_eq!(client.read("zip:///in.zip/f").await.unwrap(), "inside");
    let resolved = client.resolve("zip:///in.zip/f").await.unwrap();
    assert_eq!(resolved["uri"], "zip:///d/a.zip/f");
    let outside = client.read("zip:///out.zip/f").await;
    outside.fails(DENIED, "leads out of the provider's root");
    assert_eq!(client.list("zip:///").await.unwrap(), ["d/", "in.zip/"]);
}

#[tokio::test]
async fn it_passes_the_suite_on_a_home() {
    let daemon = Daemon::start(ON_HOMES);
    let bytes = archive(Deflated, b"content");
    upload(&daemon, &daemon.token(), "home:///a.zip", bytes).await;

    let url = daemon.url(&daemon.token());
    let verdicts = daemon.run(&format!("alcove suite {url} zip:///"));

    assert!(!verdicts.contains("\"fail\""), "{verdicts}");
    assert_has(&verdicts, "\"pass\"");
}
