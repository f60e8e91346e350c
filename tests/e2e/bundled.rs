//! Tests of the providers that are bundled with the daemon, chiefly `builtin:mem` and
//! `builtin:zip`.

mod streams;

use std::io::{Cursor, Write};

use futures_util::future::join_all;
use zip::write::SimpleFileOptions;

use crate::support::*;

/// The config that serves `mem:` with little memory, so that a test can fill it.
const SMALL_MEM_CONFIG: &str = "plugins = [{ source = 'builtin:mem', limits.memory = '8MiB' }]";

/// The config that serves the archives in the `work` directory as `zip:`.
const ZIP_CONFIG: &str = "[[plugins]]
source = 'builtin:zip'
allow.dirs = [{ host = '$WORK', guest = '/archives' }]
limits.memory = '32MiB'";

/// Returns a zip archive of `members`, each of which is a name and its content.
fn archive(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[tokio::test]
async fn mem_refuses_a_write_before_it_runs_out_and_keeps_what_it_has() {
    let daemon = Daemon::start(SMALL_MEM_CONFIG);
    let client = daemon.operator().await;
    let data = "x".repeat(300_000);

    let result = client.write("mem:///huge", data.repeat(30)).await;
    result.fails(INVALID, "limits.memory");

    let mut stored = 0;
    loop {
        let result = client.write(&format!("mem:///{stored}"), &data).await;
        if result.is_err() {
            break;
        }
        stored += 1;
    }
    let result = client.write("mem:///more", &data).await;
    result.fails(FAILED, "full");

    assert!(stored > 3);
    assert_eq!(client.list("mem:///").await.unwrap().len(), stored);
    assert!(client.read("mem:///0").await.unwrap() == data);

    // Deleting files makes room again.
    client.delete("mem:///0", false).await.unwrap();
    client.delete("mem:///1", false).await.unwrap();
    client.write("mem:///more", &data).await.unwrap();
}

#[tokio::test]
async fn mem_counts_the_overwriting_of_a_copy() {
    let daemon = Daemon::start(SMALL_MEM_CONFIG);
    let client = daemon.operator().await;
    let data = "x".repeat(1 << 20);

    // Ten files of 1 MiB fit in 8 MiB only while they share their bytes.
    let copies: Vec<_> = (0..9).map(|index| format!("mem:///{index}")).collect();
    client.write("mem:///original", &data).await.unwrap();
    for copy in &copies {
        client.copy("mem:///original", copy).await.unwrap();
    }

    let results = join_all(copies.iter().map(|copy| client.write(copy, &data))).await;

    let first_failure = results.into_iter().find(Result::is_err).unwrap();
    first_failure.fails(FAILED, "full");
    assert_eq!(client.list("mem:///").await.unwrap().len(), 10);
}

#[tokio::test]
async fn zip_browses_an_archive_and_passes_the_suite() {
    let daemon = Daemon::start(ZIP_CONFIG);
    let client = daemon.operator().await;
    let bytes = archive(&[
        ("docs/x é.txt", b"inside"),
        ("top", b""),
        ("../escape", b""),
    ]);
    daemon.put("a.zip", bytes);
    daemon.put("notes.txt", "");

    assert_eq!(client.list("zip:///").await.unwrap(), ["a.zip/"]);
    assert_eq!(client.list("zip:///a.zip").await.unwrap(), ["docs/", "top"]);
    let result = client.read("zip:///a.zip/docs/x%20%C3%A9.txt").await;
    assert_eq!(result.unwrap(), "inside");

    client.read("zip:///notes.txt").await.fails(NOT_FOUND, "");
    let result = client.write("zip:///a.zip/top", "").await;
    result.fails(UNSUPPORTED, "put");

    let url = daemon.url(&daemon.token());
    let verdicts = daemon.run(&format!("alcove suite {url} zip:///"));
    assert!(verdicts.contains("\"pass\""), "{verdicts}");
    assert!(!verdicts.contains("\"fail\""), "{verdicts}");
}

#[tokio::test]
async fn zip_survives_a_damaged_archive_and_a_bomb() {
    /// An offset in the compressed data of the archive's only member.
    const DATA_OFFSET: usize = 40;

    let daemon = Daemon::start(ZIP_CONFIG);
    let client = daemon.operator().await;
    let good = archive(&[("f", "some text, ".repeat(50).as_bytes())]);
    let mut flipped = good.clone();
    flipped[DATA_OFFSET] ^= 0xff;

    daemon.put("good.zip", &good);
    daemon.put("cut.zip", &good[..good.len() / 2]);
    daemon.put("flipped.zip", &flipped);
    daemon.put("bomb.zip", archive(&[("f", &vec![0; 9 << 20])]));

    client.list("zip:///cut.zip").await.fails(FAILED, "cut.zip");
    let result = client.read("zip:///flipped.zip/f").await;
    result.fails(FAILED, "flipped.zip");
    let result = client.read("zip:///bomb.zip/f").await;
    result.fails(INVALID, "inflates");

    assert_eq!(client.read("zip:///good.zip/f").await.unwrap().len(), 550);
}

#[tokio::test]
async fn zip_polls_for_archives_that_change() {
    let daemon = Daemon::start(ZIP_CONFIG);
    let client = daemon.operator().await;
    daemon.put("a.zip", archive(&[("kept", b"1"), ("gone", b"")]));
    let mut watch = client.watch("zip:///").await;

    daemon.put("next", archive(&[("kept", b"2"), ("new", b"")]));
    std::fs::rename(daemon.path("next"), daemon.path("a.zip")).unwrap();

    let expected = [
        "updated a.zip/kept",
        "deleted a.zip/gone",
        "added a.zip/new",
    ];
    watch.until(&expected).await;
}

#[tokio::test]
async fn a_question_mark_in_a_name_does_not_reach_another_resource() {
    let bot = "{ source = 'builtin:bot', allow.home = true }";
    let home = "{ source = 'builtin:home', allow.caller_home = true }";
    let daemon = Daemon::start(&format!("plugins = ['builtin:mem', {home}, {bot}]"));
    let client = daemon.operator().await;

    for uri in ["mem:///why", "home:///why", "bot://why"] {
        client.write(uri, json!({ "name": "kept" })).await.unwrap();

        // A provider that ignored the query would overwrite or delete `why`.
        let with_query = format!("{uri}?.md");
        let result = client.write(&with_query, json!({ "name": "lost" })).await;
        result.fails(INVALID, "%3F");
        let result = client.delete(&format!("{uri}?"), true).await;
        result.fails(INVALID, "%3F");

        assert_eq!(client.record(uri).await.unwrap()["name"], "kept");
    }

    client.read("bot://Why").await.fails(INVALID, "slug");
}

#[tokio::test]
async fn zip_says_that_a_folder_is_closed_and_watches_the_rest() {
    let site = Site::new();
    site.configure(ZIP_CONFIG);
    let daemon = site.serve_unshared(UNSHARE_UNPRIVILEGED, "mkdir -m 0 closed");
    let client = daemon.operator().await;

    client.read("zip:///closed/a.zip/x").await.fails(DENIED, "");

    let mut watch = client.watch("zip:///").await;
    daemon.put("a.zip", archive(&[("x", b"")]));
    watch.until(&["added a.zip/x"]).await;
}

#[tokio::test]
async fn a_request_to_write_on_a_scheme_that_only_reads_is_refused() {
    let daemon = Daemon::start(ZIP_CONFIG);
    let client = daemon.operator().await;

    let to_read = json!({ "uri": "zip:///a.zip", "read": true });
    client.call("resourceRequest", to_read).await.unwrap();

    let to_write = json!({ "uri": "zip:///a.zip", "write": true });
    let result = client.call("resourceRequest", to_write).await;
    result.fails(DENIED, "zip:");
}
