//! Builds the bundled providers from source, for the library to embed.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, exit};

const TARGET: &str = "wasm32-wasip2";

fn main() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("the crate is inside its workspace");
    for input in ["providers", "guest-sdk", "wit", "runtime/wit"] {
        println!(
            "cargo::rerun-if-changed={}",
            workspace.join(input).display()
        );
    }
    require_target();

    // Beside the profiles' directories, so that debug and release builds share it.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let guests = out.ancestors().nth(4).unwrap_or(&out).join("guests");
    let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"));
    cargo.current_dir(workspace).args(["build", "--locked"]);
    for provider in std::fs::read_dir(workspace.join("providers"))
        .expect("the providers can be listed")
        .flatten()
    {
        cargo.arg(format!(
            "--package=alcove-{}",
            provider.file_name().display()
        ));
    }
    cargo
        .args(["--profile", "guest", "--target", TARGET, "--target-dir"])
        .arg(&guests);
    // Meant for the native build.
    for name in [
        "CARGO_ENCODED_RUSTFLAGS",
        "RUSTFLAGS",
        "RUSTC_WORKSPACE_WRAPPER",
        "CARGO_BUILD_BUILD_DIR",
    ] {
        cargo.env_remove(name);
    }
    if !cargo.status().is_ok_and(|status| status.success()) {
        fail("the bundled providers did not build");
    }
    println!(
        "cargo::rustc-env=ALCOVE_GUESTS={}",
        guests.join(TARGET).join("guest").display()
    );
}

fn require_target() {
    let rustc = env::var_os("RUSTC").expect("cargo sets RUSTC");
    let printed = Command::new(rustc)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output();
    if !printed
        .is_ok_and(|printed| Path::new(String::from_utf8_lossy(&printed.stdout).trim()).is_dir())
    {
        fail(&format!(
            "the bundled providers need the {TARGET} target. Add it with: rustup target add {TARGET}"
        ));
    }
}

fn fail(message: &str) -> ! {
    println!("cargo::error={message}");
    exit(1)
}
