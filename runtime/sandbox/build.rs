//! Builds the bundled providers from source, for the library to embed.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, exit};

const TARGET: &str = "wasm32-wasip2";
const PROFILE: &str = "guest";

/// This provider needs a C compiler for WASI, which a build of Alcove must not.
const NOT_BUNDLED: &str = "sqlite";

/// What the providers are built from, as paths from the top of the workspace.
const INPUTS: [&str; 4] = ["providers", "guest-sdk", "wit", "runtime/wit"];

/// These are meant for the native build, so the build of the providers must not inherit them.
const NATIVE_SETTINGS: [&str; 4] = [
    "CARGO_BUILD_BUILD_DIR",
    "CARGO_ENCODED_RUSTFLAGS",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTFLAGS",
];

fn main() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("the crate is two levels inside its workspace");
    for input in INPUTS {
        let path = workspace.join(input);
        println!("cargo::rerun-if-changed={}", path.display());
    }
    require_target();

    let target_dir = guests_target_dir();
    build_providers(workspace, &target_dir);
    let components = target_dir.join(TARGET).join(PROFILE);
    println!("cargo::rustc-env=ALCOVE_GUESTS={}", components.display());
}

/// Returns a directory beside those of the profiles, so that debug and release builds share it.
fn guests_target_dir() -> PathBuf {
    // It has the form `<target>/<profile>/build/<package>/out`.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    out.ancestors().nth(4).unwrap_or(&out).join("guests")
}

fn build_providers(workspace: &Path, target_dir: &Path) {
    let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"));
    cargo.current_dir(workspace);
    cargo.args([
        "build",
        "--locked",
        "--profile",
        PROFILE,
        "--target",
        TARGET,
    ]);
    cargo.arg("--target-dir").arg(target_dir);

    let providers = workspace.join("providers").read_dir();
    for provider in providers.expect("the providers can be listed").flatten() {
        let name = provider.file_name();
        if name != NOT_BUNDLED {
            cargo.arg(format!("--package=alcove-{}", name.display()));
        }
    }
    for name in NATIVE_SETTINGS {
        cargo.env_remove(name);
    }

    if !cargo.status().is_ok_and(|status| status.success()) {
        fail("the bundled providers did not build");
    }
}

fn require_target() {
    let rustc = env::var_os("RUSTC").expect("cargo sets RUSTC");
    let printed = Command::new(rustc)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output();
    let is_installed = printed.is_ok_and(|printed| {
        let directory = String::from_utf8_lossy(&printed.stdout);
        Path::new(directory.trim()).is_dir()
    });

    if !is_installed {
        fail(&format!(
            "the bundled providers need the {TARGET} target. \
             Add it with: rustup target add {TARGET}"
        ));
    }
}

fn fail(message: &str) -> ! {
    println!("cargo::error={message}");
    exit(1)
}
