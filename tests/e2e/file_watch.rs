//! The watch on `file:`.

use std::fs;

use rustix::process::Signal;

use crate::support::*;

#[tokio::test]
async fn a_new_file_is_added_once_and_then_updated() {
    let daemon = Daemon::start("");
    let (client, _) = (daemon.operator().await, daemon.put("old", "1"));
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
    watch
        .until(&[
            "added a",
            "added a/b",
            "added a/b/c",
            "added a/b/c/d",
            "added a/b/c/d/f",
        ])
        .await;
    daemon.put("a/b/c/d/g", "");
    watch.until(&["added a/b/c/d/g"]).await;
}

#[tokio::test]
async fn a_watched_file_survives_saves_by_rename() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let mut watch = client.watch(&daemon.put("f", "0")).await;
    for save in ["1", "2", "3"] {
        daemon.put("f.tmp", save);
        fs::rename(daemon.path("f.tmp"), daemon.path("f")).unwrap();
        let batch = watch.batch().await;
        assert!(batch == ["added ."] || batch == ["updated ."], "{batch:?}");
    }
}

#[tokio::test]
async fn a_root_that_comes_back_is_watched_again() {
    let daemon = Daemon::start("");
    let (client, _) = (daemon.operator().await, daemon.put("up/root/old", ""));
    let mut watch = client.watch(&daemon.uri("up/root")).await;
    for removed in ["up/root", "up"] {
        fs::remove_dir_all(daemon.path(removed)).unwrap();
        watch.until(&["deleted ."]).await;
        daemon.put("up/root/x", "");
        watch.until(&["added .", "added x"]).await;
    }
    fs::remove_dir_all(daemon.path("up/root")).unwrap();
    daemon.put("up/root/y", "");
    let changes = watch.until(&["deleted .", "added .", "added y"]).await;
    assert_eq!(
        changes
            .iter()
            .rfind(|change| change.ends_with(" ."))
            .unwrap(),
        "added ."
    );
}

#[tokio::test]
async fn uris_keep_the_clients_spelling_and_follow_a_rename() {
    let daemon = Daemon::start("");
    let (client, _) = (daemon.operator().await, daemon.put("real/before/f", ""));
    let spelt = daemon
        .link("alias", "real")
        .replace("file://", "file://localhost")
        + "/";
    let mut watch = client.watch(&spelt).await;
    fs::rename(daemon.path("real/before"), daemon.path("real/after")).unwrap();
    watch.until(&["deleted before"]).await;
    daemon.put("real/after/g", "");
    assert!(
        watch
            .until(&["added after/g"])
            .await
            .iter()
            .all(|change| !change.contains("before"))
    );
}

#[tokio::test]
async fn links_are_not_followed_and_reads_are_not_reported() {
    let daemon = Daemon::start("");
    let (client, _) = (daemon.operator().await, daemon.put("d/read", ""));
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
    let (client, _) = (daemon.operator().await, daemon.put("d/old", ""));
    let mut watch = client
        .watch_with(&daemon.uri(""), json!({ "recursive": false }))
        .await;
    daemon.put("d/deep", "");
    daemon.put("f", "");
    assert_eq!(watch.batch().await, ["added f"]);
}

#[tokio::test]
async fn globs_filter_and_an_excluded_tree_is_not_watched() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    (0..2000).for_each(|index| {
        fs::create_dir_all(daemon.path(&format!("app/node_modules/{index}"))).unwrap()
    });
    let globs = json!({ "includes": { "items": ["**/*.js"] }, "excludes": { "items": ["**/node_modules/**", "*.js"] } });
    let mut watch = client.watch_with(&daemon.uri(""), globs.clone()).await;
    assert_eq!(
        watch.snapshot["state"],
        merged(json!({ "root": daemon.uri(""), "recursive": true }), globs)
    );
    assert!(daemon.kernel_watches() < 20);
    ["app/node_modules/7/a.js", "top.js", "app/a.txt", "app/a.js"]
        .iter()
        .for_each(|path| _ = daemon.put(path, ""));
    assert_eq!(watch.batch().await, ["added app/a.js"]);

    client
        .create_watch(&daemon.uri(""), json!({ "excludes": { "items": ["a["] } }))
        .await
        .fails(INVALID, "a[");
    client
        .create_watch(&daemon.uri("none"), json!({}))
        .await
        .fails(NOT_FOUND, "none");
}

#[tokio::test]
async fn past_the_limit_on_directories_a_watch_is_refused_and_others_go_on() {
    let daemon = Daemon::start("limits.watched_directories = 50");
    let (client, _) = (daemon.operator().await, daemon.put("small/f", ""));
    (0..100).for_each(|index| fs::create_dir_all(daemon.path(&format!("large/{index}"))).unwrap());
    let mut watch = client.watch(&daemon.uri("small")).await;
    let before = daemon.kernel_watches();
    client
        .create_watch(&daemon.uri("large"), json!({}))
        .await
        .fails(FAILED, "limits.watched_directories");
    assert_eq!(daemon.kernel_watches(), before);
    daemon.put("small/g", "");
    watch.until(&["added g"]).await;
}

#[tokio::test]
async fn an_overflow_of_the_kernels_queue_reports_the_root() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    let mut watch = client.watch(&daemon.uri("")).await;
    let queue: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    daemon.signal(Signal::STOP);
    // Two in turns, since the kernel merges an event with the one before it.
    (0..queue + 4000).for_each(|index| fs::write(daemon.path(["a", "b"][index % 2]), "x").unwrap());
    daemon.put("unseen/f", "");
    daemon.signal(Signal::CONT);
    watch.until(&["updated ."]).await;
    daemon.put("unseen/later", "");
    watch.until(&["added unseen/later"]).await;
}

#[tokio::test]
async fn a_thousand_watches_share_the_kernels_resources() {
    let daemon = Daemon::start("limits.watches = 1000");
    let (client, mut watches) = (daemon.operator().await, Vec::new());
    for index in 0..1000 {
        fs::create_dir(daemon.path(&index.to_string())).unwrap();
        watches.push(client.watch(&daemon.uri(&index.to_string())).await);
    }
    client
        .create_watch(&daemon.uri(""), json!({}))
        .await
        .fails(FAILED, "limits.watches");
    (0..1000).for_each(|index| _ = daemon.put(&format!("{index}/f"), ""));
    for watch in &mut watches {
        watch.until(&["added f"]).await;
    }
    client.ahp.shutdown().await;
    eventually("the kernel's watches are given back", async || {
        daemon.kernel_watches() == 0
    })
    .await;
}

#[tokio::test]
async fn includes_do_not_hide_a_tree_that_left_a_removed_directory() {
    let daemon = Daemon::start("limits.watch_window = '500ms'");
    let (client, _) = (daemon.operator().await, daemon.put("d/sub/x.rs", ""));
    let mut watch = client
        .watch_with(
            &daemon.uri(""),
            json!({ "includes": { "items": ["**/*.rs"] } }),
        )
        .await;
    fs::rename(daemon.path("d/sub"), daemon.path("sub")).unwrap();
    fs::remove_dir(daemon.path("d")).unwrap();
    assert!(
        watch
            .batch()
            .await
            .iter()
            .any(|change| ["deleted d", "deleted d/sub"].contains(&change.as_str()))
    );
}

#[tokio::test]
async fn a_directory_is_watched_once_it_is_opened_up() {
    use std::os::unix::fs::PermissionsExt;

    let daemon = Site::new().serve_unshared(
        &["--map-user=1000", "--map-group=1000"],
        "mkdir -m 0 closed",
    );
    let client = daemon.operator().await;
    let mut watch = client.watch(&daemon.uri("")).await;
    fs::set_permissions(daemon.path("closed"), fs::Permissions::from_mode(0o755)).unwrap();
    watch.until(&["updated closed"]).await;
    daemon.put("closed/f", "");
    watch.until(&["added closed/f"]).await;
}

#[tokio::test]
async fn a_root_made_just_before_its_watch_is_not_reported() {
    let daemon = Daemon::start("limits.watch_window = '1ms'");
    let client = daemon.operator().await;
    let _parent = client.watch(&daemon.uri("")).await;
    for name in (0..40).map(|index| index.to_string()) {
        // A backlog, so that the root's event is still on its way.
        (0..100).for_each(|index| _ = daemon.put(&format!("noise-{index}"), &name));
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
    let mut without = client
        .watch_with(
            &daemon.uri(""),
            json!({ "excludes": { "items": ["node_modules"] } }),
        )
        .await;
    let mut only = client
        .watch_with(&daemon.uri(""), json!({ "includes": { "items": ["src"] } }))
        .await;
    daemon.put("node_modules/deep/new", "");
    daemon.put("src/deep/new", "");
    for watch in [&mut without, &mut only] {
        assert_eq!(
            watch.until(&["added src/deep/new"]).await,
            ["added src/deep/new"]
        );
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

#[tokio::test]
async fn no_draft_is_reported() {
    let daemon = Daemon::start("");
    let client = daemon.operator().await;
    daemon.put("d/f", "x");
    let mut watch = client.watch(&daemon.uri("")).await;
    client.write(&daemon.uri("new"), "x").await.unwrap();
    client
        .copy(&daemon.uri("d"), &daemon.uri("copy"))
        .await
        .unwrap();
    let heard = watch
        .until(&["added new", "added copy", "added copy/f"])
        .await;
    assert!(
        heard.iter().all(|change| !change.contains(".alcove-")),
        "{heard:?}"
    );
}
