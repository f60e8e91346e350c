//! What must hold of each parser for any input.
//!
//! `make fuzz` searches for an input where it does not. Each finding is kept in
//! `tests/fuzz/seeds`, which the test here replays.

use alcove_core::resource::Uri;
use alcove_sandbox::{Declaration, Inspection, Source};
use alcove_storage::{access, bridge};

/// The shortest component: a header and no section.
const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

/// Panics if `input` breaks the parser named `target`.
pub fn check(target: &str, input: &[u8]) {
    match target {
        "uri" => uri(&String::from_utf8_lossy(input)),
        "envelope" => crate::rpc::fuzz::envelope(input),
        "grant" => access::fuzz::grants(&String::from_utf8_lossy(input)),
        "section" => section(input),
        "crypt" => bridge::fuzz::crypt(input),
        "bridge" => bridge::fuzz::calls(input),
        other => panic!("there is no target {other:?}"),
    }
}

/// A URI that is printed parses to the same URI, and no part of it leads elsewhere.
fn uri(text: &str) {
    let Ok(mut uri) = Uri::parse(text) else {
        return;
    };
    assert!(uri.names().all(Uri::is_name));
    assert_eq!(Uri::parse(&uri.to_string()).ok().as_ref(), Some(&uri));
    assert_eq!(uri.relative_to(&uri), Some(Vec::new()));

    uri.promote_first_segment();
    assert!(uri.names().all(Uri::is_name));
}

/// The input is tried as a whole file, and as the plugin section of a component. The line that
/// would grant what it asks for must be one line of TOML, with one key.
fn section(input: &[u8]) {
    let _ = Inspection::of(&Source::File("fuzz.wasm".into()), input);

    let component = Declaration::append_to(EMPTY_COMPONENT, input);
    let Ok(declared) = Declaration::of(&component) else {
        return;
    };
    for permission in &declared.asks {
        let line = permission.config_line();
        assert_eq!(line.lines().count(), 1, "{line}");
        let keys = line.parse::<toml::Table>().map(|table| table.len());
        assert_eq!(keys, Ok(1), "{line}");
    }
}

#[test]
fn every_seed_passes() {
    let seeds = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fuzz/seeds");
    for target in ["uri", "envelope", "grant", "section", "crypt", "bridge"] {
        let files: Vec<_> = seeds.join(target).read_dir().unwrap().collect();
        assert!(!files.is_empty(), "{target} has no seeds");
        for file in files {
            check(target, &std::fs::read(file.unwrap().path()).unwrap());
        }
    }
}
