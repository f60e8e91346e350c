//! Tests that what the host says of a provider's mistake points at its cause.

use crate::support::*;

#[tokio::test]
async fn the_advice_for_a_directory_names_what_was_asked_and_no_path_of_the_host() {
    let site = Site::new();
    site.put("plugin.toml", "version = 1\nasks = ['dir:/dbs']");
    site.run(&format!(
        "alcove provider declare {} plugin.toml -o {}",
        guest("rogue").display(),
        site.daemon_path("db.wasm").display()
    ));
    let daemon = site.configure("plugins = ['db.wasm']").serve(&[]);

    let read = daemon.operator().await.read("db://cat?/dbs/a").await;

    read.fails(NOT_FOUND, "");
    assert_has(
        &daemon.wait_for_log("it was denied dir:").await,
        r#"dirs = [{ host = "YOUR_DIRECTORY", guest = "/dbs", write = false }]"#,
    );
    assert!(!daemon.log().contains(r#"host = "/"#), "{}", daemon.log());
}

#[tokio::test]
async fn no_path_is_made_up_for_a_plugin_that_asks_for_no_directory() {
    let daemon = Daemon::start("plugins = ['$ROGUE']");

    let read = daemon.operator().await.read("rogue://cat?/dbs/a").await;

    read.fails(NOT_FOUND, "");
    assert_has(
        &daemon.wait_for_log("it looked for a directory").await,
        r#"host = "YOUR_DIRECTORY", guest = "PATH_IN_THE_GUEST""#,
    );
}

#[tokio::test]
async fn a_name_that_is_left_out_of_a_listing_is_logged() {
    let daemon = Daemon::start("plugins = ['$ROGUE']");

    let names = daemon.operator().await.list("rogue://d").await.unwrap();

    assert_eq!(names, ["z/", "a", "b"]);
    assert_has(
        &daemon.wait_for_log("left out").await,
        r#"listed ".." in rogue://d"#,
    );
}

#[tokio::test]
async fn a_name_that_is_left_out_of_a_page_is_logged() {
    let source = guest("rogue_streams");
    let daemon = Daemon::start(&format!(
        "plugins = [{{ source = {source:?}, scheme = 'rogue' }}]"
    ));
    let params = json!({ "uri": "rogue://untidy", "_meta": { "alcove.page": { "limit": 10 } } });

    let page = daemon.operator().await.call("resourceList", params).await;

    assert_eq!(page.unwrap()["entries"].as_array().unwrap().len(), 2);
    assert_has(
        &daemon.wait_for_log("left out").await,
        r#"listed ".." in rogue://untidy"#,
    );
}

#[test]
fn a_guest_of_wasi_0_3_is_told_what_to_build_for() {
    let site = Site::new();
    site.configure("plugins = ['next.wasm']");

    for component in [
        r#"(import "wasi:random/random@0.3.0" (instance (export "get" (func))))"#,
        r#"(import "wasi:cli/stdin@0.3.0-rc-2026-03-15" (instance (export "get" (func async))))"#,
        "(type (stream u8))",
    ] {
        let plugin = Wat {
            component,
            ..Wat::default()
        };
        plugin.save(&site, "next");

        assert_has(
            &site.run_failing("alcove serve --check"),
            "Build for wasm32-wasip2",
        );
    }
}
