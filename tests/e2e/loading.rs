//! Tests of how plugins are loaded, what is advertised of them, and what the host does on their
//! behalf.

use std::fs;

use futures_util::future::join_all;
use sha2::{Digest, Sha256};

use crate::support::*;

/// Pairs the entries of a `plugins` list that cannot be served with the phrases that the refusal
/// must contain. [`save_plugin_files`] writes the files that they name.
const REFUSED_PLUGINS: &[(&str, &[&str])] = &[
    ("'none.wasm'", &["none.wasm", "no such file"]),
    ("'builtin:none'", &["builtin:none", "mem"]),
    ("'core.wasm'", &["core module", "wasm32-wasip2"]),
    ("'text.wasm'", &["not a WebAssembly component"]),
    ("'empty.wasm'", &["does not export", "reader"]),
    ("'odd.wasm'", &["odd.wasm", "read", "rebuild"]),
    ("'future.wasm'", &["0.2.0", "upgrade Alcove"]),
    ("'needy.wasm'", &["wasi:gpu/all", "rebuild"]),
    ("'stillborn.wasm'", &["could not start", "unreachable"]),
    ("'user.wasm'", &["reserved"]),
    ("'session.wasm'", &["reserved"]),
    (
        "{ source = 'plain.wasm', scheme = 'File' }",
        &["plain.wasm", "the host's own"],
    ),
    (
        "{ source = 'plain.wasm', scheme = 'ahp-x' }",
        &["the host's own"],
    ),
    (
        "'builtin:mem', { source = 'plain.wasm', scheme = 'MEM' }",
        &["builtin:mem", "plain.wasm", "both serve"],
    ),
    ("{ source = 'plain.wasm', sha256 = '00' }", &["sha256"]),
    (
        "{ source = 'plain.wasm', limits.component = 100 }",
        &["limits.component"],
    ),
    (
        "{ source = '$ROGUE', config.manifest = { '$ref' = '#' } }",
        &["manifest", "cycle"],
    ),
];

/// Saves the files that [`REFUSED_PLUGINS`] names beside the config.
fn save_plugin_files(site: &Site) {
    let core_module = wat::parse_str("(module)").unwrap();
    fs::write(site.daemon_path("core.wasm"), core_module).unwrap();

    let empty_component = wat::parse_str("(component)").unwrap();
    fs::write(site.daemon_path("empty.wasm"), empty_component).unwrap();

    fs::write(site.daemon_path("text.wasm"), "<html>").unwrap();

    let wrong_data_type = Wat {
        data: "string",
        ..Wat::default()
    };
    wrong_data_type.save(site, "odd");

    let later_version = Wat {
        version: "0.2.0",
        ..Wat::default()
    };
    later_version.save(site, "future");

    let unknown_import = Wat {
        component: r#"(import "wasi:gpu/all" (instance (export "f" (func))))"#,
        ..Wat::default()
    };
    unknown_import.save(site, "needy");

    let traps_at_start = Wat {
        module: "(func $trap unreachable) (start $trap)",
        ..Wat::default()
    };
    traps_at_start.save(site, "stillborn");

    // These components are sound. What is refused is their name or their config.
    for name in ["user", "session", "plain"] {
        Wat::default().save(site, name);
    }
}

#[test]
fn a_plugin_that_cannot_serve_stops_the_start_and_says_why() {
    let site = Site::new();
    save_plugin_files(&site);

    for &(plugins, causes) in REFUSED_PLUGINS {
        site.configure(&format!("plugins = [{plugins}]"));
        let message = site.run_failing("alcove serve --check");
        for cause in causes {
            assert_has(&message, cause);
        }
    }

    // A reserved scheme is served when the config names it, and the right digest is accepted.
    let wasm = fs::read(site.daemon_path("user.wasm")).unwrap();
    let pin = hex::encode(Sha256::digest(wasm));
    site.configure(&format!(
        "plugins = [{{ source = 'user.wasm', scheme = 'user', sha256 = '{pin}' }}]"
    ));
    assert_has(&site.run("alcove serve --check"), "ok");
}

#[test]
fn a_proposal_that_no_guest_needs_is_off() {
    let site = Site::new();
    let garbage_collection = "(type (struct))";
    let tail_calls = "(func $f (return_call $f))";
    let exceptions = "(tag)";

    for module in [garbage_collection, tail_calls, exceptions] {
        let plugin = Wat {
            module,
            ..Wat::default()
        };
        plugin.save(&site, "modern");
        site.configure("plugins = ['modern.wasm']");

        assert_has(
            &site.run_failing("alcove serve --check"),
            "does not compile",
        );
    }
}

#[test]
fn compiling_is_limited_in_time_and_memory() {
    let site = Site::new();
    let many_instructions = "(i32.store (i32.const 64) (local.get 1))".repeat(50_000);
    let plugin = Wat {
        read: &many_instructions,
        ..Wat::default()
    };
    plugin.save(&site, "heavy");

    for (limit, value) in [("compile_time", "1ms"), ("compile_memory", "8MiB")] {
        site.configure(&format!(
            "plugins = [{{ source = 'heavy.wasm', limits.{limit} = '{value}' }}]"
        ));
        let message = site.run_failing("alcove serve --check");
        assert_has(&message, &format!("limits.{limit}"));
    }
}

#[test]
fn compiled_code_is_cached_and_a_damaged_entry_is_replaced() {
    let site = Site::new();
    // Removing the link to the cache that all tests share gives this site an empty cache.
    let cache = site.daemon_path("data/compiled");
    fs::remove_file(&cache).unwrap();
    Wat::default().save(&site, "plain");
    site.configure("plugins = ['plain.wasm']");
    site.serve(&[]);

    // With no time to compile, the plugin can only come from the cache.
    site.configure("plugins = [{ source = 'plain.wasm', limits.compile_time = '1ns' }]");
    site.serve(&[]);
    site.run("alcove serve --check");

    let entry = fs::read_dir(&cache).unwrap().next().unwrap().unwrap();
    let entry_path = entry.path();
    let damaged = "torn";
    fs::write(&entry_path, damaged).unwrap();
    site.configure("plugins = ['plain.wasm']");
    site.serve(&[]);

    assert!(entry_path.metadata().unwrap().len() > damaged.len() as u64);
}

#[tokio::test]
async fn only_what_is_exported_is_advertised_or_called() {
    let site = Site::new();
    Wat::default().save(&site, "plain");
    let read_only_plugin = format!("Bare={}", site.daemon_path("plain.wasm").display());
    let daemon = site.serve(&["--plugin", &read_only_plugin, "--plugin", "builtin:mem"]);
    let client = daemon.operator().await;

    let providers = &client.hello["_meta"]["ahpd.resourceProviders"];
    let grants = &client.hello["_meta"]["ahpd.grants"];
    assert_eq!(
        providers["Bare"],
        json!({ "root": "Bare://", "operations": ["get"] })
    );
    assert_eq!(
        grants["Bare"],
        json!({ "operations": ["get"], "groups": { "read": ["get"], "write": [] } })
    );
    let all_operations = json!([
        "get", "list", "resolve", "watch", "put", "delete", "mkdir", "move", "copy"
    ]);
    assert_eq!(providers["mem"]["operations"], all_operations);
    assert_eq!(grants["mem"]["operations"], all_operations);
    assert_eq!(providers.get("file"), None);

    assert_eq!(client.read("bARE://x").await.unwrap(), "");

    let params = json!({
        "uri": "bare://x",
        "source": "bare://x",
        "destination": "bare://y",
        "data": "",
        "encoding": "utf-8",
    });
    for verb in [
        "List", "Resolve", "Write", "Delete", "Mkdir", "Move", "Copy",
    ] {
        client
            .call(&format!("resource{verb}"), params.clone())
            .await
            .fails(UNSUPPORTED, "has no");
    }
    client
        .create_watch("bare://x", json!({}))
        .await
        .fails(UNSUPPORTED, "has no watch");
}

#[tokio::test]
async fn the_host_tidies_listings_and_checks_writes() {
    let daemon = Daemon::start(
        "plugins = [{ source = '$ROGUE', config.manifest = { required = ['name'] } }]",
    );
    let client = daemon.operator().await;

    // The guest's own listing is unsorted and has invalid names in it.
    assert_eq!(client.list("rogue://").await.unwrap(), ["z/", "a", "b"]);

    // A write to the root must satisfy the manifest, however the root is spelt.
    assert_eq!(
        client.hello["_meta"]["ahpd.resourceProviders"]["rogue"]["manifest"],
        json!({ "required": ["name"] })
    );
    client
        .write("rogue://", json!({ "name": "x" }))
        .await
        .unwrap();
    client
        .write("rogue:///", json!({}))
        .await
        .fails(INVALID, "manifest");
    client.write("rogue:", "{").await.fails(INVALID, "JSON");

    for condition in [json!({ "createOnly": true }), json!({ "ifMatch": "1" })] {
        client
            .write_with("rogue://ok", "", condition)
            .await
            .fails(INVALID, "cannot be checked");
    }
}

#[tokio::test]
async fn an_ask_from_a_later_release_is_warned_of_and_not_granted() {
    let site = Site::new();
    let plugin = Wat {
        component: concat!(
            r#"(@custom "alcove:plugin" "#,
            r#""version = 1\nschemes = ['later']\nasks = ['gpu', 'queue:jobs']")"#,
        ),
        ..Wat::default()
    };
    plugin.save(&site, "later");

    let daemon = site.configure("plugins = ['later.wasm']").serve(&[]);

    assert_has(&daemon.wait_for_log("queue:jobs").await, "does not grant");
    let client = daemon.operator().await;
    assert_eq!(client.read("later:///").await.unwrap(), "");
}

#[tokio::test]
async fn an_omission_from_a_later_release_is_warned_of() {
    let site = Site::new();
    // The SDK cannot name an operation of a later release, so the test renames a known one in the
    // compiled component.
    let known = b"mkdir";
    let unknown = b"shove";
    let mut wasm = fs::read(guest("sloppy")).unwrap();
    while let Some(start) = wasm.windows(known.len()).position(|bytes| bytes == known) {
        wasm[start..start + known.len()].copy_from_slice(unknown);
    }
    fs::write(site.daemon_path("later.wasm"), wasm).unwrap();

    let daemon = site.configure("plugins = ['later.wasm']").serve(&[]);

    daemon.wait_for_log("omits \"shove\"").await;
    let client = daemon.operator().await;
    client.write("sloppy:///f", "x").await.unwrap();
}

/// Starts a daemon whose `sloppy:` provider reports no etags.
fn serve_without_etags() -> Daemon {
    Daemon::start(&format!(
        "plugins = [{{ source = {:?}, config.fault = 'has-no-etags' }}]",
        guest("sloppy")
    ))
}

#[tokio::test]
async fn without_etags_appends_under_two_spellings_lose_nothing() {
    const APPENDS_PER_CLIENT: usize = 200;
    let daemon = serve_without_etags();
    let append_repeatedly = async |uri: &str| {
        let client = daemon.operator().await;
        for _ in 0..APPENDS_PER_CLIENT {
            client
                .write_with(uri, "x", json!({ "mode": "append" }))
                .await
                .unwrap();
        }
    };

    tokio::join!(
        append_repeatedly("sloppy://a/b"),
        append_repeatedly("sloppy:///a/b")
    );

    let reader = daemon.operator().await;
    let content = reader.read("sloppy:///a/b").await.unwrap();
    assert_eq!(content.len(), 2 * APPENDS_PER_CLIENT);
}

#[tokio::test]
async fn without_etags_an_append_undoes_no_move() {
    let daemon = serve_without_etags();
    let appender = daemon.operator().await;
    let mover = daemon.operator().await;

    for _ in 0..200 {
        mover.write("sloppy:///f", "old").await.unwrap();
        mover.write("sloppy:///draft", "new").await.unwrap();

        let appends =
            (0..4).map(|_| appender.write_with("sloppy:///f", "+", json!({ "mode": "append" })));
        let (_, moved) = tokio::join!(
            join_all(appends),
            mover.rename("sloppy:///draft", "sloppy:///f")
        );
        moved.unwrap();

        let content = mover.read("sloppy:///f").await.unwrap();
        assert_eq!(content.trim_end_matches('+'), "new");
    }
}
