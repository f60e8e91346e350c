//! Tests of a component that is made of two, as `wac plug` makes one.

use std::fs;

use crate::support::*;

/// The import that the provider logs through, which the plug both imports and exports.
const HOST_IMPORT: &str = r#"(import "alcove:provider/host@0.1.0" (instance $host
    (type $levels (enum "debug" "info" "warn" "error"))
    (export "level" (type $level (eq $levels)))
    (export "log" (func (param "level" $level) (param "message" string)))))"#;

/// Returns a component with 3 MiB of memory, which passes each line of the log on to the host.
fn plug() -> String {
    format!(
        r#"(component
          {HOST_IMPORT}
          (alias export $host "level" (type $level))
          (core module $heap (memory (export "memory") 48))
          (core instance $heap (instantiate $heap))
          (alias core export $heap "memory" (core memory $memory))
          (core func $log (canon lower (func $host "log") (memory $memory)))

          (core module $main
            (import "host" "log" (func $log (param i32 i32 i32)))
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024))
            (func (export "log") (param i32 i32 i32)
              (call $log (local.get 0) (local.get 1) (local.get 2))))
          (core instance $main (instantiate $main (with "host" (instance
            (export "log" (func $log))))))

          (func $relay (param "level" $level) (param "message" string)
            (canon lift (core func $main "log") (memory $memory)
              (realloc (core func $main "realloc"))))
          (instance $exported (export "level" (type $level)) (export "log" (func $relay)))
          (export "alcove:provider/host@0.1.0" (instance $exported)))"#
    )
}

/// Serves a provider whose read logs a line through the plug, and then grows by 3 MiB.
fn serve_composed(site: &Site, memory_limit: &str) -> Daemon {
    let socket = Wat {
        module: r#"(data (i32.const 2048) "through the plug")"#,
        read: "(call $log (i32.const 2) (i32.const 2048) (i32.const 16))
               (if (i32.lt_s (memory.grow (i32.const 48)) (i32.const 0)) (then unreachable))",
        ..Wat::default()
    };
    let socket = socket.to_text();
    let plug = plug();

    let composed = format!(
        r#"(component
          (import "alcove:provider/types@0.1.0" (instance $types
            (export "caller" (type (sub resource)))))
          {HOST_IMPORT}
          {plug}
          {socket}
          (instance $plug (instantiate 0 (with "alcove:provider/host@0.1.0" (instance $host))))
          (instance $socket (instantiate 1
            (with "alcove:provider/types@0.1.0" (instance $types))
            (with "alcove:provider/host@0.1.0" (instance $plug "alcove:provider/host@0.1.0"))))
          (export "alcove:provider/reader@0.1.0"
            (instance $socket "alcove:provider/reader@0.1.0")))"#
    );
    fs::write(
        site.daemon_path("two.wasm"),
        wat::parse_str(composed).unwrap(),
    )
    .unwrap();

    let config = format!("plugins = [{{ source = 'two.wasm', limits.memory = '{memory_limit}' }}]");
    site.configure(&config).serve(&[])
}

#[tokio::test]
async fn a_string_passes_from_one_part_to_the_other() {
    let site = Site::new();
    let daemon = serve_composed(&site, "8MiB");

    assert_eq!(daemon.operator().await.read("two:///").await.unwrap(), "");

    daemon.wait_for_log("through the plug").await;
}

#[tokio::test]
async fn the_memories_of_the_parts_count_against_one_limit() {
    let site = Site::new();
    let daemon = serve_composed(&site, "5MiB");

    let read = daemon.operator().await.read("two:///").await;

    read.fails(FAILED, "limits.memory");
}
