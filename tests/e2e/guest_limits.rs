//! Each limit has a guest that passes it. The cause is named, and the daemon goes on serving.

use futures_util::future::join_all;

use crate::support::*;

fn rogue(settings: &str) -> Daemon {
    Daemon::start(&format!("[[plugins]]\nsource = '$ROGUE'\n{settings}"))
}

#[tokio::test]
async fn spinning_and_sleeping_time_out_while_others_are_served() {
    let limited = "{ source = '$ROGUE', instances = 16, limits.timeout = '3s' }";
    let daemon = Daemon::start(&format!("plugins = ['builtin:mem', {limited}]"));
    let (client, file) = (daemon.operator().await, daemon.put("f", "x"));
    let stuck = join_all(
        ["rogue://spin", "rogue://sleep?600000"]
            .repeat(4)
            .into_iter()
            .map(|uri| client.read(uri)),
    );
    let others = async {
        assert_eq!(client.read(&file).await.unwrap(), "x");
        client.write("mem:///f", "x").await.unwrap();
        client.ahp.ping().await.unwrap();
    };
    tokio::join!(stuck, others)
        .0
        .into_iter()
        .for_each(|answer| answer.fails(FAILED, "rogue: provider timed out after 3s"));
    assert_eq!(client.read("rogue://ok").await.unwrap(), "ok");
    assert_eq!(
        daemon
            .metric(r#"alcove_traps_total{scheme="rogue",cause="timeout"}"#)
            .await,
        Some(8.0)
    );
}

#[tokio::test]
async fn a_panic_explains_itself_and_costs_only_its_instance() {
    let daemon = rogue("");
    let client = daemon.operator().await;
    assert_eq!(
        [
            client.read("rogue://calls").await.unwrap(),
            client.read("rogue://calls").await.unwrap()
        ],
        ["1", "2"]
    );
    client
        .read("rogue://none")
        .await
        .fails(NOT_FOUND, "no such deed");
    assert_eq!(client.read("rogue://calls").await.unwrap(), "4");
    let message = client.read("rogue://boom").await.unwrap_err().message;
    ["rogue:", "the fuse was lit", "rogue/src/lib.rs:"]
        .iter()
        .for_each(|part| assert_has(&message, part));
    assert_eq!(client.read("rogue://calls").await.unwrap(), "1");
    daemon.logged("at rogue::light_the_fuse").await;
}

#[tokio::test]
async fn each_passed_limit_is_named() {
    let daemon = Daemon::start(
        "plugins = [{ source = '$ROGUE', limits.memory = '64MiB' }]\nlimits = { resource = '1MiB', entries = 100 }",
    );
    let client = daemon.operator().await;
    for (deed, code, cause) in [
        ("hoard?65", FAILED, "limits.memory"),
        ("recurse", FAILED, "stack"),
        ("handles?300", FAILED, "limits.handles"),
        ("random?70000", FAILED, "limits.random"),
        ("long-team?1000000", INVALID, "too long"),
        ("bytes?2000000", INVALID, "limits.resource"),
        ("bytes?30000000", FAILED, "limits.resource"),
    ] {
        client
            .read(&format!("rogue://{deed}"))
            .await
            .map(drop)
            .fails(code, cause);
        assert_eq!(
            client.read("rogue://ok").await.unwrap(),
            "ok",
            "after {deed}"
        );
    }
    client
        .list("rogue://?101")
        .await
        .fails(FAILED, "limits.entries");
    client
        .create_watch("rogue://cursor-9", json!({}))
        .await
        .fails(FAILED, "limits.cursor");
    assert_eq!(client.read("rogue://handles?200").await.unwrap(), "200");
}

#[tokio::test]
async fn memory_is_summed_over_memories() {
    let site = Site::new();
    let component = "(core module $more (memory 100)) (core instance (instantiate $more))";
    let read = "(if (i32.lt_s (memory.grow (i32.const 100)) (i32.const 0)) (then unreachable))";
    Wat {
        component,
        read,
        ..Wat::default()
    }
    .save(&site, "twice");
    let daemon = site
        .configure("plugins = [{ source = 'twice.wasm', limits.memory = '10MiB' }]")
        .serve(&[]);
    daemon
        .operator()
        .await
        .read("twice://x")
        .await
        .fails(FAILED, "10 MiB (limits.memory)");
    assert_eq!(
        daemon
            .metric(r#"alcove_guest_memory_bytes{scheme="twice"}"#)
            .await,
        Some(0.0)
    );
}

#[tokio::test]
async fn memory_is_summed_over_providers() {
    let plugins = "plugins = ['$ROGUE', { source = '$ROGUE', scheme = 'other' }]";
    let daemon = Daemon::start(&format!("{plugins}\nlimits.guest_memory = '32MiB'"));
    let client = daemon.operator().await;
    client.read("rogue://hoard?20").await.unwrap();
    client
        .read("other://hoard?20")
        .await
        .fails(FAILED, "limits.guest_memory");
    assert_eq!(client.read("rogue://calls").await.unwrap(), "2");
    assert_eq!(client.read("other://ok").await.unwrap(), "ok");
}

#[tokio::test]
async fn a_table_cannot_grow_without_bound() {
    let site = Site::new();
    let read = "(if (i32.lt_s (table.grow (ref.null func) (i32.const 200000)) (i32.const 0)) (then unreachable))";
    Wat {
        module: "(table 1 funcref)",
        read,
        ..Wat::default()
    }
    .save(&site, "table");
    let daemon = site.configure("plugins = ['table.wasm']").serve(&[]);
    daemon
        .operator()
        .await
        .read("table://x")
        .await
        .fails(FAILED, "limits.table_elements");
}

#[tokio::test]
async fn a_straight_run_of_host_calls_has_the_deadline_too() {
    let site = Site::new();
    // With no loop and no function, nothing in it looks at the clock. It would run for many minutes.
    let read = "(call $log (i32.const 0) (i32.const 0) (i32.const 16000000))".repeat(20_000);
    Wat {
        read: &format!("(drop (memory.grow (i32.const 250))) {read}"),
        ..Wat::default()
    }
    .save(&site, "talker");
    let daemon = site
        .configure("plugins = [{ source = 'talker.wasm', limits.timeout = '1s' }]")
        .serve(&[]);
    daemon
        .operator()
        .await
        .read("talker://x")
        .await
        .fails(FAILED, "limits.timeout");
}

#[test]
fn globals_count_as_memory() {
    let site = Site::new();
    Wat {
        module: &"(global (mut i64) (i64.const 0))".repeat(20_000),
        ..Wat::default()
    }
    .save(&site, "globals");
    site.configure("plugins = [{ source = 'globals.wasm', limits.memory = '1MiB' }]");
    assert_has(&site.refusal("alcove serve --check"), "limits.memory");
}

#[tokio::test]
async fn cursors_count_as_memory() {
    let daemon = rogue("limits.memory = '16MiB'");
    let client = daemon.operator().await;
    let watches =
        join_all((0..8).map(|_| client.create_watch("rogue://cursor-2", json!({})))).await;
    assert!(watches.iter().any(Result::is_ok));
    watches
        .into_iter()
        .find(Result::is_err)
        .unwrap()
        .fails(FAILED, "limits.memory");
}

#[test]
fn start_up_code_has_the_deadline_too() {
    let site = Site::new();
    Wat {
        module: "(func $spin (loop (br 0))) (start $spin)",
        ..Wat::default()
    }
    .save(&site, "slow");
    site.configure("plugins = [{ source = 'slow.wasm', limits.timeout = '200ms' }]");
    assert_has(
        &site.refusal("alcove serve --check"),
        "could not start: it timed out",
    );
}

#[tokio::test]
async fn a_provider_that_keeps_failing_to_start_is_retried_with_back_off() {
    let site = Site::new();
    site.put("mount/f", "");
    let settings = "fresh_per_call = true, allow.dirs = [{ host = '$WORK/mount', guest = '/m' }]";
    let daemon = site
        .configure(&format!("plugins = [{{ source = '$ROGUE', {settings} }}]"))
        .serve(&[]);
    let client = daemon.operator().await;
    std::fs::rename(site.path("mount"), site.path("away")).unwrap();
    let backs_off = async || {
        client
            .read("rogue://ok")
            .await
            .unwrap_err()
            .message
            .contains("tried again within")
    };
    eventually("it backs off", backs_off).await;
    std::fs::rename(site.path("away"), site.path("mount")).unwrap();
    eventually("it starts", async || {
        client.read("rogue://ok").await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn the_queue_is_bounded_and_leaving_cancels_no_guest() {
    let daemon = rogue("limits.waiting = 1");
    let mut raw = Raw::named(&daemon.url(&daemon.token()), "raw").await;
    for id in 1..=3 {
        raw.request(id, "resourceRead", json!({ "uri": "rogue://sleep?3000" }))
            .await;
    }
    assert_has(
        raw.next().await.unwrap()["error"]["message"]
            .as_str()
            .unwrap(),
        "limits.waiting",
    );
    drop(raw);
    let (client, mut calls) = (daemon.operator().await, String::new());
    eventually("it has room", async || {
        client
            .read("rogue://calls")
            .await
            .map(|count| calls = count)
            .is_ok()
    })
    .await;
    // The read that was running went on, and the one that waited was dropped.
    assert_eq!(calls, "2");
}

#[tokio::test]
async fn a_pool_serves_beside_a_slow_call_and_a_fresh_instance_remembers_nothing() {
    let fresh = "{ source = '$ROGUE', scheme = 'fresh', fresh_per_call = true }";
    let with_homes = "{ source = '$ROGUE', scheme = 'homes', allow.caller_home = true }";
    let daemon = Daemon::start(&format!(
        "plugins = [{{ source = '$ROGUE', instances = 2 }}, {fresh}, {with_homes}]"
    ));
    let client = daemon.operator().await;
    for uri in ["fresh://calls", "homes://calls"].repeat(2) {
        assert_eq!(client.read(uri).await.unwrap(), "1");
    }
    let mut raw = Raw::named(&daemon.url(&daemon.token()), "raw").await;
    raw.request(2, "resourceRead", json!({ "uri": "rogue://sleep?600000" }))
        .await;
    assert_eq!(
        raw.call("resourceRead", json!({ "uri": "rogue://ok" }))
            .await["id"],
        1
    );
}

#[tokio::test]
async fn output_is_attributed_escaped_and_rationed() {
    let daemon = rogue("limits = { log = '4KiB', timeout = '80s' }");
    daemon
        .operator()
        .await
        .read("rogue://shout?5000")
        .await
        .unwrap();
    daemon.logged("limits.log").await;
    assert_has(
        &daemon.logged(r"\u{1b}[31mline 0\rforged").await,
        "scheme=\"rogue\"",
    );
    assert!(!daemon.log().contains(['\u{1b}', '\r']) && daemon.log().lines().count() < 2500);
}
