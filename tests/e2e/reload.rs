//! Replacing a plugin while it serves.

use std::fs;

use rustix::process::Signal;

use crate::support::*;

/// The rogue guest, whose panic ends in `word` of three letters.
fn install(site: &Site, word: &str) {
    let mut wasm = fs::read(guest("rogue")).unwrap();
    let at = wasm
        .windows(7)
        .position(|bytes| bytes == b"was lit")
        .unwrap()
        + 4;
    wasm[at..at + 3].copy_from_slice(word.as_bytes());
    fs::write(site.own("rogue.wasm"), wasm).unwrap();
}

#[tokio::test]
async fn sighup_swaps_a_plugin_with_no_failed_call_and_watches_go_on() {
    let site = Site::new();
    install(&site, "lit");
    let daemon = site.configure("plugins = ['rogue.wasm']").serve(&[]);
    let client = daemon.operator().await;
    let mut watch = client.watch("rogue:///").await;
    install(&site, "new");
    daemon.signal(Signal::HUP);
    let is_reloaded = async || {
        client
            .read("rogue://sleep?20")
            .await
            .map(|_| daemon.log().contains("reloaded"))
            .unwrap()
    };
    eventually("it is reloaded", is_reloaded).await;
    watch.until(&["updated ."]).await;
    client.read("rogue://announce?1").await.unwrap();
    watch.until(&["added 0"]).await;
    client.read("rogue://boom").await.fails(FAILED, "was new");
}

#[tokio::test]
async fn a_changed_file_is_reloaded_unless_it_does_not_load() {
    let site = Site::new();
    install(&site, "lit");
    let daemon = site
        .configure("plugins = ['rogue.wasm']")
        .serve(&["--reload"]);
    let client = daemon.operator().await;
    assert_eq!(client.read("rogue://calls").await.unwrap(), "1");
    fs::write(site.own("rogue.wasm"), "half a download").unwrap();
    daemon.logged("the old one serves").await;
    fs::copy(guest("sloppy"), site.own("rogue.wasm")).unwrap();
    daemon.logged("other schemes").await;
    assert_eq!(client.read("rogue://calls").await.unwrap(), "2");
    install(&site, "new");
    eventually("the new one serves", async || {
        client
            .read("rogue://boom")
            .await
            .unwrap_err()
            .message
            .contains("was new")
    })
    .await;
}

#[tokio::test]
async fn a_new_source_that_a_guest_could_overwrite_needs_a_pin() {
    let site = Site::new();
    install(&site, "lit");
    let zip = "{ source = 'builtin:zip', allow.dirs = [{ host = '$WORK', guest = '/archives', write = true }] }";
    let load = |source: &str| {
        site.configure(&format!(
            "plugins = [{zip}, {{ source = '{source}', scheme = 'rogue' }}]"
        ))
    };
    let daemon = load("rogue.wasm").serve(&[]);
    install(&site, "new");
    fs::rename(site.own("rogue.wasm"), site.path("exposed.wasm")).unwrap();
    load("$WORK/exposed.wasm");
    daemon.signal(Signal::HUP);
    daemon.logged("pin it with").await;
    daemon
        .operator()
        .await
        .read("rogue://boom")
        .await
        .fails(FAILED, "was lit");
}
