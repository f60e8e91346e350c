//! Tests of the limits on a guest. For each limit a guest exceeds it, the error must name the
//! cause, and the daemon must go on serving.
//!
//! Most tests use the guest in `tests/guests/rogue`, which attempts whatever a read of
//! `rogue://<action>?<argument>` names. Its action `calls` returns the number of reads that the
//! instance has served, including that one, and so shows whether the instance was replaced.

use std::fs;

use futures_util::future::join_all;

use crate::support::*;

/// Starts a daemon with the rogue guest, and with `settings` in that guest's `[[plugins]]` table.
fn start_rogue(settings: &str) -> Daemon {
    Daemon::start(&format!("[[plugins]]\nsource = '$ROGUE'\n{settings}"))
}

#[tokio::test]
async fn spinning_and_sleeping_time_out_while_others_are_served() {
    let limited = "{ source = '$ROGUE', instances = 16, limits.timeout = '3s' }";
    let daemon = Daemon::start(&format!("plugins = ['builtin:mem', {limited}]"));
    let client = daemon.operator().await;
    let file = daemon.put("f", "x");

    let stuck_uris = ["rogue://spin", "rogue://sleep?600000"].repeat(4);
    let stuck_reads = join_all(stuck_uris.into_iter().map(|uri| client.read(uri)));
    let other_calls = async {
        assert_eq!(client.read(&file).await.unwrap(), "x");
        client.write("mem:///f", "x").await.unwrap();
        client.ahp.ping().await.unwrap();
    };
    let (results, ()) = tokio::join!(stuck_reads, other_calls);

    for result in results {
        result.fails(FAILED, "rogue: provider timed out after 3s");
    }
    assert_eq!(client.read("rogue://ok").await.unwrap(), "ok");
    let timeouts = r#"alcove_traps_total{scheme="rogue",cause="timeout"}"#;
    assert_eq!(daemon.metric(timeouts).await, Some(8.0));
}

#[tokio::test]
async fn a_panic_explains_itself_and_costs_only_its_instance() {
    let daemon = start_rogue("");
    let client = daemon.operator().await;
    assert_eq!(client.read("rogue://calls").await.unwrap(), "1");
    assert_eq!(client.read("rogue://calls").await.unwrap(), "2");

    // An ordinary error keeps the instance.
    let result = client.read("rogue://none").await;
    result.fails(NOT_FOUND, "no such deed");
    assert_eq!(client.read("rogue://calls").await.unwrap(), "4");

    // A panic replaces it, and its backtrace goes to the log.
    let error = client.read("rogue://boom").await.unwrap_err();
    for part in ["rogue:", "the fuse was lit", "rogue/src/lib.rs:"] {
        assert_has(&error.message, part);
    }
    assert_eq!(client.read("rogue://calls").await.unwrap(), "1");
    daemon.wait_for_log("at rogue::light_the_fuse").await;
}

#[tokio::test]
async fn each_passed_limit_is_named() {
    let config = "plugins = [{ source = '$ROGUE', limits.memory = '64MiB' }]\n\
        limits = { resource = '1MiB', entries = 100 }";
    let daemon = Daemon::start(config);
    let client = daemon.operator().await;

    for (action, code, cause) in [
        ("hoard?65", FAILED, "limits.memory"),
        ("recurse", FAILED, "stack"),
        ("handles?300", FAILED, "limits.handles"),
        ("random?70000", FAILED, "limits.random"),
        ("long-team?1000000", INVALID, "too long"),
        ("bytes?2000000", INVALID, "limits.resource"),
        ("bytes?30000000", FAILED, "limits.resource"),
    ] {
        // The content is dropped, so that an unexpected success does not print megabytes.
        let result = client.read(&format!("rogue://{action}")).await;
        result.map(drop).fails(code, cause);

        let next_read = client.read("rogue://ok").await;
        assert_eq!(next_read.unwrap(), "ok", "after {action}");
    }

    // The guest returns a listing of 101 entries, and then a cursor of 9 MiB.
    let result = client.list("rogue://?101").await;
    result.fails(FAILED, "limits.entries");
    let result = client.create_watch("rogue://cursor-9", json!({})).await;
    result.fails(FAILED, "limits.cursor");

    assert_eq!(client.read("rogue://handles?200").await.unwrap(), "200");
}

#[tokio::test]
async fn memory_is_summed_over_memories() {
    // A hundred pages are 6.25 MiB, so each memory fits the limit alone, but the two do not.
    let site = Site::new();
    let provider = Wat {
        component: "(core module $more (memory 100)) (core instance (instantiate $more))",
        read: "(if (i32.lt_s (memory.grow (i32.const 100)) (i32.const 0)) (then unreachable))",
        ..Wat::default()
    };
    provider.save(&site, "twice");
    site.configure("plugins = [{ source = 'twice.wasm', limits.memory = '10MiB' }]");
    let daemon = site.serve(&[]);

    let result = daemon.operator().await.read("twice://x").await;

    result.fails(FAILED, "10 MiB (limits.memory)");
    let memory_in_use = r#"alcove_guest_memory_bytes{scheme="twice"}"#;
    assert_eq!(daemon.metric(memory_in_use).await, Some(0.0));
}

#[tokio::test]
async fn memory_is_summed_over_providers() {
    let plugins = "plugins = ['$ROGUE', { source = '$ROGUE', scheme = 'other' }]";
    let daemon = Daemon::start(&format!("{plugins}\nlimits.guest_memory = '32MiB'"));
    let client = daemon.operator().await;

    // Each provider tries to keep 20 MiB.
    client.read("rogue://hoard?20").await.unwrap();
    let result = client.read("other://hoard?20").await;
    result.fails(FAILED, "limits.guest_memory");

    assert_eq!(client.read("rogue://calls").await.unwrap(), "2");
    assert_eq!(client.read("other://ok").await.unwrap(), "ok");
}

#[tokio::test]
async fn a_table_cannot_grow_without_bound() {
    let site = Site::new();
    let provider = Wat {
        module: "(table 1 funcref)",
        read: "(if (i32.lt_s (table.grow (ref.null func) (i32.const 200000)) (i32.const 0)) \
            (then unreachable))",
        ..Wat::default()
    };
    provider.save(&site, "table");
    let daemon = site.configure("plugins = ['table.wasm']").serve(&[]);

    let result = daemon.operator().await.read("table://x").await;

    result.fails(FAILED, "limits.table_elements");
}

#[tokio::test]
async fn a_straight_run_of_host_calls_has_the_deadline_too() {
    // Compiled code checks the deadline only in loops and on entering a function. This code has
    // neither, and would run for many minutes.
    let log_calls = "(call $log (i32.const 0) (i32.const 0) (i32.const 16000000))".repeat(20_000);
    let provider = Wat {
        read: &format!("(drop (memory.grow (i32.const 250))) {log_calls}"),
        ..Wat::default()
    };
    let site = Site::new();
    provider.save(&site, "talker");
    site.configure("plugins = [{ source = 'talker.wasm', limits.timeout = '1s' }]");
    let daemon = site.serve(&[]);

    let result = daemon.operator().await.read("talker://x").await;

    result.fails(FAILED, "limits.timeout");
}

#[test]
fn globals_count_as_memory() {
    let site = Site::new();
    let provider = Wat {
        module: &"(global (mut i64) (i64.const 0))".repeat(20_000),
        ..Wat::default()
    };
    provider.save(&site, "globals");
    site.configure("plugins = [{ source = 'globals.wasm', limits.memory = '1MiB' }]");

    assert_has(&site.run_failing("alcove serve --check"), "limits.memory");
}

#[tokio::test]
async fn cursors_count_as_memory() {
    let daemon = start_rogue("limits.memory = '16MiB'");
    let client = daemon.operator().await;

    // The guest gives each of the eight watches a cursor of 2 MiB.
    let requests = (0..8).map(|_| client.create_watch("rogue://cursor-2", json!({})));
    let results = join_all(requests).await;

    assert!(results.iter().any(Result::is_ok));
    let first_failure = results.into_iter().find(Result::is_err).unwrap();
    first_failure.fails(FAILED, "limits.memory");
}

#[test]
fn start_up_code_has_the_deadline_too() {
    let site = Site::new();
    let provider = Wat {
        module: "(func $spin (loop (br 0))) (start $spin)",
        ..Wat::default()
    };
    provider.save(&site, "slow");
    site.configure("plugins = [{ source = 'slow.wasm', limits.timeout = '200ms' }]");

    let stderr = site.run_failing("alcove serve --check");

    assert_has(&stderr, "could not start: it timed out");
}

#[tokio::test]
async fn a_provider_that_keeps_failing_to_start_is_retried_with_back_off() {
    let site = Site::new();
    site.put("mount/f", "");
    let settings = "fresh_per_call = true, allow.dirs = [{ host = '$WORK/mount', guest = '/m' }]";
    site.configure(&format!("plugins = [{{ source = '$ROGUE', {settings} }}]"));
    let daemon = site.serve(&[]);
    let client = daemon.operator().await;

    // Each call needs a new instance, and none can start while the mount's directory is missing.
    fs::rename(site.path("mount"), site.path("away")).unwrap();
    let backs_off = async || {
        let error = client.read("rogue://ok").await.unwrap_err();
        error.message.contains("tried again within")
    };
    eventually("it backs off", backs_off).await;

    fs::rename(site.path("away"), site.path("mount")).unwrap();
    let starts = async || client.read("rogue://ok").await.is_ok();
    eventually("it starts", starts).await;
}

#[tokio::test]
async fn the_queue_is_bounded_and_leaving_cancels_no_guest() {
    let daemon = start_rogue("limits.waiting = 1");
    let mut raw = RawClient::named(&daemon.url(&daemon.token()), "raw").await;

    // Of three slow reads, one runs, one waits and one is refused.
    for id in 1..=3 {
        let params = json!({ "uri": "rogue://sleep?3000" });
        raw.request(id, "resourceRead", params).await;
    }
    let response = raw.next().await.unwrap();
    let message = response["error"]["message"].as_str().unwrap();
    assert_has(message, "limits.waiting");

    drop(raw);
    let client = daemon.operator().await;
    let mut calls = String::new();
    eventually("it has room", async || {
        let Ok(count) = client.read("rogue://calls").await else {
            return false;
        };
        calls = count;
        true
    })
    .await;

    // The read that was running went on, and the one that waited was dropped.
    assert_eq!(calls, "2");
}

#[tokio::test]
async fn a_pool_serves_beside_a_slow_call_and_a_fresh_instance_remembers_nothing() {
    let pooled = "{ source = '$ROGUE', instances = 2 }";
    let fresh = "{ source = '$ROGUE', scheme = 'fresh', fresh_per_call = true }";
    let with_homes = "{ source = '$ROGUE', scheme = 'homes', allow.caller_home = true }";
    let daemon = Daemon::start(&format!("plugins = [{pooled}, {fresh}, {with_homes}]"));
    let client = daemon.operator().await;

    // A provider that may use its callers' homes also gets a new instance for each call.
    for uri in ["fresh://calls", "homes://calls"].repeat(2) {
        assert_eq!(client.read(uri).await.unwrap(), "1");
    }

    // The quick read, whose id is 1, is sent second and gets the first response.
    let mut raw = RawClient::named(&daemon.url(&daemon.token()), "raw").await;
    let slow = json!({ "uri": "rogue://sleep?600000" });
    let quick = json!({ "uri": "rogue://ok" });
    raw.request(2, "resourceRead", slow).await;
    let response = raw.call("resourceRead", quick).await;
    assert_eq!(response["id"], 1);
}

#[tokio::test]
async fn output_is_attributed_escaped_and_rationed() {
    let daemon = start_rogue("limits = { log = '4KiB', timeout = '80s' }");

    // The guest prints 5000 lines, each with an escape sequence and a carriage return.
    let result = daemon.operator().await.read("rogue://shout?5000").await;
    result.unwrap();

    daemon.wait_for_log("limits.log").await;
    let first_line = daemon.wait_for_log(r"\u{1b}[31mline 0\rforged").await;
    assert_has(&first_line, "scheme=\"rogue\"");
    let log = daemon.log();
    assert!(!log.contains(['\u{1b}', '\r']));
    assert!(log.lines().count() < 2500);
}
