//! One binary for all targets, so that Wasmtime is linked once. `FUZZ_TARGET` chooses.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| alcove::fuzz::check(&TARGET, input));
