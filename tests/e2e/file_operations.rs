//! Tests of listing, deleting, moving and copying on `file:`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use rustix::fs::{Mode, OFlags, mkdirat, openat};

use crate::support::*;

#[tokio::test]
async fn a_listing_has_directories_first_and_a_limit() {
    let daemon = Daemon::start("limits.file_entries = 5");
    let client = daemon.operator().await;
    let root = daemon.uri("");
    for path in ["b", "A", ".hidden", "z/f", "C/f"] {
        daemon.put(path, "");
    }

    let names = client.list(&root).await.unwrap();
    assert_eq!(names, ["C/", "z/", ".hidden", "A", "b"]);

    // The sixth entry is a file, which cannot be listed, and it takes the root past the limit.
    let file = daemon.put("more", "");
    client.list(&file).await.fails(NOT_FOUND, "");
    let result = client.list(&root).await;
    result.fails(INVALID, "limits.file_entries");
}

#[tokio::test]
async fn a_request_is_answered_by_the_host() {
    let daemon = Daemon::start("plugins = ['builtin:mem']");
    let client = daemon.operator().await;

    for uri in ["file:///none", "mem:///none"] {
        let params = json!({ "uri": uri, "write": true });
        let result = client.call("resourceRequest", params).await;
        assert_eq!(result.unwrap(), json!({}));
    }
    let result = client.on("resourceRequest", "other://x").await;
    result.fails(DENIED, "mediate");

    let file = daemon.put("f", "");
    let result = client.rename(&file, "mem:///f").await;
    result.fails(INVALID, "cross");
    let result = client.copy(&file, "other://f").await;
    result.fails(UNSUPPORTED, "other");
}

#[tokio::test]
async fn no_copy_or_move_destroys_its_source() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let file = daemon.put("d/f", "kept");
    let directory = daemon.uri("d");
    daemon.link("alias", "d");

    for inside in ["d/sub", "alias/sub"] {
        let result = client.copy(&directory, &daemon.uri(inside)).await;
        result.fails(INVALID, "itself");
        let result = client.rename(&directory, &daemon.uri(inside)).await;
        result.fails(INVALID, "itself");
    }

    fs::hard_link(daemon.path("d/f"), daemon.path("twin")).unwrap();
    for same_file in ["d/f", "alias/f", "twin"] {
        let result = client.copy(&file, &daemon.uri(same_file)).await;
        result.fails(INVALID, "itself");
    }

    let link = daemon.link("link", "d/f");
    client.rename(&link, &file).await.fails(INVALID, "destroy");
    assert_eq!(client.list(&directory).await.unwrap(), ["f"]);

    // The name `d2` starts with `d`, but is not inside it.
    client.copy(&directory, &daemon.uri("d2")).await.unwrap();
    assert_eq!(daemon.text("d/f"), "kept");
    assert_eq!(daemon.text("d2/f"), "kept");
}

#[tokio::test]
async fn a_link_is_deleted_and_moved_as_itself() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("d/f", "kept");

    let link = daemon.link("link", "d");
    let moved = daemon.uri("moved");
    client.rename(&link, &moved).await.unwrap();
    let target = fs::read_link(daemon.path("moved")).unwrap();
    assert_eq!(target, PathBuf::from("d"));

    client.delete(&moved, true).await.unwrap();
    let again = daemon.link("again", "d");
    client.delete(&again, false).await.unwrap();
    let dangling = daemon.link("dangling", "none");
    client.delete(&dangling, false).await.unwrap();

    assert_eq!(client.list(&daemon.uri("")).await.unwrap(), ["d/"]);
    assert_eq!(daemon.text("d/f"), "kept");
}

#[tokio::test]
async fn a_move_to_another_filesystem_is_whole_or_not_at_all() {
    let prelude = "mkdir small && mount -t tmpfs -o size=64k none small";
    let daemon = Site::new().serve_unshared(UNSHARE_MOUNTS, prelude);
    let client = daemon.operator().await;
    daemon.put("d/run", "#!/bin/sh");
    fs::set_permissions(daemon.path("d/run"), Permissions::from_mode(0o751)).unwrap();
    daemon.link("d/link", "run");
    daemon.put("d/large", [0; 100_000]);
    let source = daemon.uri("d");
    let destination = daemon.uri("small/d");

    let result = client.rename(&source, &destination).await;
    result.fails(FAILED, "No space");
    let names = client.list(&source).await.unwrap();
    assert_eq!(names, ["large", "link", "run"]);
    assert!(client.list(&daemon.uri("small")).await.unwrap().is_empty());

    fs::remove_file(daemon.path("d/large")).unwrap();
    client.rename(&source, &destination).await.unwrap();

    // Only the daemon's namespace has the mount, so the test looks through the daemon's root.
    let moved = PathBuf::from(format!(
        "/proc/{}/root{}",
        daemon.pid(),
        daemon.path("small/d").display()
    ));
    assert_eq!(moved.join("run").metadata().unwrap().mode() & 0o777, 0o751);
    let target = fs::read_link(moved.join("link")).unwrap();
    assert_eq!(target, PathBuf::from("run"));
    assert!(!daemon.has("d"));
}

#[tokio::test]
async fn one_of_racing_moves_or_copies_wins() {
    const RACERS: usize = 8;

    let daemon = Daemon::start("");

    for method in ["resourceMove", "resourceCopy"] {
        // Each racer's file holds its number, and the destination is named after the method.
        let race = async |racer: usize| {
            let client = daemon.operator().await;
            let source = daemon.put(&racer.to_string(), racer.to_string());
            let params = json!({
                "source": source,
                "destination": daemon.uri(method),
                "failIfExists": true,
            });
            client.call(method, params).await.code()
        };
        let codes = join_all((0..RACERS).map(race)).await;

        let losers = codes.iter().filter(|&&code| code == EXISTS).count();
        assert_eq!(losers, RACERS - 1, "{codes:?}");
        let winner = codes.iter().position(|&code| code == 0).unwrap();
        assert_eq!(daemon.text(method), winner.to_string());
    }
}

#[tokio::test]
async fn a_hard_link_leads_no_copy_or_move_back_to_its_source() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("src/a", "new");
    daemon.put("src/b", "old");
    daemon.put("snap/other", "");
    fs::hard_link(daemon.path("src/b"), daemon.path("snap/a")).unwrap();

    // Copying `src/a` over `snap/a` would overwrite `src/b`, which is the same file.
    let result = client.copy(&daemon.uri("src"), &daemon.uri("snap")).await;
    result.fails(INVALID, "itself");

    let source = daemon.uri("src/b");
    let result = client.rename(&source, &daemon.uri("snap/a")).await;
    result.fails(INVALID, "one file");

    assert_eq!(daemon.text("src/b"), "old");
}

#[tokio::test]
async fn the_tail_that_a_splice_shifts_is_in_flight() {
    let daemon = Daemon::start("limits.in_flight = '1MiB'");
    let client = daemon.operator().await;
    let file = daemon.put("f", vec![b'x'; 2 << 20]);

    // An insert at the start shifts all 2 MiB, whereas an append shifts nothing.
    let insert = json!({ "mode": "insert" });
    let result = client.write_with(&file, "y", insert).await;
    result.fails(FAILED, "limits.in_flight");

    let append = json!({ "mode": "append" });
    client.write_with(&file, "y", append).await.unwrap();
}

#[tokio::test]
async fn only_an_empty_directory_is_deleted_without_recursive() {
    let home = "{ source = 'builtin:home', allow.caller_home = true }";
    let daemon = Daemon::start(&format!("plugins = ['builtin:mem', {home}]"));
    let client = daemon.operator().await;

    for directory in [&daemon.uri("d"), "mem:///d", "home:///d"] {
        let inner = format!("{directory}/inner");
        client.mkdir(&inner).await.unwrap();

        let result = client.delete(directory, false).await;
        result.fails(DENIED, "recursive");

        client.delete(&inner, false).await.unwrap();
        client.delete(directory, false).await.unwrap();
        client.resolve(directory).await.fails(NOT_FOUND, "");
    }
}

#[tokio::test]
async fn the_delete_of_a_mount_point_fails_and_is_audited_as_a_write() {
    let prelude = "mkdir -p d/mounted && mount -t tmpfs none d/mounted \
        && echo kept > d/mounted/f && touch d/beside";
    let daemon = Site::new().serve_unshared(UNSHARE_MOUNTS, prelude);
    let client = daemon.operator().await;

    for path in ["d/mounted", "d"] {
        let result = client.delete(&daemon.uri(path), true).await;
        result.fails(FAILED, "mount point");
    }

    assert_has(&daemon.wait_for_log("code=-32603").await, "audit: write");
    let content = client.read(&daemon.uri("d/mounted/f")).await.unwrap();
    assert_eq!(content, "kept\n");
    assert!(daemon.has("d/beside"));
}

#[tokio::test]
async fn resolve_gives_the_uri_back_as_it_was_sent() {
    let daemon = Daemon::start("");
    daemon.put("a@b+c,d(1).txt", "");
    let sent = format!("{}/a@b+c,d(1).txt", daemon.uri(""));
    let client = daemon.operator().await;

    let resolved = client.resolve(&sent).await.unwrap();

    assert_eq!(resolved["uri"], sent);
}

#[tokio::test]
async fn a_tree_too_deep_for_a_path_is_refused_with_the_cause() {
    const DEPTH: usize = 25;

    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("top/f", "");

    // The deepest path is longer than `PATH_MAX`, so each level is made relative to its parent.
    let name = "n".repeat(200);
    let mut parent = fs::File::open(daemon.path("top")).unwrap();
    for _ in 0..DEPTH {
        mkdirat(&parent, &name, Mode::RWXU).unwrap();
        let child = openat(&parent, &name, OFlags::RDONLY, Mode::empty()).unwrap();
        parent = child.into();
    }

    let top = daemon.uri("top");
    let result = client.create_watch(&top, json!({})).await;
    result.fails(INVALID, "too long");
    let result = client.copy(&top, &daemon.uri("copy")).await;
    result.fails(INVALID, "too long");
    client.delete(&top, true).await.fails(INVALID, "too long");
    let too_deep = daemon.uri(&format!("{name}/").repeat(DEPTH));
    client.mkdir(&too_deep).await.fails(INVALID, "too long");

    assert_eq!(daemon.run("ls -A"), "top\n");
    assert!(daemon.has("top/f"));
}

/// Returns the paths in `directory`, or none if it cannot be opened.
fn children(directory: &Path) -> Vec<PathBuf> {
    match fs::read_dir(directory) {
        Ok(entries) => entries.map(|entry| entry.unwrap().path()).collect(),
        Err(_) => Vec::new(),
    }
}

/// Tries to delete one file from the draft of a move, and returns whether it did. The draft is the
/// temporary copy beside `destination` that a move between filesystems fills and then renames.
fn delete_from_draft(destination: &Path) -> bool {
    let siblings = children(destination.parent().unwrap());
    let Some(draft) = siblings.iter().find(|path| *path != destination) else {
        return false;
    };
    let Some(file) = children(draft).pop() else {
        return false;
    };
    fs::remove_file(file).is_ok()
}

#[tokio::test]
async fn a_move_between_filesystems_keeps_a_source_whose_draft_was_deleted() {
    const FILES: usize = 500;

    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    for index in 0..FILES {
        daemon.put(&format!("tree/{index}"), "x");
    }
    let other_filesystem = tempfile::tempdir_in("/dev/shm").unwrap();
    let destination = other_filesystem.path().join("moved");

    let source_uri = daemon.uri("tree");
    let destination_uri = format!("file://{}", destination.display());
    let moving = tokio::spawn(async move { client.rename(&source_uri, &destination_uri).await });
    let mut has_deleted = false;
    while !has_deleted && !moving.is_finished() {
        has_deleted = delete_from_draft(&destination);
        tokio::task::yield_now().await;
    }
    let result = moving.await.unwrap();

    // The move may win the race. It must succeed in that case only, and lose no file in either.
    assert_eq!(result.is_ok(), !has_deleted);
    for index in 0..FILES {
        let name = index.to_string();
        assert!(
            daemon.has(&format!("tree/{name}")) || destination.join(&name).exists(),
            "{name} is lost"
        );
    }
}
