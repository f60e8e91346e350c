//! `alcovectl` by itself, for a machine that needs no daemon and so no Wasmtime.
//!
//! It is an example because the package `alcove` has the binary of this name.

fn main() -> std::process::ExitCode {
    alcove_client::alcovectl()
}
