//! Tests of replacing a plugin while it serves.

use std::fs;

use rustix::process::Signal;

use crate::support::*;

/// Saves the rogue guest as `rogue.wasm`, with `last_word` as the last word of its panic message,
/// "the fuse was lit". That lets a test tell two builds apart. The word must have three letters,
/// since it is patched into the compiled component.
fn install_rogue(site: &Site, last_word: &str) {
    let mut wasm = fs::read(guest("rogue")).unwrap();
    let phrase = b"was lit";
    let phrase_start = wasm
        .windows(phrase.len())
        .position(|bytes| bytes == phrase)
        .unwrap();
    let word_start = phrase_start + "was ".len();
    let word_end = phrase_start + phrase.len();

    wasm[word_start..word_end].copy_from_slice(last_word.as_bytes());
    fs::write(site.daemon_path("rogue.wasm"), wasm).unwrap();
}

#[tokio::test]
async fn sighup_swaps_a_plugin_with_no_failed_call_and_watches_go_on() {
    let site = Site::new();
    install_rogue(&site, "lit");
    let daemon = site.configure("plugins = ['rogue.wasm']").serve(&[]);
    let client = daemon.operator().await;
    let mut watch = client.watch("rogue:///").await;

    install_rogue(&site, "new");
    daemon.signal(Signal::HUP);
    eventually("it is reloaded", async || {
        // Every call that is made during the reload must succeed.
        client.read("rogue://sleep?20").await.unwrap();
        daemon.log().contains("reloaded")
    })
    .await;

    watch.until(&["updated ."]).await;
    client.read("rogue://announce?1").await.unwrap();
    watch.until(&["added 0"]).await;
    client.read("rogue://boom").await.fails(FAILED, "was new");
}

#[tokio::test]
async fn a_changed_file_is_reloaded_unless_it_does_not_load() {
    let site = Site::new();
    install_rogue(&site, "lit");
    site.configure("plugins = ['rogue.wasm']");
    let daemon = site.serve(&["--reload"]);
    let client = daemon.operator().await;
    assert_eq!(client.read("rogue://calls").await.unwrap(), "1");

    // The first instance outlasts two bad replacements, so its count of calls goes on.
    fs::write(site.daemon_path("rogue.wasm"), "half a download").unwrap();
    daemon.wait_for_log("the old one serves").await;
    fs::copy(guest("sloppy"), site.daemon_path("rogue.wasm")).unwrap();
    daemon.wait_for_log("other schemes").await;
    assert_eq!(client.read("rogue://calls").await.unwrap(), "2");

    install_rogue(&site, "new");
    eventually("the new one serves", async || {
        let error = client.read("rogue://boom").await.unwrap_err();
        error.message.contains("was new")
    })
    .await;
}

#[tokio::test]
async fn a_new_source_that_a_guest_could_overwrite_needs_a_pin() {
    let site = Site::new();
    install_rogue(&site, "lit");
    let zip = "{ source = 'builtin:zip', \
        allow.dirs = [{ host = '$WORK', guest = '/archives', write = true }] }";
    let set_rogue_source = |source: &str| {
        site.configure(&format!(
            "plugins = [{zip}, {{ source = '{source}', scheme = 'rogue' }}]"
        ));
    };
    set_rogue_source("rogue.wasm");
    let daemon = site.serve(&[]);

    // The new build lies in the work directory, which the zip plugin may write to.
    install_rogue(&site, "new");
    fs::rename(site.daemon_path("rogue.wasm"), site.path("exposed.wasm")).unwrap();
    set_rogue_source("$WORK/exposed.wasm");
    daemon.signal(Signal::HUP);

    daemon.wait_for_log("pin it with").await;
    let client = daemon.operator().await;
    client.read("rogue://boom").await.fails(FAILED, "was lit");
}
