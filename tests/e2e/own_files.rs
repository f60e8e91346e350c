//! Tests that no route leads a person to the daemon's own files, such as its token, its config and
//! its users file. Only the operator may use them.

use std::fs;
use std::path::Path;
use std::sync::mpsc::{self, TryRecvError};

use futures_util::future::join_all;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::support::*;

/// Returns a users file in which Ana holds every grant, so that no lack of one can refuse her.
fn ana_as_admin() -> Value {
    json!({ "users": [{ "id": "ana", "roles": ["admin"] }] })
}

fn file_uri(path: &Path) -> String {
    format!("file://{}", path.display())
}

/// Asserts that a call was denied because it would reach the daemon's own files.
#[track_caller]
fn assert_closed(result: impl Fails) {
    result.fails(DENIED, "own files");
}

/// Starts a daemon in a mount namespace of its own, once the shell command `mounts` has run in the
/// work directory.
fn serve_with_mounts(site: &Site, mounts: &str) -> Daemon {
    site.set_users(ana_as_admin());
    site.configure("users = 'users.json'\n");
    site.serve_unshared(&["--map-root-user", "--mount"], mounts)
}

#[tokio::test]
async fn no_route_leads_a_person_to_the_daemons_own_files() {
    let daemon = Daemon::with_users(ana_as_admin(), "plugins = ['$ROGUE']");
    let ana = daemon.person("ana").await;
    let operator = daemon.operator().await;
    let her_file = daemon.put("mine", "");
    let own_uri = |name: &str| file_uri(&daemon.daemon_path(name));
    fs::hard_link(daemon.daemon_path("data/token"), daemon.path("twin")).unwrap();
    let link_to_data = daemon.link("folder", daemon.daemon_path("data"));

    for target in &[
        own_uri("data/token"),
        own_uri("users.json"),
        own_uri("alcove.toml"),
        daemon.uri("twin"),
        link_to_data + "/token",
        "file:///proc/self/environ".to_owned(),
        format!("file:///proc/{}/environ", daemon.pid()),
    ] {
        // The operator reads first, since that leaves the file cached for the fast path.
        operator.read(target).await.unwrap();
        assert_closed(ana.read(target).await);
        assert_closed(ana.resolve(target).await);
        assert_closed(ana.write(target, "").await);
        assert_closed(ana.copy(target, &daemon.uri("copy")).await);
        assert_closed(ana.copy(&her_file, target).await);
    }

    let plugin = file_uri(&guest("rogue"));
    assert_closed(ana.read(&plugin).await);
    let link_to_users = daemon.link("link", daemon.daemon_path("users.json"));
    assert_closed(ana.read(&link_to_users).await);
    let through_proc = format!(
        "file:///proc/self/root{}",
        daemon.daemon_path("users.json").display()
    );
    assert_closed(ana.read(&through_proc).await);
    assert_closed(ana.list(&own_uri("data")).await);
    assert_closed(ana.mkdir(&own_uri("data/new")).await);
    assert_closed(ana.create_watch(&own_uri("data"), json!({})).await);
    assert_closed(ana.rename(&her_file, &own_uri("users.json")).await);

    // An operation on a directory above them would take them along.
    let parent = own_uri("");
    assert_closed(ana.copy(&parent, &daemon.uri("copy")).await);
    assert_closed(ana.rename(&parent, &daemon.uri("moved")).await);
    assert_closed(ana.delete(&parent, true).await);

    // A watch on a directory above them is allowed, but leaves them out.
    let mut watch = ana.watch(&file_uri(&daemon.root())).await;
    fs::write(daemon.daemon_path("data/secret"), "").unwrap();
    daemon.put("public", "");
    let changes = watch.until(&["added work/public"]).await;
    assert!(changes.iter().all(|change| !change.contains("own/data")));
}

#[tokio::test]
async fn a_file_that_a_person_has_read_is_judged_again_when_another_takes_its_place() {
    let daemon = Daemon::with_users(ana_as_admin(), "");
    let ana = daemon.person("ana").await;
    let linked = daemon.put("a/token", "open");
    let below_link = daemon.put("b/token", "open");
    let moved_over = daemon.put("c/token", "open");
    for uri in [&linked, &below_link, &moved_over] {
        // The first read checks the directory, the second checks the file, and the third relies on
        // those checks.
        for _ in 0..3 {
            assert_eq!(ana.read(uri).await.unwrap(), "open");
        }
    }

    // The first file becomes a hard link to the token.
    fs::remove_file(daemon.path("a/token")).unwrap();
    fs::hard_link(daemon.daemon_path("data/token"), daemon.path("a/token")).unwrap();
    assert_closed(ana.read(&linked).await);
    fs::remove_file(daemon.path("a/token")).unwrap();

    // The directory of the second becomes a symbolic link to the data directory.
    fs::remove_dir_all(daemon.path("b")).unwrap();
    daemon.link("b", daemon.daemon_path("data"));
    assert_closed(ana.read(&below_link).await);

    // The data directory itself replaces the directory of the third.
    fs::remove_dir_all(daemon.path("c")).unwrap();
    fs::rename(daemon.daemon_path("data"), daemon.path("c")).unwrap();
    assert_closed(ana.read(&moved_over).await);
}

#[tokio::test]
async fn a_second_mount_leads_nobody_round_the_guard() {
    let site = Site::new();
    let secret = site.daemon_path("data/deep/er/secret");
    fs::create_dir_all(site.daemon_path("data/deep/er")).unwrap();
    fs::write(&secret, "secret").unwrap();
    fs::write(site.daemon_path("open"), "open").unwrap();
    let mounts = "mkdir -p m/data m/own m/deep m/proc && touch m/file \
        && mount --bind ../own/data m/data \
        && mount --bind ../own m/own \
        && mount --bind ../own/data/deep/er m/deep \
        && mount --bind ../own/data/deep/er/secret m/file \
        && mount --rbind /proc m/proc";
    let daemon = serve_with_mounts(&site, mounts);
    let ana = daemon.person("ana").await;
    let operator = daemon.operator().await;

    // This read makes the directory `m/own` known to the fast path.
    assert_eq!(ana.read(&daemon.uri("m/own/open")).await.unwrap(), "open");

    for path in [
        "data/token",
        "own/data/token",
        "own/users.json",
        "deep/secret",
        "file",
        "proc/self/environ",
    ] {
        let target = daemon.uri(&format!("m/{path}"));
        operator.read(&target).await.unwrap();
        assert_closed(ana.read(&target).await);
        assert_closed(ana.resolve(&target).await);
        assert_closed(ana.write(&target, "").await);
        assert_closed(ana.copy(&target, &daemon.uri("copy")).await);
        assert_closed(ana.delete(&target, false).await);
    }
    assert_closed(ana.list(&daemon.uri("m/data")).await);
    assert_closed(ana.mkdir(&daemon.uri("m/deep/new")).await);
    assert_closed(ana.write(&daemon.uri("m/own/users.json.draft"), "").await);

    // An operation on the directory above the mounts would take them along.
    let parent = daemon.uri("m");
    assert_closed(ana.copy(&parent, &daemon.uri("copy")).await);
    assert!(ana.delete(&parent, true).await.is_err());
    assert_eq!(fs::read_to_string(&secret).unwrap(), "secret");

    // A watch on that directory is allowed, but leaves the daemon's own files out.
    let options = json!({ "excludes": { "items": ["proc"] } });
    let mut watch = ana.watch_with(&parent, options).await;
    fs::write(site.daemon_path("data/deep/er/another"), "").unwrap();
    fs::write(site.daemon_path("data/another"), "").unwrap();
    site.set_users(ana_as_admin());
    daemon.put("m/public", "");
    let changes = watch.until(&["added public"]).await;
    for change in &changes {
        assert!(!change.contains("another"), "{changes:?}");
        assert!(!change.contains("users.json"), "{changes:?}");
    }
}

#[test]
fn a_plugin_is_given_no_second_mount_of_them() {
    let site = Site::new();
    site.configure(
        "plugins = [{ source = 'builtin:zip', \
         allow.dirs = [{ host = '$WORK', guest = '/data' }] }]",
    );
    let script = "mkdir inner && mount --bind ../own/data inner && exec \"$0\" serve --check";
    let arguments = [
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        env!("CARGO_BIN_EXE_alcove"),
    ];

    let output = site.command("unshare", &arguments).output().unwrap();

    assert_has(&String::from_utf8_lossy(&output.stderr), "own files");
}

#[tokio::test]
async fn a_directory_that_becomes_a_link_after_the_check_leads_nowhere() {
    let daemon = Daemon::with_users(ana_as_admin(), "");
    let ana = daemon.person("ana").await;
    // An empty file is not read on the fast path, so each read goes through the full check.
    let decoy = daemon.put("d/token", "");
    daemon.link("other", daemon.daemon_path("data"));

    // A thread swaps the decoy's directory with the link over and over, until `stop` is dropped.
    let (stop, stopped) = mpsc::channel::<()>();
    let directory = daemon.path("d");
    let link = daemon.path("other");
    let swapper = std::thread::spawn(move || {
        while stopped.try_recv() == Err(TryRecvError::Empty) {
            renameat_with(CWD, &directory, CWD, &link, RenameFlags::EXCHANGE).unwrap();
        }
    });

    // A read may fail or return the empty decoy. Any content would be the real token.
    for _ in 0..100 {
        let reads = (0..32).map(|_| ana.read(&decoy));
        for result in join_all(reads).await {
            assert_eq!(result.unwrap_or_default(), "", "the token was read");
        }
    }

    drop(stop);
    swapper.join().unwrap();
}

#[tokio::test]
async fn the_source_of_an_own_file_that_is_a_mount_is_closed_too() {
    let site = Site::new();
    site.put("volume/usage/old", "secret");
    let mounts = "cp ../own/users.json volume \
        && mount --bind volume/users.json ../own/users.json \
        && mkdir ../own/data/usage \
        && mount --bind volume/usage ../own/data/usage";
    let daemon = serve_with_mounts(&site, mounts);
    let ana = daemon.person("ana").await;

    for path in ["volume/users.json", "volume/usage/old"] {
        assert_closed(ana.read(&daemon.uri(path)).await);
        assert_closed(ana.write(&daemon.uri(path), "").await);
    }
    let volume = daemon.uri("volume");
    assert_closed(ana.rename(&volume, &daemon.uri("moved")).await);

    // The rest of the volume stays open.
    ana.write(&daemon.uri("volume/hers"), "").await.unwrap();
}
