//! Replaces the SDK's bindings with those that the build script has generated from the WIT.
//! `make bindings` runs it.
//!
//! The bindings are checked in because the `wit-bindgen` macro takes minutes to compile, which
//! every new provider would pay.

use std::path::Path;
use std::{fs, io};

const GENERATED: &str = concat!(env!("OUT_DIR"), "/generated");
const CHECKED_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../src/abi/generated");

fn main() -> io::Result<()> {
    let checked_in = Path::new(CHECKED_IN);
    if checked_in.exists() {
        fs::remove_dir_all(checked_in)?;
    }
    fs::create_dir(checked_in)?;

    for entry in fs::read_dir(GENERATED)? {
        let entry = entry?;
        fs::copy(entry.path(), checked_in.join(entry.file_name()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::ffi::OsString;

    use super::*;

    fn files_in(directory: &str) -> io::Result<BTreeMap<OsString, Vec<u8>>> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            files.insert(entry.file_name(), fs::read(entry.path())?);
        }
        Ok(files)
    }

    #[test]
    fn the_checked_in_bindings_match_the_wit() -> io::Result<()> {
        assert!(
            files_in(CHECKED_IN)? == files_in(GENERATED)?,
            "guest-sdk/src/abi/generated is stale: run `make bindings`"
        );
        Ok(())
    }
}
