//! The providers that tests load: those in `tests/guests`, and small ones in WebAssembly text.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::Site;

/// The cases of the `error` variant in the provider interface, in their order.
const ERROR_CASES: [&str; 7] = [
    "not-found",
    "denied",
    "exists",
    "conflict",
    "invalid",
    "unsupported",
    "other",
];

/// Returns the path of a component from `tests/guests`. The first call builds them all from source.
pub fn guest(name: &str) -> PathBuf {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(build_guests);
    DIRECTORY.join(name).with_extension("wasm")
}

/// Returns the start of a config's entry for the guest `snoop`, under `scheme`.
pub fn snoop_entry(scheme: &str) -> String {
    let source = guest("snoop");
    format!("[[plugins]]\nsource = {source:?}\nscheme = '{scheme}'\n")
}

/// Returns the URI that makes that guest act. `action` is such as `snoop://read`.
pub fn snoop(action: &str, parameters: &[(&str, &str)]) -> String {
    let encode = |(name, value): &(&str, &str)| {
        format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
    };
    let query: Vec<_> = parameters.iter().map(encode).collect();
    format!("{action}?{}", query.join("&"))
}

/// Runs `make guests`, and returns the directory that holds the components.
fn build_guests() -> PathBuf {
    let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let output = Command::new("make")
        .arg("guests")
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .env("CARGO_TARGET_DIR", target_dir)
        .output()
        .unwrap();

    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stderr}");
    target_dir.join("guests/wasm32-wasip2/guest")
}

/// A provider in WebAssembly text, for behaviour that Rust cannot be made to produce. The fields
/// are spliced into a template whose `read` returns empty content for every URI.
pub struct Wat<'a> {
    /// Extra definitions for the core module.
    pub module: &'a str,
    /// The instructions that `read` runs before it returns.
    pub read: &'a str,
    /// Extra definitions for the component.
    pub component: &'a str,
    /// The version of the `reader` interface that the component exports.
    pub version: &'a str,
    /// The component type of a resource's bytes.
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
    /// Assembles the component and saves it as `<name>.wasm` beside the config file.
    pub fn save(&self, site: &Site, name: &str) {
        let binary = wat::parse_str(self.to_text()).unwrap();
        fs::write(site.daemon_path(name).with_extension("wasm"), binary).unwrap();
    }

    pub fn to_text(&self) -> String {
        let Self {
            module,
            read,
            component,
            version,
            data,
        } = self;
        let errors = ERROR_CASES
            .map(|case| format!("(case \"{case}\" string)"))
            .concat();

        format!(
            r#"(component
              (import "alcove:provider/types@0.1.0" (instance $types
                (export "caller" (type (sub resource)))))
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
                (export "release" (func $release))
                (export "log" (func $log))
                (export "memory" (memory $memory))))))
              {component}

              (type $uri (record
                (field "scheme" string)
                (field "authority" string)
                (field "path" (list string))
                (field "query" (option string))))
              (type $content (record (field "data" {data}) (field "content-type" (option string))))
              (type $error (variant {errors}))
              (func $read (param "caller" (borrow $caller)) (param "uri" $uri)
                (result (result $content (error $error)))
                (canon lift (core func $main "read") (memory $memory)
                  (realloc (core func $main "realloc"))))
              (instance $reader
                (export "uri" (type $uri))
                (export "content" (type $content))
                (export "error" (type $error))
                (export "read" (func $read)))
              (export "alcove:provider/reader@{version}" (instance $reader)))"#
        )
    }
}
