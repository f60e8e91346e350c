//! Checks that a guest has only the capabilities that its config grants. The tests use the guest in
//! `tests/guests/rogue`, which attempts whatever a read of `rogue://<action>?<argument>` names.

use std::fs;

use crate::support::*;

/// Returns a config that loads the rogue guest, with `allow` as its `[plugins.allow]` table.
fn rogue_config(allow: &str) -> String {
    format!("[[plugins]]\nsource = '$ROGUE'\n[plugins.allow]\n{allow}")
}

#[tokio::test]
async fn by_default_a_guest_has_nothing() {
    let daemon = Daemon::with_users(json!({ "users": [] }), &rogue_config(""));
    let upstream = Upstream::start().await;
    let client = daemon.operator().await;
    let path = daemon.put("f", "x").replace("file://", "");

    assert_eq!(client.read("rogue://env").await.unwrap(), "[]");
    assert_eq!(client.read("rogue://config").await.unwrap(), "{}");

    let result = client.read(&format!("rogue://cat?{path}")).await;
    result.fails(NOT_FOUND, "");

    let get = format!("get?{}", upstream.origin);
    for action in ["own-home?1", "team?f", "read-home?f", "people", &get] {
        let result = client.read(&format!("rogue://{action}")).await;
        result.fails(DENIED, "");
    }

    // It has neither sockets nor name resolution.
    let address = upstream.origin.replace("http://", "");
    let result = client.read(&format!("rogue://connect?{address}")).await;
    result.fails(DENIED, "");
    let result = client.read("rogue://look-up?localhost:80").await;
    result.unwrap_err();

    assert!(upstream.requests().is_empty());
}

#[tokio::test]
async fn env_and_config_are_what_the_config_says() {
    let plugins = "plugins = [{ source = '$ROGUE', config.greeting = 'hi', allow.env.LANG = 'C' }]";
    let daemon = Daemon::start(plugins);
    let client = daemon.operator().await;

    let env = client.read("rogue://env").await.unwrap();
    assert_eq!(env, r#"[("LANG", "C")]"#);

    let config = client.record("rogue://config").await.unwrap();
    assert_eq!(config, json!({ "greeting": "hi" }));
}

#[tokio::test]
async fn the_line_that_a_denial_logs_allows_it() {
    let site = Site::new();
    let upstream = Upstream::start().await;
    site.set_users(json!({ "teams": [{ "id": "web" }], "users": [] }));
    let serve_allowing = |allow: &str| {
        site.configure(&format!("users = 'users.json'\n{}", rogue_config(allow)));
        site.serve(&[])
    };

    let get = format!("get?{}/", upstream.origin);
    for action in ["own-home?1", "team?f", &get] {
        let uri = format!("rogue://{action}");
        let daemon = serve_allowing("");
        daemon.operator().await.read(&uri).await.fails(DENIED, "");

        // The log quotes the missing setting between backticks.
        let line = daemon.wait_for_log("[plugins.allow]").await;
        let setting = line.split('`').nth(1).unwrap();
        drop(daemon);

        let daemon = serve_allowing(setting);
        daemon.operator().await.read(&uri).await.unwrap();
    }
}

#[tokio::test]
async fn a_mount_has_no_way_out() {
    let site = Site::new();
    for path in ["secret", "ro/f", "rw/f"] {
        site.put(path, "kept");
    }
    site.run("mkfifo ro/pipe rw/pipe");
    site.link("ro/relative", "../secret");
    site.link("rw/absolute", site.path("secret"));

    let mounts = "dirs = [{ host = '$WORK/ro', guest = '/ro' }, \
        { host = '$WORK/rw', guest = '/rw', write = true }]";
    let daemon = site.configure(&rogue_config(mounts)).serve(&[]);
    let client = daemon.operator().await;

    // The guest can use a regular file in a mount, but not a FIFO.
    assert_eq!(client.read("rogue://cat?/ro/f").await.unwrap(), "kept");
    client.read("rogue://touch?/rw/new").await.unwrap();
    client.read("rogue://cat?/ro/pipe").await.fails(DENIED, "");
    client.read("rogue://set-times?new").await.unwrap();
    let result = client.read("rogue://set-times?pipe").await;
    result.fails(DENIED, "not-permitted");

    for action in [
        // These would leave the mounts.
        "cat?/ro/../secret",
        "cat?/ro/relative",
        "cat?/rw/absolute",
        "touch?/rw/absolute",
        // These would change the read-only mount, or link its file into the writable one.
        "touch?/ro/new",
        "truncate?/ro/f",
        "link?/ro/f",
    ] {
        let result = client.read(&format!("rogue://{action}")).await;
        assert_ne!(result.code(), 0, "{action}");
    }

    assert_eq!(site.text("secret"), "kept");
    assert_eq!(site.text("ro/f"), "kept");
    assert_eq!(site.text("rw/new"), "touched");
}

#[tokio::test]
async fn a_listing_of_a_mount_is_complete_and_never_held_whole() {
    let site = Site::new();
    for index in 0..1024 {
        site.put(&format!("rw/{index:0200}"), "");
    }
    let allow = "dirs = [{ host = '$WORK/rw', guest = '/rw', write = true }]\n\
        [plugins.limits]\n\
        timeout = '60s'";
    let daemon = site.configure(&rogue_config(allow)).serve(&[]);
    let client = daemon.operator().await;

    // The guest opens a listing, deletes each file that a second listing names, and then counts the
    // entries that the first still yields. Those are the entries that the host had buffered.
    let count = client.read("rogue://list-what-is-gone").await.unwrap();
    let buffered: usize = count.parse().unwrap();

    assert!(buffered < 512, "{buffered}");
    assert_eq!(fs::read_dir(site.path("rw")).unwrap().count(), 0);
}

#[test]
fn no_mount_overlaps_the_daemons_own_files() {
    let site = Site::new();
    site.link("alias", site.daemon_path("data"));
    fs::create_dir(site.daemon_path("data/inner")).unwrap();
    site.put("plugins/x", "");
    fs::copy(guest("rogue"), site.path("plugins/rogue.wasm")).unwrap();
    let configure_mount = |host: &str, write: bool| {
        let allow = format!("allow.dirs = [{{ host = '{host}', guest = '/m', write = {write} }}]");
        let config = format!("plugins = [{{ source = '$WORK/plugins/rogue.wasm', {allow} }}]");
        site.configure(&config);
    };

    for (host, write) in [
        ("/", false),
        (".", false),
        ("data/inner", false),
        ("$WORK/alias", false),
        ("$WORK/plugins", true),
    ] {
        configure_mount(host, write);
        assert_has(
            &site.run_failing("alcove serve --check"),
            "daemon's own files",
        );
    }

    // The directory that holds a component may be mounted if it is read-only.
    configure_mount("$WORK/plugins", false);
    site.run("alcove serve --check");
}

#[tokio::test]
async fn the_bearer_goes_to_its_origin_alone_and_no_redirect_is_followed() {
    // The guest may call `trusted` with a bearer token and `plain` with none, but not `other`.
    let site = Site::new();
    let trusted = Upstream::start().await;
    let plain = Upstream::start().await;
    let other = Upstream::start().await;
    fs::write(site.daemon_path("api.token"), "\u{feff}s3cret\r\n").unwrap();
    let allow = format!(
        "http = [{{ origin = '{}', bearer_file = 'api.token' }}, {{ origin = '{}' }}]",
        trusted.origin, plain.origin
    );
    let daemon = site.configure(&rogue_config(&allow)).serve(&[]);
    let client = daemon.operator().await;
    let get = async |url: &str| client.read(&format!("rogue://get?{url}")).await;

    let result = get(&format!("{}/a", trusted.origin)).await;
    assert_eq!(result.unwrap(), "200 hello");
    let result = get(&format!("{}/redirect", trusted.origin)).await;
    assert_eq!(result.unwrap(), "303 ");
    let result = get(&format!("{}/b", plain.origin)).await;
    assert_eq!(result.unwrap(), "200 hello");
    get(&other.origin).await.fails(DENIED, "");

    // An error does not repeat the password or the query of a URL.
    let with_password = trusted.origin.replace("//", "//ana:private@");
    let with_query = format!("{}/?key=private", other.origin);
    for url in [with_password, with_query] {
        let error = get(&url).await.unwrap_err();
        assert!(!error.message.contains("private"));
    }

    let by_another_name = trusted.origin.replace("127.0.0.1", "localhost");
    get(&by_another_name).await.fails(DENIED, "");

    // The response to a TRACE would show the token to the guest.
    let trace = format!("rogue://trace?{}", trusted.origin);
    client.read(&trace).await.fails(DENIED, "");

    // The guest sends `Bearer forged` with each GET, and the configured token replaces it.
    assert_eq!(
        trusted.requests(),
        ["/a Bearer s3cret", "/redirect Bearer s3cret"]
    );
    assert_eq!(plain.requests(), ["/b Bearer forged"]);
    assert!(other.requests().is_empty());
    assert!(!daemon.log().contains("s3cret"));
}

#[tokio::test]
async fn http_bodies_and_concurrency_are_bounded() {
    let upstream = Upstream::start().await;
    let origin = &upstream.origin;
    let allow = format!(
        "http = [{{ origin = '{origin}' }}]\n\
         [plugins.limits]\n\
         http_requests = 2\n\
         http_body = 1000"
    );
    let daemon = Daemon::start(&rogue_config(&allow));
    let client = daemon.operator().await;

    // The response from `/large` and the guest's POST each have a body of 5000 bytes.
    let result = client.read(&format!("rogue://get?{origin}/large")).await;
    result.fails(FAILED, "limits.http_body");
    let result = client.read(&format!("rogue://post?{origin}/")).await;
    result.fails(FAILED, "limits.http_body");

    // The guest starts five requests at once, and returns how many of them were refused.
    let address = origin.replace("http://", "");
    let refused = client.read(&format!("rogue://flood?{address}")).await;
    assert_eq!(refused.unwrap(), "3");

    let result = client.read(&format!("rogue://get?{origin}/")).await;
    assert_eq!(result.unwrap(), "200 hello");
}
