//! `builtin:mem` and `builtin:zip`.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;

use crate::support::*;

const ZIP: &str = "[[plugins]]
source = 'builtin:zip'
allow.dirs = [{ host = '$WORK', guest = '/archives' }]
limits.memory = '32MiB'";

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
    let daemon = Daemon::start("plugins = [{ source = 'builtin:mem', limits.memory = '8MiB' }]");
    let (client, data, mut count) = (daemon.operator().await, "x".repeat(300_000), 0);
    client
        .write("mem:///huge", data.repeat(30))
        .await
        .fails(INVALID, "limits.memory");
    while client
        .write(&format!("mem:///{count}"), &data)
        .await
        .is_ok()
    {
        count += 1;
    }
    client
        .write("mem:///more", &data)
        .await
        .fails(FAILED, "full");
    assert!(count > 3 && client.list("mem:///").await.unwrap().len() == count);
    assert!(client.read("mem:///0").await.unwrap() == data);
    client.delete("mem:///0", false).await.unwrap();
    client.delete("mem:///1", false).await.unwrap();
    client.write("mem:///more", &data).await.unwrap();
}

#[tokio::test]
async fn mem_counts_the_overwriting_of_a_copy() {
    let daemon = Daemon::start("plugins = [{ source = 'builtin:mem', limits.memory = '8MiB' }]");
    let (client, data) = (daemon.operator().await, "x".repeat(1 << 20));
    let copies: Vec<_> = (0..9).map(|index| format!("mem:///{index}")).collect();
    client.write("mem:///original", &data).await.unwrap();
    for copy in &copies {
        client.copy("mem:///original", copy).await.unwrap();
    }
    let overwritten =
        futures_util::future::join_all(copies.iter().map(|copy| client.write(copy, &data))).await;
    overwritten
        .into_iter()
        .find(Result::is_err)
        .unwrap()
        .fails(FAILED, "full");
    assert_eq!(client.list("mem:///").await.unwrap().len(), 10);
}

#[tokio::test]
async fn zip_browses_an_archive_and_passes_the_suite() {
    let daemon = Daemon::start(ZIP);
    let client = daemon.operator().await;
    daemon.put(
        "a.zip",
        archive(&[
            ("docs/x é.txt", b"inside"),
            ("top", b""),
            ("../escape", b""),
        ]),
    );
    daemon.put("notes.txt", "");
    assert_eq!(client.list("zip:///").await.unwrap(), ["a.zip/"]);
    assert_eq!(client.list("zip:///a.zip").await.unwrap(), ["docs/", "top"]);
    assert_eq!(
        client
            .read("zip:///a.zip/docs/x%20%C3%A9.txt")
            .await
            .unwrap(),
        "inside"
    );
    client.read("zip:///notes.txt").await.fails(NOT_FOUND, "");
    client
        .write("zip:///a.zip/top", "")
        .await
        .fails(UNSUPPORTED, "put");
    let verdicts = daemon.run(&format!(
        "alcove suite {} zip:///",
        daemon.url(&daemon.token())
    ));
    assert!(
        verdicts.contains("\"pass\"") && !verdicts.contains("\"fail\""),
        "{verdicts}"
    );
}

#[tokio::test]
async fn zip_survives_a_damaged_archive_and_a_bomb() {
    let daemon = Daemon::start(ZIP);
    let (client, mut good) = (
        daemon.operator().await,
        archive(&[("f", "some text, ".repeat(50).as_bytes())]),
    );
    daemon.put("good.zip", &good);
    daemon.put("cut.zip", &good[..good.len() / 2]);
    good[40] ^= 0xff;
    daemon.put("flipped.zip", &good);
    daemon.put("bomb.zip", archive(&[("f", &vec![0; 9 << 20])]));
    client.list("zip:///cut.zip").await.fails(FAILED, "cut.zip");
    client
        .read("zip:///flipped.zip/f")
        .await
        .fails(FAILED, "flipped.zip");
    client
        .read("zip:///bomb.zip/f")
        .await
        .fails(INVALID, "inflates");
    assert_eq!(client.read("zip:///good.zip/f").await.unwrap().len(), 550);
}

#[tokio::test]
async fn zip_polls_for_archives_that_change() {
    let daemon = Daemon::start(ZIP);
    let (client, _) = (
        daemon.operator().await,
        daemon.put("a.zip", archive(&[("kept", b"1"), ("gone", b"")])),
    );
    let mut watch = client.watch("zip:///").await;
    daemon.put("next", archive(&[("kept", b"2"), ("new", b"")]));
    std::fs::rename(daemon.path("next"), daemon.path("a.zip")).unwrap();
    watch
        .until(&[
            "updated a.zip/kept",
            "deleted a.zip/gone",
            "added a.zip/new",
        ])
        .await;
}

#[tokio::test]
async fn a_question_mark_in_a_name_does_not_reach_another_resource() {
    let bot = "{ source = 'builtin:bot', allow.home = true }";
    let home = "{ source = 'builtin:home', allow.caller_home = true }";
    let daemon = Daemon::start(&format!("plugins = ['builtin:mem', {home}, {bot}]"));
    let client = daemon.operator().await;
    for uri in ["mem:///why", "home:///why", "bot://why"] {
        client.write(uri, json!({ "name": "kept" })).await.unwrap();
        client
            .write(&format!("{uri}?.md"), json!({ "name": "lost" }))
            .await
            .fails(INVALID, "%3F");
        client
            .delete(&format!("{uri}?"), true)
            .await
            .fails(INVALID, "%3F");
        assert_eq!(client.record(uri).await.unwrap()["name"], "kept");
    }
    client.read("bot://Why").await.fails(INVALID, "slug");
}

#[tokio::test]
async fn zip_says_that_a_folder_is_closed_and_watches_the_rest() {
    let daemon = Site::new().configure(ZIP).serve_unshared(
        &["--map-user=1000", "--map-group=1000"],
        "mkdir -m 0 closed",
    );
    let client = daemon.operator().await;
    client.read("zip:///closed/a.zip/x").await.fails(DENIED, "");
    let mut watch = client.watch("zip:///").await;
    daemon.put("a.zip", archive(&[("x", b"")]));
    watch.until(&["added a.zip/x"]).await;
}

#[tokio::test]
async fn a_request_to_write_on_a_scheme_that_only_reads_is_refused() {
    let daemon = Daemon::start(ZIP);
    let client = daemon.operator().await;
    client
        .call(
            "resourceRequest",
            json!({ "uri": "zip:///a.zip", "read": true }),
        )
        .await
        .unwrap();
    client
        .call(
            "resourceRequest",
            json!({ "uri": "zip:///a.zip", "write": true }),
        )
        .await
        .fails(DENIED, "zip:");
}
