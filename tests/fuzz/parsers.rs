//! The fuzzer's entry point.
//!
//! All the targets share this one binary, so that Wasmtime is linked only once.

#![no_main]

use std::sync::LazyLock;

/// The name of the target to fuzz, from the environment variable `FUZZ_TARGET`.
static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| alcove::fuzz::check(&TARGET, input));
