//! Loading plugins, what is advertised of them, and what the host does on their behalf.

use std::fs;

use sha2::{Digest, Sha256};

use crate::support::*;

#[test]
fn a_plugin_that_cannot_serve_stops_the_start_and_says_why() {
    let site = Site::new();
    fs::write(site.own("core.wasm"), wat::parse_str("(module)").unwrap()).unwrap();
    fs::write(
        site.own("empty.wasm"),
        wat::parse_str("(component)").unwrap(),
    )
    .unwrap();
    fs::write(site.own("text.wasm"), "<html>").unwrap();
    Wat {
        data: "string",
        ..Wat::default()
    }
    .save(&site, "odd");
    Wat {
        version: "0.2.0",
        ..Wat::default()
    }
    .save(&site, "future");
    Wat {
        component: r#"(import "wasi:gpu/all" (instance (export "f" (func))))"#,
        ..Wat::default()
    }
    .save(&site, "needy");
    Wat {
        module: "(func $trap unreachable) (start $trap)",
        ..Wat::default()
    }
    .save(&site, "stillborn");
    for name in ["user", "session", "plain"] {
        Wat::default().save(&site, name);
    }
    for (plugins, causes) in [
        ("'none.wasm'", &["none.wasm", "no such file"][..]),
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
    ] {
        let message = site
            .configure(&format!("plugins = [{plugins}]"))
            .refusal("alcove serve --check");
        causes.iter().for_each(|cause| assert_has(&message, cause));
    }
    let pin = hex::encode(Sha256::digest(fs::read(site.own("user.wasm")).unwrap()));
    site.configure(&format!(
        "plugins = [{{ source = 'user.wasm', scheme = 'user', sha256 = '{pin}' }}]"
    ));
    assert_has(&site.run("alcove serve --check"), "ok");
}

#[test]
fn a_proposal_that_no_guest_needs_is_off() {
    let site = Site::new();
    for module in [
        "(memory $second 1)",
        "(type (struct))",
        "(func $f (return_call $f))",
        "(tag)",
    ] {
        Wat {
            module,
            ..Wat::default()
        }
        .save(&site, "modern");
        assert_has(
            &site
                .configure("plugins = ['modern.wasm']")
                .refusal("alcove serve --check"),
            "does not compile",
        );
    }
}

#[test]
fn compiling_is_limited_in_time_and_memory() {
    let site = Site::new();
    Wat {
        read: &"(i32.store (i32.const 64) (local.get 1))".repeat(50_000),
        ..Wat::default()
    }
    .save(&site, "heavy");
    for (limit, value) in [("compile_time", "1ms"), ("compile_memory", "8MiB")] {
        site.configure(&format!(
            "plugins = [{{ source = 'heavy.wasm', limits.{limit} = '{value}' }}]"
        ));
        assert_has(
            &site.refusal("alcove serve --check"),
            &format!("limits.{limit}"),
        );
    }
}

#[test]
fn compiled_code_is_cached_and_a_damaged_entry_is_replaced() {
    let site = Site::new();
    fs::remove_file(site.own("data/compiled")).unwrap();
    Wat::default().save(&site, "plain");
    site.configure("plugins = ['plain.wasm']")
        .run("alcove serve --check");
    site.configure("plugins = [{ source = 'plain.wasm', limits.compile_time = '1ns' }]")
        .run("alcove serve --check");
    let entry = fs::read_dir(site.own("data/compiled"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    fs::write(&entry, "torn").unwrap();
    site.configure("plugins = ['plain.wasm']")
        .run("alcove serve --check");
    assert!(entry.metadata().unwrap().len() > 4);
}

#[tokio::test]
async fn only_what_is_exported_is_advertised_or_called() {
    let site = Site::new();
    Wat::default().save(&site, "plain");
    let flag = format!("Bare={}", site.own("plain.wasm").display());
    let daemon = site.serve(&["--plugin", &flag, "--plugin", "builtin:mem"]);
    let client = daemon.operator().await;
    let (providers, grants) = (
        &client.hello["_meta"]["ahpd.resourceProviders"],
        &client.hello["_meta"]["ahpd.grants"],
    );
    assert_eq!(
        providers["Bare"],
        json!({ "root": "Bare://", "operations": ["get"] })
    );
    assert_eq!(
        grants["Bare"],
        json!({ "operations": ["get"], "groups": { "read": ["get"], "write": [] } })
    );
    let all = json!([
        "get", "list", "resolve", "watch", "put", "delete", "mkdir", "move", "copy"
    ]);
    assert_eq!(
        [
            &providers["mem"]["operations"],
            &grants["mem"]["operations"]
        ],
        [&all, &all]
    );
    assert_eq!(providers.get("file"), None);

    assert_eq!(client.read("bARE://x").await.unwrap(), "");
    let params = json!({ "uri": "bare://x", "source": "bare://x", "destination": "bare://y", "data": "", "encoding": "utf-8" });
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
    assert_eq!(client.list("rogue://").await.unwrap(), ["z/", "a", "b"]);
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
    let component = r#"(@custom "alcove:plugin" "version = 1\nschemes = ['later']\nasks = ['gpu', 'queue:jobs']")"#;
    Wat {
        component,
        ..Wat::default()
    }
    .save(&site, "later");
    let daemon = site.configure("plugins = ['later.wasm']").serve(&[]);
    assert_has(&daemon.logged("queue:jobs").await, "does not grant");
    assert_eq!(daemon.operator().await.read("later:///").await.unwrap(), "");
}

#[tokio::test]
async fn an_omission_from_a_later_release_is_warned_of() {
    let site = Site::new();
    // This SDK has no word of a later release, so the test respells one that it has.
    let mut wasm = fs::read(guest("sloppy")).unwrap();
    while let Some(at) = wasm.windows(5).position(|word| word == b"mkdir") {
        wasm[at..at + 5].copy_from_slice(b"shove");
    }
    fs::write(site.own("later.wasm"), wasm).unwrap();
    let daemon = site.configure("plugins = ['later.wasm']").serve(&[]);
    daemon.logged("omits \"shove\"").await;
    daemon
        .operator()
        .await
        .write("sloppy:///f", "x")
        .await
        .unwrap();
}

#[tokio::test]
async fn without_etags_appends_under_two_spellings_lose_nothing() {
    let daemon = serve_without_etags();
    let append = async |uri: &str| {
        let client = daemon.operator().await;
        for _ in 0..200 {
            client
                .write_with(uri, "x", json!({ "mode": "append" }))
                .await
                .unwrap();
        }
    };
    tokio::join!(append("sloppy://a/b"), append("sloppy:///a/b"));
    assert_eq!(
        daemon
            .operator()
            .await
            .read("sloppy:///a/b")
            .await
            .unwrap()
            .len(),
        400
    );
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
            futures_util::future::join_all(appends),
            mover.rename("sloppy:///draft", "sloppy:///f")
        );
        moved.unwrap();
        assert_eq!(
            mover
                .read("sloppy:///f")
                .await
                .unwrap()
                .trim_end_matches('+'),
            "new"
        );
    }
}

fn serve_without_etags() -> Daemon {
    Daemon::start(&format!(
        "plugins = [{{ source = {:?}, config.fault = 'has-no-etags' }}]",
        guest("sloppy")
    ))
}
