//! Tests of watches on `file:`. Most of them change the disk directly, as another program would,
//! and check which changes the daemon reports.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::*;

#[tokio::test]
async fn a_new_file_is_added_once_and_then_updated() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("old", "1");
    let mut watch = client.watch(&daemon.uri("")).await;

    daemon.put("new é", "1");
    daemon.put("old", "2");
    watch.until(&["added new%20%C3%A9", "updated old"]).await;

    daemon.put("new é", "2");
    watch.until(&["updated new%20%C3%A9"]).await;

    fs::remove_file(daemon.path("old")).unwrap();
    watch.until(&["deleted old"]).await;
}

#[tokio::test]
async fn a_deep_tree_made_with_no_pause_is_all_added() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let mut watch = client.watch(&daemon.uri("")).await;

    daemon.put("a/b/c/d/f", "");
    let expected = [
        "added a",
        "added a/b",
        "added a/b/c",
        "added a/b/c/d",
        "added a/b/c/d/f",
    ];
    watch.until(&expected).await;

    daemon.put("a/b/c/d/g", "");
    watch.until(&["added a/b/c/d/g"]).await;
}

#[tokio::test]
async fn a_watched_file_survives_saves_by_rename() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let file = daemon.put("f", "0");
    let mut watch = client.watch(&file).await;

    for content in ["1", "2", "3"] {
        daemon.put("f.tmp", content);
        fs::rename(daemon.path("f.tmp"), daemon.path("f")).unwrap();

        let batch = watch.batch().await;
        assert!(batch == ["added ."] || batch == ["updated ."], "{batch:?}");
    }
}

#[tokio::test]
async fn a_root_that_comes_back_is_watched_again() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("up/root/old", "");
    let mut watch = client.watch(&daemon.uri("up/root")).await;

    for removed in ["up/root", "up"] {
        fs::remove_dir_all(daemon.path(removed)).unwrap();
        watch.until(&["deleted ."]).await;

        daemon.put("up/root/x", "");
        watch.until(&["added .", "added x"]).await;
    }

    // When the root comes back at once, both of its changes are reported, and `added` is the last.
    fs::remove_dir_all(daemon.path("up/root")).unwrap();
    daemon.put("up/root/y", "");
    let changes = watch.until(&["deleted .", "added .", "added y"]).await;
    let last_of_root = changes.iter().rfind(|change| change.ends_with(" ."));
    assert_eq!(last_of_root.unwrap(), "added .");
}

#[tokio::test]
async fn uris_keep_the_clients_spelling_and_follow_a_rename() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("real/before/f", "");

    // `Subscription` checks that each URI starts with the root, spelt as it is here.
    let alias = daemon.link("alias", "real");
    let root = alias.replace("file://", "file://localhost") + "/";
    let mut watch = client.watch(&root).await;

    fs::rename(daemon.path("real/before"), daemon.path("real/after")).unwrap();
    watch.until(&["deleted before"]).await;

    daemon.put("real/after/g", "");
    let changes = watch.until(&["added after/g"]).await;
    assert!(changes.iter().all(|change| !change.contains("before")));
}

#[tokio::test]
async fn links_are_not_followed_and_reads_are_not_reported() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("d/read", "");
    daemon.link("d/up", "..");
    daemon.link("self", "self");
    let mut watch = client.watch(&daemon.uri("")).await;

    daemon.text("d/read");
    daemon.put("d/f", "");

    assert_eq!(watch.batch().await, ["added d/f"]);
}

#[tokio::test]
async fn a_watch_that_is_not_recursive_stops_at_the_children() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("d/old", "");
    let options = json!({ "recursive": false });
    let mut watch = client.watch_with(&daemon.uri(""), options).await;

    daemon.put("d/deep", "");
    daemon.put("f", "");

    assert_eq!(watch.batch().await, ["added f"]);
}

#[tokio::test]
async fn globs_filter_and_an_excluded_tree_is_not_watched() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let root = daemon.uri("");
    for index in 0..2000 {
        fs::create_dir_all(daemon.path(&format!("app/node_modules/{index}"))).unwrap();
    }
    let globs = json!({
        "includes": { "items": ["**/*.js"] },
        "excludes": { "items": ["**/node_modules/**", "*.js"] },
    });

    let mut watch = client.watch_with(&root, globs.clone()).await;
    let expected_state = merged(json!({ "root": root, "recursive": true }), globs);
    assert_eq!(watch.snapshot["state"], expected_state);
    assert!(daemon.kernel_watches() < 20);

    for path in ["app/node_modules/7/a.js", "top.js", "app/a.txt", "app/a.js"] {
        daemon.put(path, "");
    }
    assert_eq!(watch.batch().await, ["added app/a.js"]);

    let invalid_glob = json!({ "excludes": { "items": ["a["] } });
    let result = client.create_watch(&root, invalid_glob).await;
    result.fails(INVALID, "a[");

    let result = client.create_watch(&daemon.uri("none"), json!({})).await;
    result.fails(NOT_FOUND, "none");
}

#[tokio::test]
async fn past_the_limit_on_directories_a_watch_is_refused_and_others_go_on() {
    let daemon = Daemon::start("limits.watched_directories = 50");
    let client = daemon.operator().await;
    daemon.put("small/f", "");
    for index in 0..100 {
        fs::create_dir_all(daemon.path(&format!("large/{index}"))).unwrap();
    }
    let mut watch = client.watch(&daemon.uri("small")).await;
    let kernel_watches_before = daemon.kernel_watches();

    let result = client.create_watch(&daemon.uri("large"), json!({})).await;
    result.fails(FAILED, "limits.watched_directories");
    assert_eq!(daemon.kernel_watches(), kernel_watches_before);

    daemon.put("small/g", "");
    watch.until(&["added g"]).await;
}

#[tokio::test]
async fn an_overflow_of_the_kernels_queue_reports_the_root() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let mut watch = client.watch(&daemon.uri("")).await;
    let setting = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let queue_capacity: usize = setting.trim().parse().unwrap();

    // The queue overflows while the daemon is stopped. The writes alternate between two files,
    // since the kernel merges an event with an identical one before it.
    daemon.signal(Signal::STOP);
    for index in 0..queue_capacity + 4000 {
        let name = ["a", "b"][index % 2];
        fs::write(daemon.path(name), "x").unwrap();
    }
    daemon.put("unseen/f", "");
    daemon.signal(Signal::CONT);
    watch.until(&["updated ."]).await;

    // The new directory is watched, although its event was lost.
    daemon.put("unseen/later", "");
    watch.until(&["added unseen/later"]).await;
}

#[tokio::test]
async fn a_thousand_watches_share_the_kernels_resources() {
    const WATCHES: usize = 1000;

    let daemon = Daemon::start(&format!("limits.watches = {WATCHES}"));
    let client = daemon.operator().await;
    let mut watches = Vec::new();
    for index in 0..WATCHES {
        let name = index.to_string();
        fs::create_dir(daemon.path(&name)).unwrap();
        watches.push(client.watch(&daemon.uri(&name)).await);
    }

    let one_more = client.create_watch(&daemon.uri(""), json!({})).await;
    one_more.fails(FAILED, "limits.watches");

    for index in 0..WATCHES {
        daemon.put(&format!("{index}/f"), "");
    }
    for watch in &mut watches {
        watch.until(&["added f"]).await;
    }

    client.ahp.shutdown().await;
    let holds_none = async || daemon.kernel_watches() == 0;
    eventually("the kernel's watches are given back", holds_none).await;
}

#[tokio::test]
async fn includes_do_not_hide_a_tree_that_left_a_removed_directory() {
    // The window is long, so that the move and the removal fall in one batch.
    let daemon = Daemon::start("limits.watch_window = '500ms'");
    let client = daemon.operator().await;
    daemon.put("d/sub/x.rs", "");
    let options = json!({ "includes": { "items": ["**/*.rs"] } });
    let mut watch = client.watch_with(&daemon.uri(""), options).await;

    fs::rename(daemon.path("d/sub"), daemon.path("sub")).unwrap();
    fs::remove_dir(daemon.path("d")).unwrap();

    // Either deletion tells the client that `d/sub/x.rs` is gone.
    let batch = watch.batch().await;
    let is_deletion = |change: &String| change == "deleted d" || change == "deleted d/sub";
    assert!(batch.iter().any(is_deletion));
}

#[tokio::test]
async fn a_directory_is_watched_once_it_is_opened_up() {
    let daemon = Site::new().serve_unshared(UNSHARE_UNPRIVILEGED, "mkdir -m 0 closed");
    let client = daemon.operator().await;
    let mut watch = client.watch(&daemon.uri("")).await;

    fs::set_permissions(daemon.path("closed"), Permissions::from_mode(0o755)).unwrap();
    watch.until(&["updated closed"]).await;

    daemon.put("closed/f", "");
    watch.until(&["added closed/f"]).await;
}

#[tokio::test]
async fn a_root_made_just_before_its_watch_is_not_reported() {
    let daemon = Daemon::start("limits.watch_window = '1ms'");
    let client = daemon.operator().await;
    let _parent_watch = client.watch(&daemon.uri("")).await;

    for round in 0..40 {
        let name = round.to_string();

        // These writes make a backlog, so that the event for the root's creation is still on its
        // way when the root's watch starts.
        for index in 0..100 {
            daemon.put(&format!("noise-{index}"), &name);
        }
        fs::create_dir(daemon.path(&name)).unwrap();
        let mut watch = client.watch(&daemon.uri(&name)).await;

        fs::create_dir(daemon.path(&format!("{name}/new"))).unwrap();
        assert_eq!(watch.batch().await, ["added new"]);
    }
}

#[tokio::test]
async fn a_pattern_that_matches_a_directory_covers_all_below_it() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("node_modules/deep/old", "");
    daemon.put("src/deep/old", "");
    let excludes = json!({ "excludes": { "items": ["node_modules"] } });
    let includes = json!({ "includes": { "items": ["src"] } });
    let mut excluding = client.watch_with(&daemon.uri(""), excludes).await;
    let mut including = client.watch_with(&daemon.uri(""), includes).await;

    daemon.put("node_modules/deep/new", "");
    daemon.put("src/deep/new", "");

    for watch in [&mut excluding, &mut including] {
        let changes = watch.until(&["added src/deep/new"]).await;
        assert_eq!(changes, ["added src/deep/new"]);
    }
}

#[tokio::test]
async fn a_write_through_a_hard_link_elsewhere_is_heard() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let file = daemon.put("here/f", "old");
    let mut watch = client.watch(&file).await;

    fs::create_dir(daemon.path("elsewhere")).unwrap();
    fs::hard_link(daemon.path("here/f"), daemon.path("elsewhere/twin")).unwrap();
    daemon.put("elsewhere/twin", "new");

    assert_eq!(watch.batch().await, ["updated ."]);
}

/// A draft is the temporary `.alcove-*` entry that the daemon fills and then moves into place.
#[tokio::test]
async fn no_draft_is_reported() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("d/f", "x");
    let mut watch = client.watch(&daemon.uri("")).await;

    client.write(&daemon.uri("new"), "x").await.unwrap();
    let copy = daemon.uri("copy");
    client.copy(&daemon.uri("d"), &copy).await.unwrap();

    let expected = ["added new", "added copy", "added copy/f"];
    let changes = watch.until(&expected).await;
    assert!(
        changes.iter().all(|change| !change.contains(".alcove-")),
        "{changes:?}"
    );
}
