use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::Site;

/// A component from `tests/guests`, built from source.
pub fn guest(name: &str) -> PathBuf {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let build = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        let mut make = Command::new("make");
        make.arg("guests")
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
            .env("CARGO_TARGET_DIR", build);
        let output = make.output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        build.join("guests/wasm32-wasip2/guest")
    });
    BUILT.join(name).with_extension("wasm")
}

/// A provider in WebAssembly text, for what Rust cannot be made to do. It reads as nothing.
pub struct Wat<'a> {
    /// More for its core module.
    pub module: &'a str,
    /// What `read` does first.
    pub read: &'a str,
    /// More for the component.
    pub component: &'a str,
    pub version: &'a str,
    /// The type of a resource's bytes.
    pub data: &'a str,
}

impl Default for Wat<'_> {
    fn default() -> Self {
        Self {
            module: "",
            read: "",
            component: "",
            version: "0.1.0",
            data: "(list u8)",
        }
    }
}

impl Wat<'_> {
    /// Saves it as `<name>.wasm` beside the config.
    pub fn save(&self, site: &Site, name: &str) {
        let Self {
            module,
            read,
            component,
            version,
            data,
        } = self;
        let errors = [
            "not-found",
            "denied",
            "exists",
            "conflict",
            "invalid",
            "unsupported",
            "other",
        ];
        let errors = errors
            .map(|case| format!("(case \"{case}\" string)"))
            .concat();
        let text = format!(
            r#"(component
              (import "alcove:provider/types@0.1.0" (instance $types (export "caller" (type (sub resource)))))
              (alias export $types "caller" (type $caller))
              (core func $release (canon resource.drop $caller))
              (import "alcove:provider/host@0.1.0" (instance $host
                (type $levels (enum "debug" "info" "warn" "error"))
                (export "level" (type $level (eq $levels)))
                (export "log" (func (param "level" $level) (param "message" string)))))
              (core module $heap (memory (export "memory") 1))
              (core instance $heap (instantiate $heap))
              (alias core export $heap "memory" (core memory $memory))
              (core func $log (canon lower (func $host "log") (memory $memory)))
              (core module $main
                (import "host" "release" (func $release (param i32)))
                (import "host" "log" (func $log (param i32 i32 i32)))
                (import "host" "memory" (memory 1))
                {module}
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024))
                (func (export "read") (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32) (result i32)
                  {read}
                  (call $release (local.get 0))
                  (i32.const 0)))
              (core instance $main (instantiate $main (with "host" (instance
                (export "release" (func $release)) (export "log" (func $log)) (export "memory" (memory $memory))))))
              {component}
              (type $uri (record (field "scheme" string) (field "authority" string) (field "path" (list string))
                (field "query" (option string))))
              (type $content (record (field "data" {data}) (field "content-type" (option string))))
              (type $error (variant {errors}))
              (func $read (param "caller" (borrow $caller)) (param "uri" $uri) (result (result $content (error $error)))
                (canon lift (core func $main "read") (memory $memory)
                  (realloc (core func $main "realloc"))))
              (instance $reader (export "uri" (type $uri)) (export "content" (type $content))
                (export "error" (type $error)) (export "read" (func $read)))
              (export "alcove:provider/reader@{version}" (instance $reader)))"#
        );
        std::fs::write(
            site.own(name).with_extension("wasm"),
            wat::parse_str(text).unwrap(),
        )
        .unwrap();
    }
}
