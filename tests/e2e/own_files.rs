//! The daemon's own files are closed to people, by any route.

use std::fs;

use crate::support::*;

#[tokio::test]
async fn no_route_leads_a_person_to_the_daemons_own_files() {
    let daemon = Daemon::with_users(
        json!({ "users": [{ "id": "ana", "roles": ["admin"] }] }),
        "plugins = ['$ROGUE']",
    );
    let (ana, operator, mine) = (
        daemon.person("ana").await,
        daemon.operator().await,
        daemon.put("mine", ""),
    );
    let uri = |path: std::path::PathBuf| format!("file://{}", path.display());
    fs::hard_link(daemon.own("data/token"), daemon.path("twin")).unwrap();
    let own = ["data/token", "users.json", "alcove.toml"].map(|name| uri(daemon.own(name)));
    let routes = [
        daemon.uri("twin"),
        daemon.link("folder", daemon.own("data")) + "/token",
    ];
    let of_process =
        ["self", &daemon.pid().to_string()].map(|id| format!("file:///proc/{id}/environ"));
    for target in own.iter().chain(&routes).chain(&of_process) {
        // The operator's read comes first, since it leaves the file cached for the quick way.
        operator.read(target).await.unwrap();
        ana.read(target).await.fails(DENIED, "own files");
        ana.resolve(target).await.fails(DENIED, "own files");
        ana.write(target, "").await.fails(DENIED, "own files");
        ana.copy(target, &daemon.uri("copy"))
            .await
            .fails(DENIED, "own files");
        ana.copy(&mine, target).await.fails(DENIED, "own files");
    }
    ana.read(&uri(guest("rogue")))
        .await
        .fails(DENIED, "own files");
    ana.read(&daemon.link("link", daemon.own("users.json")))
        .await
        .fails(DENIED, "own files");
    ana.read(&format!(
        "file:///proc/self/root{}",
        daemon.own("users.json").display()
    ))
    .await
    .fails(DENIED, "own files");
    ana.list(&uri(daemon.own("data")))
        .await
        .fails(DENIED, "own files");
    ana.mkdir(&uri(daemon.own("data/new")))
        .await
        .fails(DENIED, "own files");
    ana.create_watch(&uri(daemon.own("data")), json!({}))
        .await
        .fails(DENIED, "own files");
    ana.rename(&mine, &own[1]).await.fails(DENIED, "own files");

    let parent = uri(daemon.own(""));
    ana.copy(&parent, &daemon.uri("copy"))
        .await
        .fails(DENIED, "own files");
    ana.rename(&parent, &daemon.uri("moved"))
        .await
        .fails(DENIED, "own files");
    ana.delete(&parent, true).await.fails(DENIED, "own files");
    let mut watch = ana.watch(&uri(daemon.root())).await;
    fs::write(daemon.own("data/secret"), "").unwrap();
    daemon.put("public", "");
    assert!(
        watch
            .until(&["added work/public"])
            .await
            .iter()
            .all(|change| !change.contains("own/data"))
    );
}

#[tokio::test]
async fn a_file_that_a_person_has_read_is_judged_again_when_another_takes_its_place() {
    let daemon = Daemon::with_users(
        json!({ "users": [{ "id": "ana", "roles": ["admin"] }] }),
        "",
    );
    let ana = daemon.person("ana").await;
    let [linked, below_link, moved_over] =
        ["a/token", "b/token", "c/token"].map(|path| daemon.put(path, "open"));
    for uri in [&linked, &below_link, &moved_over] {
        // The first read judges the directory, the second the file, and the third relies on that.
        for _ in 0..3 {
            assert_eq!(ana.read(uri).await.unwrap(), "open");
        }
    }

    fs::remove_file(daemon.path("a/token")).unwrap();
    fs::hard_link(daemon.own("data/token"), daemon.path("a/token")).unwrap();
    ana.read(&linked).await.fails(DENIED, "own files");
    fs::remove_file(daemon.path("a/token")).unwrap();

    fs::remove_dir_all(daemon.path("b")).unwrap();
    daemon.link("b", daemon.own("data"));
    ana.read(&below_link).await.fails(DENIED, "own files");

    fs::remove_dir_all(daemon.path("c")).unwrap();
    fs::rename(daemon.own("data"), daemon.path("c")).unwrap();
    ana.read(&moved_over).await.fails(DENIED, "own files");
}

/// Serves with mounts of its own, which `mounts` makes in the work directory.
fn serve_with_mounts(site: &Site, config: &str, mounts: &str) -> Daemon {
    site.set_users(json!({ "users": [{ "id": "ana", "roles": ["admin"] }] }));
    site.configure(&format!("users = 'users.json'\n{config}"))
        .serve_unshared(&["--map-root-user", "--mount"], mounts)
}

#[tokio::test]
async fn a_second_mount_leads_nobody_round_the_guard() {
    let site = Site::new();
    fs::create_dir_all(site.own("data/deep/er")).unwrap();
    fs::write(site.own("data/deep/er/secret"), "secret").unwrap();
    fs::write(site.own("open"), "open").unwrap();
    let mounts = "mkdir -p m/data m/own m/deep m/proc && touch m/file \
        && mount --bind ../own/data m/data && mount --bind ../own m/own && mount --bind ../own/data/deep/er m/deep \
        && mount --bind ../own/data/deep/er/secret m/file && mount --rbind /proc m/proc";
    let daemon = serve_with_mounts(&site, "", mounts);
    let ana = daemon.person("ana").await;
    let operator = daemon.operator().await;
    // This leaves its directory known to the quick way of reading.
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
        ana.read(&target).await.fails(DENIED, "own files");
        ana.resolve(&target).await.fails(DENIED, "own files");
        ana.write(&target, "").await.fails(DENIED, "own files");
        ana.copy(&target, &daemon.uri("copy"))
            .await
            .fails(DENIED, "own files");
        ana.delete(&target, false).await.fails(DENIED, "own files");
    }
    ana.list(&daemon.uri("m/data"))
        .await
        .fails(DENIED, "own files");
    ana.mkdir(&daemon.uri("m/deep/new"))
        .await
        .fails(DENIED, "own files");
    ana.write(&daemon.uri("m/own/users.json.draft"), "")
        .await
        .fails(DENIED, "own files");
    ana.copy(&daemon.uri("m"), &daemon.uri("copy"))
        .await
        .fails(DENIED, "own files");
    assert!(ana.delete(&daemon.uri("m"), true).await.is_err());
    assert_eq!(
        fs::read_to_string(site.own("data/deep/er/secret")).unwrap(),
        "secret"
    );

    let mut watch = ana
        .watch_with(
            &daemon.uri("m"),
            json!({ "excludes": { "items": ["proc"] } }),
        )
        .await;
    fs::write(site.own("data/deep/er/another"), "").unwrap();
    fs::write(site.own("data/another"), "").unwrap();
    site.set_users(json!({ "users": [{ "id": "ana", "roles": ["admin"] }] }));
    daemon.put("m/public", "");
    let heard = watch.until(&["added public"]).await;
    assert!(
        heard
            .iter()
            .all(|change| !change.contains("another") && !change.contains("users.json")),
        "{heard:?}"
    );
}

#[test]
fn a_plugin_is_given_no_second_mount_of_them() {
    let site = Site::new();
    site.configure("plugins = [{ source = 'builtin:zip', allow.dirs = [{ host = '$WORK', guest = '/data' }] }]");
    let script = "mkdir inner && mount --bind ../own/data inner && exec \"$0\" serve --check";
    let unshare = [
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        env!("CARGO_BIN_EXE_alcove"),
    ];
    let output = site.command("unshare", &unshare).output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stderr), "own files");
}

#[tokio::test]
async fn a_directory_that_becomes_a_link_after_the_check_leads_nowhere() {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    let daemon = Daemon::with_users(
        json!({ "users": [{ "id": "ana", "roles": ["admin"] }] }),
        "",
    );
    let ana = daemon.person("ana").await;
    // An empty file was never read the quick way, so each read goes through the whole check.
    let decoy = daemon.put("d/token", "");
    daemon.link("other", daemon.own("data"));
    let (stop, stopped) = std::sync::mpsc::channel::<()>();
    let names = [daemon.path("d"), daemon.path("other")];
    let swapper = std::thread::spawn(move || {
        while stopped.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
            renameat_with(CWD, &names[0], CWD, &names[1], RenameFlags::EXCHANGE).unwrap();
        }
    });
    for _ in 0..100 {
        for answer in futures_util::future::join_all((0..32).map(|_| ana.read(&decoy))).await {
            assert_eq!(answer.unwrap_or_default(), "", "the token was read");
        }
    }
    drop(stop);
    swapper.join().unwrap();
}

#[tokio::test]
async fn the_source_of_an_own_file_that_is_a_mount_is_closed_too() {
    let site = Site::new();
    site.put("volume/usage/old", "secret");
    let mounts = "cp ../own/users.json volume && mount --bind volume/users.json ../own/users.json \
        && mkdir ../own/data/usage && mount --bind volume/usage ../own/data/usage";
    let daemon = serve_with_mounts(&site, "", mounts);
    let ana = daemon.person("ana").await;
    for path in ["volume/users.json", "volume/usage/old"] {
        ana.read(&daemon.uri(path)).await.fails(DENIED, "own files");
        ana.write(&daemon.uri(path), "")
            .await
            .fails(DENIED, "own files");
    }
    ana.rename(&daemon.uri("volume"), &daemon.uri("moved"))
        .await
        .fails(DENIED, "own files");
    ana.write(&daemon.uri("volume/hers"), "").await.unwrap();
}
