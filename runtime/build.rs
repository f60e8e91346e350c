//! Lists the SDK's files, which `alcove provider new` copies into a new provider.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let sdk = Path::new(env!("CARGO_MANIFEST_DIR")).join("../guest-sdk");
    println!("cargo::rerun-if-changed={}", sdk.display());

    let mut files = Vec::new();
    for top in ["Cargo.toml", "src", "wit"] {
        collect_files(&sdk, PathBuf::from(top), &mut files)?;
    }
    files.sort();

    let mut array = String::from("&[\n");
    for file in files {
        let absolute = sdk.join(&file);
        array += &format!("({file:?}, include_str!({absolute:?})),\n");
    }
    array += "]";

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("sdk.rs"), array)
}

/// Adds `relative` to `files` if it is a file, and otherwise every file below it.
fn collect_files(sdk: &Path, relative: PathBuf, files: &mut Vec<PathBuf>) -> io::Result<()> {
    let path = sdk.join(&relative);
    if !path.is_dir() {
        files.push(relative);
        return Ok(());
    }
    for child in fs::read_dir(path)? {
        collect_files(sdk, relative.join(child?.file_name()), files)?;
    }
    Ok(())
}
