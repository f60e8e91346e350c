//! A guest has only what it is granted.

use std::fs;

use crate::support::*;

fn rogue(allow: &str) -> String {
    format!("[[plugins]]\nsource = '$ROGUE'\n[plugins.allow]\n{allow}")
}

#[tokio::test]
async fn by_default_a_guest_has_nothing() {
    let (daemon, upstream) = (
        Daemon::with_users(json!({ "users": [] }), &rogue("")),
        Upstream::start().await,
    );
    let (client, file) = (
        daemon.operator().await,
        daemon.put("f", "x").replace("file://", ""),
    );
    assert_eq!(
        [
            client.read("rogue://env").await.unwrap(),
            client.read("rogue://config").await.unwrap()
        ],
        ["[]", "{}"]
    );
    client
        .read(&format!("rogue://cat?{file}"))
        .await
        .fails(NOT_FOUND, "");
    for deed in [
        "own-home?1",
        "team?f",
        "read-home?f",
        "people",
        &format!("get?{}", upstream.origin),
    ] {
        client
            .read(&format!("rogue://{deed}"))
            .await
            .fails(DENIED, "");
    }
    client
        .read(&format!(
            "rogue://connect?{}",
            upstream.origin.replace("http://", "")
        ))
        .await
        .fails(DENIED, "");
    client
        .read("rogue://look-up?localhost:80")
        .await
        .unwrap_err();
    assert!(upstream.requests().is_empty());
}

#[tokio::test]
async fn env_and_config_are_what_the_config_says() {
    let daemon = Daemon::start(
        "plugins = [{ source = '$ROGUE', config.greeting = 'hi', allow.env.LANG = 'C' }]",
    );
    let client = daemon.operator().await;
    assert_eq!(
        client.read("rogue://env").await.unwrap(),
        r#"[("LANG", "C")]"#
    );
    assert_eq!(
        client.record("rogue://config").await.unwrap(),
        json!({ "greeting": "hi" })
    );
}

#[tokio::test]
async fn the_line_that_a_denial_logs_allows_it() {
    let (site, upstream) = (Site::new(), Upstream::start().await);
    site.set_users(json!({ "teams": [{ "id": "web" }], "users": [] }));
    for deed in ["own-home?1", "team?f", &format!("get?{}/", upstream.origin)] {
        let uri = format!("rogue://{deed}");
        let daemon = site
            .configure(&format!("users = 'users.json'\n{}", rogue("")))
            .serve(&[]);
        daemon.operator().await.read(&uri).await.fails(DENIED, "");
        let line = daemon
            .logged("[plugins.allow]")
            .await
            .split('`')
            .nth(1)
            .unwrap()
            .to_owned();
        drop(daemon);
        let daemon = site
            .configure(&format!("users = 'users.json'\n{}", rogue(&line)))
            .serve(&[]);
        daemon.operator().await.read(&uri).await.unwrap();
    }
}

#[tokio::test]
async fn a_mount_has_no_way_out() {
    let site = Site::new();
    ["secret", "ro/f", "rw/f"]
        .iter()
        .for_each(|path| _ = site.put(path, "kept"));
    site.run("mkfifo ro/pipe rw/pipe");
    site.link("ro/relative", "../secret");
    site.link("rw/absolute", site.path("secret"));
    let mounts = "dirs = [{ host = '$WORK/ro', guest = '/ro' }, { host = '$WORK/rw', guest = '/rw', write = true }]";
    let daemon = site.configure(&rogue(mounts)).serve(&[]);
    let client = daemon.operator().await;
    assert_eq!(client.read("rogue://cat?/ro/f").await.unwrap(), "kept");
    client.read("rogue://touch?/rw/new").await.unwrap();
    client.read("rogue://cat?/ro/pipe").await.fails(DENIED, "");
    client.read("rogue://set-times?new").await.unwrap();
    client
        .read("rogue://set-times?pipe")
        .await
        .fails(DENIED, "not-permitted");
    let reads = ["cat?/ro/../secret", "cat?/ro/relative", "cat?/rw/absolute"];
    for deed in reads.iter().chain(&[
        "touch?/rw/absolute",
        "touch?/ro/new",
        "truncate?/ro/f",
        "link?/ro/f",
    ]) {
        assert_ne!(
            client.read(&format!("rogue://{deed}")).await.code(),
            0,
            "{deed}"
        );
    }
    assert_eq!(
        [site.text("secret"), site.text("ro/f"), site.text("rw/new")],
        ["kept", "kept", "touched"]
    );
}

#[tokio::test]
async fn a_listing_of_a_mount_is_complete_and_never_held_whole() {
    let site = Site::new();
    (0..1024).for_each(|index| _ = site.put(&format!("rw/{index:0200}"), ""));
    let allow = "dirs = [{ host = '$WORK/rw', guest = '/rw', write = true }]\n[plugins.limits]\ntimeout = '60s'";
    let daemon = site.configure(&rogue(allow)).serve(&[]);
    let held: usize = daemon
        .operator()
        .await
        .read("rogue://list-what-is-gone")
        .await
        .unwrap()
        .parse()
        .unwrap();
    assert!(held < 512, "{held}");
    assert_eq!(fs::read_dir(site.path("rw")).unwrap().count(), 0);
}

#[test]
fn no_mount_overlaps_the_daemons_own_files() {
    let site = Site::new();
    site.link("alias", site.own("data"));
    fs::create_dir(site.own("data/inner")).unwrap();
    site.put("plugins/x", "");
    fs::copy(guest("rogue"), site.path("plugins/rogue.wasm")).unwrap();
    let mounting = |host: &str, write: bool| {
        let allow = format!("allow.dirs = [{{ host = '{host}', guest = '/m', write = {write} }}]");
        site.configure(&format!(
            "plugins = [{{ source = '$WORK/plugins/rogue.wasm', {allow} }}]"
        ))
    };
    for (host, write) in [
        ("/", false),
        (".", false),
        ("data/inner", false),
        ("$WORK/alias", false),
        ("$WORK/plugins", true),
    ] {
        assert_has(
            &mounting(host, write).refusal("alcove serve --check"),
            "daemon's own files",
        );
    }
    mounting("$WORK/plugins", false).run("alcove serve --check");
}

#[tokio::test]
async fn the_bearer_goes_to_its_origin_alone_and_no_redirect_is_followed() {
    let (site, trusted, plain, other) = (
        Site::new(),
        Upstream::start().await,
        Upstream::start().await,
        Upstream::start().await,
    );
    fs::write(site.own("api.token"), "\u{feff}s3cret\r\n").unwrap();
    let allow = format!(
        "http = [{{ origin = '{}', bearer_file = 'api.token' }}, {{ origin = '{}' }}]",
        trusted.origin, plain.origin
    );
    let daemon = site.configure(&rogue(&allow)).serve(&[]);
    let client = daemon.operator().await;
    let get = async |url: String| client.read(&format!("rogue://get?{url}")).await;
    assert_eq!(
        get(format!("{}/a", trusted.origin)).await.unwrap(),
        "200 hello"
    );
    assert_eq!(
        get(format!("{}/redirect", trusted.origin)).await.unwrap(),
        "303 "
    );
    assert_eq!(
        get(format!("{}/b", plain.origin)).await.unwrap(),
        "200 hello"
    );
    get(other.origin.clone()).await.fails(DENIED, "");
    for url in [
        trusted.origin.replace("//", "//ana:private@"),
        format!("{}/?key=private", other.origin),
    ] {
        assert!(!get(url).await.unwrap_err().message.contains("private"));
    }
    get(trusted.origin.replace("127.0.0.1", "localhost"))
        .await
        .fails(DENIED, "");
    client
        .read(&format!("rogue://trace?{}", trusted.origin))
        .await
        .fails(DENIED, "");
    assert_eq!(
        trusted.requests(),
        ["/a Bearer s3cret", "/redirect Bearer s3cret"]
    );
    assert_eq!(
        (plain.requests(), other.requests()),
        (vec!["/b Bearer forged".to_owned()], vec![])
    );
    assert!(!daemon.log().contains("s3cret"));
}

#[tokio::test]
async fn http_bodies_and_concurrency_are_bounded() {
    let upstream = Upstream::start().await;
    let origin = &upstream.origin;
    let daemon = Daemon::start(&rogue(&format!(
        "http = [{{ origin = '{origin}' }}]\n[plugins.limits]\nhttp_requests = 2\nhttp_body = 1000"
    )));
    let client = daemon.operator().await;
    client
        .read(&format!("rogue://get?{origin}/large"))
        .await
        .fails(FAILED, "limits.http_body");
    client
        .read(&format!("rogue://post?{origin}/"))
        .await
        .fails(FAILED, "limits.http_body");
    assert_eq!(
        client
            .read(&format!("rogue://flood?{}", origin.replace("http://", "")))
            .await
            .unwrap(),
        "3"
    );
    assert_eq!(
        client
            .read(&format!("rogue://get?{origin}/"))
            .await
            .unwrap(),
        "200 hello"
    );
}
