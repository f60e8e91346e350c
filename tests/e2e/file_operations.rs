//! `file:`: listing, deleting, moving and copying.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn a_listing_has_directories_first_and_a_limit() {
    let daemon = Daemon::start("limits.file_entries = 5");
    let client = daemon.operator().await;
    ["b", "A", ".hidden", "z/f", "C/f"]
        .iter()
        .for_each(|name| _ = daemon.put(name, ""));
    assert_eq!(
        client.list(&daemon.uri("")).await.unwrap(),
        ["C/", "z/", ".hidden", "A", "b"]
    );
    client
        .list(&daemon.put("more", ""))
        .await
        .fails(NOT_FOUND, "");
    client
        .list(&daemon.uri(""))
        .await
        .fails(INVALID, "limits.file_entries");
}

#[tokio::test]
async fn a_request_is_answered_by_the_host() {
    let daemon = Daemon::start("plugins = ['builtin:mem']");
    let client = daemon.operator().await;
    for uri in ["file:///none", "mem:///none"] {
        assert_eq!(
            client
                .call("resourceRequest", json!({ "uri": uri, "write": true }))
                .await
                .unwrap(),
            json!({})
        );
    }
    client
        .on("resourceRequest", "other://x")
        .await
        .fails(DENIED, "mediate");
    client
        .rename(&daemon.put("f", ""), "mem:///f")
        .await
        .fails(INVALID, "cross");
    client
        .copy(&daemon.uri("f"), "other://f")
        .await
        .fails(UNSUPPORTED, "other");
}

#[tokio::test]
async fn no_copy_or_move_destroys_its_source() {
    let daemon = Daemon::start("");
    let (client, file, directory) = (
        daemon.operator().await,
        daemon.put("d/f", "kept"),
        daemon.uri("d"),
    );
    daemon.link("alias", "d");
    for inside in ["d/sub", "alias/sub"] {
        client
            .copy(&directory, &daemon.uri(inside))
            .await
            .fails(INVALID, "itself");
        client
            .rename(&directory, &daemon.uri(inside))
            .await
            .fails(INVALID, "itself");
    }
    fs::hard_link(daemon.path("d/f"), daemon.path("twin")).unwrap();
    for same in ["d/f", "alias/f", "twin"] {
        client
            .copy(&file, &daemon.uri(same))
            .await
            .fails(INVALID, "itself");
    }
    client
        .rename(&daemon.link("link", "d/f"), &file)
        .await
        .fails(INVALID, "destroy");
    assert_eq!(client.list(&directory).await.unwrap(), ["f"]);
    client.copy(&directory, &daemon.uri("d2")).await.unwrap();
    assert_eq!([daemon.text("d/f"), daemon.text("d2/f")], ["kept", "kept"]);
}

#[tokio::test]
async fn a_link_is_deleted_and_moved_as_itself() {
    let daemon = Daemon::start("");
    let (client, _) = (daemon.operator().await, daemon.put("d/f", "kept"));
    client
        .rename(&daemon.link("link", "d"), &daemon.uri("moved"))
        .await
        .unwrap();
    assert_eq!(
        fs::read_link(daemon.path("moved")).unwrap(),
        PathBuf::from("d")
    );
    client.delete(&daemon.uri("moved"), true).await.unwrap();
    client
        .delete(&daemon.link("again", "d"), false)
        .await
        .unwrap();
    client
        .delete(&daemon.link("dangling", "none"), false)
        .await
        .unwrap();
    assert_eq!(client.list(&daemon.uri("")).await.unwrap(), ["d/"]);
    assert_eq!(daemon.text("d/f"), "kept");
}

#[tokio::test]
async fn a_move_to_another_filesystem_is_whole_or_not_at_all() {
    let site = Site::new();
    let daemon = site.serve_unshared(
        &["--map-root-user", "--mount"],
        "mkdir small && mount -t tmpfs -o size=64k none small",
    );
    let (client, _) = (daemon.operator().await, daemon.put("d/run", "#!/bin/sh"));
    fs::set_permissions(daemon.path("d/run"), Permissions::from_mode(0o751)).unwrap();
    daemon.link("d/link", "run");
    daemon.put("d/large", [0; 100_000]);

    client
        .rename(&daemon.uri("d"), &daemon.uri("small/d"))
        .await
        .fails(FAILED, "No space");
    assert_eq!(
        client.list(&daemon.uri("d")).await.unwrap(),
        ["large", "link", "run"]
    );
    assert!(client.list(&daemon.uri("small")).await.unwrap().is_empty());

    fs::remove_file(daemon.path("d/large")).unwrap();
    client
        .rename(&daemon.uri("d"), &daemon.uri("small/d"))
        .await
        .unwrap();
    let moved = PathBuf::from(format!(
        "/proc/{}/root{}",
        daemon.pid(),
        daemon.path("small/d").display()
    ));
    assert_eq!(moved.join("run").metadata().unwrap().mode() & 0o777, 0o751);
    assert_eq!(
        fs::read_link(moved.join("link")).unwrap(),
        PathBuf::from("run")
    );
    assert!(!daemon.has("d"));
}

#[tokio::test]
async fn one_of_racing_moves_or_copies_wins() {
    let daemon = Daemon::start("");
    for method in ["resourceMove", "resourceCopy"] {
        let race = async |racer: usize| {
            let (client, source) = (
                daemon.operator().await,
                daemon.put(&racer.to_string(), racer.to_string()),
            );
            let params = json!({ "source": source, "destination": daemon.uri(method), "failIfExists": true });
            client.call(method, params).await.code()
        };
        let codes = join_all((0..8).map(race)).await;
        assert_eq!(
            codes.iter().filter(|&&code| code == EXISTS).count(),
            7,
            "{codes:?}"
        );
        assert_eq!(
            daemon.text(method),
            codes
                .iter()
                .position(|&code| code == 0)
                .unwrap()
                .to_string()
        );
    }
}

#[tokio::test]
async fn a_hard_link_leads_no_copy_or_move_back_to_its_source() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    for (name, content) in [("src/a", "new"), ("src/b", "old"), ("snap/other", "")] {
        daemon.put(name, content);
    }
    fs::hard_link(daemon.path("src/b"), daemon.path("snap/a")).unwrap();
    client
        .copy(&daemon.uri("src"), &daemon.uri("snap"))
        .await
        .fails(INVALID, "itself");
    client
        .rename(&daemon.uri("src/b"), &daemon.uri("snap/a"))
        .await
        .fails(INVALID, "one file");
    assert_eq!(daemon.text("src/b"), "old");
}

#[tokio::test]
async fn the_tail_that_a_splice_shifts_is_in_flight() {
    let daemon = Daemon::start("limits.in_flight = '1MiB'");
    let (client, file) = (
        daemon.operator().await,
        daemon.put("f", vec![b'x'; 2 << 20]),
    );
    client
        .write_with(&file, "y", json!({ "mode": "insert" }))
        .await
        .fails(FAILED, "limits.in_flight");
    client
        .write_with(&file, "y", json!({ "mode": "append" }))
        .await
        .unwrap();
}

#[tokio::test]
async fn only_an_empty_directory_is_deleted_without_recursive() {
    let daemon = Daemon::start(
        "plugins = ['builtin:mem', { source = 'builtin:home', allow.caller_home = true }]",
    );
    let client = daemon.operator().await;
    for directory in [
        daemon.uri("d"),
        "mem:///d".to_owned(),
        "home:///d".to_owned(),
    ] {
        let inner = format!("{directory}/inner");
        client.mkdir(&inner).await.unwrap();
        client
            .delete(&directory, false)
            .await
            .fails(DENIED, "recursive");
        client.delete(&inner, false).await.unwrap();
        client.delete(&directory, false).await.unwrap();
        client.resolve(&directory).await.fails(NOT_FOUND, "");
    }
}

#[tokio::test]
async fn the_delete_of_a_mount_point_fails_and_is_audited_as_a_write() {
    let mounts = "mkdir -p d/mounted && mount -t tmpfs none d/mounted && echo kept > d/mounted/f && touch d/beside";
    let daemon = Site::new().serve_unshared(&["--map-root-user", "--mount"], mounts);
    let client = daemon.operator().await;
    for path in ["d/mounted", "d"] {
        client
            .delete(&daemon.uri(path), true)
            .await
            .fails(FAILED, "mount point");
    }
    assert_has(&daemon.logged("code=-32603").await, "audit: write");
    assert_eq!(
        client.read(&daemon.uri("d/mounted/f")).await.unwrap(),
        "kept\n"
    );
    assert!(daemon.has("d/beside"));
}

#[tokio::test]
async fn resolve_gives_the_uri_back_as_it_was_sent() {
    let daemon = Daemon::start("");
    daemon.put("a@b+c,d(1).txt", "");
    let sent = format!("{}/a@b+c,d(1).txt", daemon.uri(""));
    assert_eq!(
        daemon.operator().await.resolve(&sent).await.unwrap()["uri"],
        sent
    );
}

#[tokio::test]
async fn a_tree_too_deep_for_a_path_is_refused_with_the_cause() {
    use rustix::fs::{Mode, OFlags, mkdirat, openat};
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("top/f", "");
    let name = "n".repeat(200);
    let mut directory = fs::File::open(daemon.path("top")).unwrap();
    for _ in 0..25 {
        mkdirat(&directory, &name, Mode::RWXU).unwrap();
        directory = openat(&directory, &name, OFlags::RDONLY, Mode::empty())
            .unwrap()
            .into();
    }
    let top = daemon.uri("top");
    client
        .create_watch(&top, json!({}))
        .await
        .fails(INVALID, "too long");
    client
        .copy(&top, &daemon.uri("copy"))
        .await
        .fails(INVALID, "too long");
    client.delete(&top, true).await.fails(INVALID, "too long");
    client
        .mkdir(&daemon.uri(&format!("{name}/").repeat(25)))
        .await
        .fails(INVALID, "too long");
    assert_eq!(daemon.run("ls -A"), "top\n");
    assert!(daemon.has("top/f"));
}

#[tokio::test]
async fn a_move_between_filesystems_keeps_a_source_whose_draft_was_deleted() {
    const FILES: usize = 500;
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    for index in 0..FILES {
        daemon.put(&format!("tree/{index}"), "x");
    }
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    let children = |directory: &std::path::Path| {
        fs::read_dir(directory)
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
            .collect::<Vec<_>>()
    };
    let destination = elsewhere.path().join("moved");
    let moving = tokio::spawn({
        let ends = [
            daemon.uri("tree"),
            format!("file://{}", destination.display()),
        ];
        async move { client.rename(&ends[0], &ends[1]).await }
    });
    let mut deleted = None;
    while deleted.is_none() && !moving.is_finished() {
        let draft = children(elsewhere.path())
            .into_iter()
            .find(|path| *path != destination);
        deleted = draft
            .and_then(|draft| children(&draft).pop())
            .filter(|file| fs::remove_file(file).is_ok());
        tokio::task::yield_now().await;
    }
    let answer = moving.await.unwrap();
    assert_eq!(answer.is_ok(), deleted.is_none());
    for name in (0..FILES).map(|index| index.to_string()) {
        assert!(
            daemon.has(&format!("tree/{name}")) || destination.join(&name).exists(),
            "{name} is lost"
        );
    }
}
